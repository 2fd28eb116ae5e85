//! Where a module's variables lie, and the tables of them that a process needs.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use seamsan_wire::image::{FrameLayout, Label, Variable};

use crate::Options;
use crate::arch::{FRAME_POINTER, STACK_POINTER};
use crate::code::{Code, FrameTop, Unwound};
use crate::instruction::{Body, Effect};
use crate::memory::Address;

/// Addresses are as the module's symbols count.
#[derive(Default)]
pub struct Variables {
    /// By the start of each part of a function.
    pub locals: HashMap<u64, Rc<[Local]>>,
    pub globals: Vec<(u64, Label)>,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub anchor: Anchor,
    pub offset: i64,
    /// The code in which it is known.
    pub scope: Vec<Range<u64>>,
    pub is_pointer: bool,
    pub label: Label,
}

/// What debug information counts a local's place from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    FrameTop,
    /// These two are as the function's body has them.
    StackPointer,
    FramePointer,
}

/// What the passes know of a function's frame. Places count from its top.
pub struct Frame<'a> {
    pub unwound: &'a Unwound,
    /// The places of the locals that are pointers.
    pub pointers: Vec<i64>,
}

impl Frame<'_> {
    /// The place that an address is, if its index is zero.
    pub fn place_of(&self, address: Address, at: u32) -> Option<i64> {
        let (register, distance) = self.unwound.top_at(at)?;
        (address.base == Some(register)).then(|| address.offset - i64::from(distance))
    }
}

pub struct Layouts<'a> {
    code: &'a Code<'a>,
    variables: &'a Variables,
    is_wanted: bool,
    pub frames: Vec<FrameLayout>,
    pub locals: Vec<Variable>,
    pub globals: Vec<Variable>,
    pub labels: Vec<u8>,
}

impl<'a> Layouts<'a> {
    pub fn new(code: &'a Code, variables: &'a Variables, options: Options) -> Self {
        let (frames, locals, globals, labels) = Default::default();
        let mut layouts = Self { code, variables, is_wanted: options.bounds, frames, locals, globals, labels };
        let placed =
            variables.globals.iter().filter_map(|(address, label)| Some((extent(*address as i64, label)?, label)));
        for (extent, label) in with_shared_extents(placed.collect()) {
            let label = layouts.keep(label);
            layouts.globals.push(Variable { extent, scope: 0..0, label });
        }
        layouts
    }

    fn keep(&mut self, label: &Label) -> u32 {
        let offset = self.labels.len() as u32;
        self.labels.extend(seamsan_wire::encode(label));
        offset
    }

    /// Functions must come in order.
    pub fn add(&mut self, body: &Body) -> Option<Frame<'a>> {
        let unwound = self.code.function_starting_at(body.range.start).filter(|_| self.is_wanted)?;
        let locals = self.variables.locals.get(&(self.code.start + u64::from(body.range.start)));
        let usual_top = usual_top(unwound);
        let place = |local: &Local| match (local.anchor, usual_top?) {
            (Anchor::FrameTop, _) => Some(local.offset),
            (Anchor::StackPointer, (STACK_POINTER, distance)) | (Anchor::FramePointer, (FRAME_POINTER, distance)) => {
                Some(local.offset - i64::from(distance))
            }
            _ => None,
        };
        let locals = locals.map_or(&[][..], |locals| locals);
        let frame = Frame { unwound, pointers: locals.iter().filter(|it| it.is_pointer).filter_map(place).collect() };
        let first = self.locals.len() as u32;
        let placed = locals.iter().filter_map(|local| Some((extent(place(local)?, &local.label)?, local)));
        for (extent, local) in with_shared_extents(placed.collect()) {
            let label = self.keep(&local.label);
            let in_code =
                |scope: &Range<u64>| Some(self.code.offset_of(scope.start)?..(scope.end - self.code.start) as u32);
            let scopes = local
                .scope
                .iter()
                .filter(|it| !it.is_empty())
                .filter_map(in_code)
                .filter(|it| body.range.contains(&it.start));
            self.locals.extend(scopes.map(|scope| Variable { extent: extent.clone(), scope, label }));
        }
        let (function, locals) = (body.range.clone(), first..self.locals.len() as u32);
        self.frames.push(FrameLayout { function, locals, saved: unwound.saved.clone(), canary: canary(body, &frame) });
        Some(frame)
    }
}

fn extent(start: i64, label: &Label) -> Option<Range<i32>> {
    Some(start.try_into().ok()?..start.checked_add_unsigned(label.size)?.try_into().ok()?).filter(|it| !it.is_empty())
}

/// In order. Variables in different scopes share their places, and compilers merge the code that uses them.
fn with_shared_extents<T>(mut variables: Vec<(Range<i32>, T)>) -> Vec<(Range<i32>, T)> {
    variables.sort_by_key(|(extent, _)| extent.start);
    let mut rest = &mut variables[..];
    while let Some((first, _)) = rest.first() {
        let (mut whole, mut count) = (first.clone(), 0);
        while let Some((next, _)) = rest.get(count).filter(|(next, _)| next.start < whole.end) {
            (whole.end, count) = (whole.end.max(next.end), count + 1);
        }
        let sharing;
        (sharing, rest) = rest.split_at_mut(count);
        sharing.iter_mut().for_each(|(extent, _)| *extent = whole.clone());
    }
    variables
}

/// The one that holds for most of the function's code, and so for its body.
fn usual_top(function: &Unwound) -> Option<FrameTop> {
    let ends = function.tops.iter().skip(1).map(|&(start, _)| start).chain([function.range.end]);
    let mut lengths = HashMap::<_, u32>::new();
    for (&(start, top), end) in function.tops.iter().zip(ends) {
        *lengths.entry(top).or_default() += end.saturating_sub(start);
    }
    lengths.into_iter().max_by_key(|&(top, length)| (length, top.map(|(_, distance)| distance)))?.0
}

fn canary(body: &Body, frame: &Frame) -> Option<i32> {
    let mut rest = body.instructions.iter();
    let register =
        rest.find_map(|it| if let Effect::LoadCanary(register) = it.effect { Some(register) } else { None })?;
    let first_use = rest.find(|it| (it.reads | it.changes) & register.bit() != 0 || !it.is_straight())?;
    let Effect::Store { to, .. } = first_use.effect else { return None };
    frame.place_of(to, first_use.at)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_that_overlap_share_one_extent_and_neighbours_do_not() {
        let shared = with_shared_extents(vec![(8..40, 'b'), (0..12, 'a'), (40..44, 'd'), (16..20, 'c')]);
        assert_eq!(shared, [(0..40, 'a'), (0..40, 'b'), (0..40, 'c'), (40..44, 'd')]);
    }
}
