//! The locals and globals of own code, for the ranges that it gives to the C library.

use core::ops::Range;

use seamsan_platform::arch::{Caller, Cursor};
use seamsan_platform::loader;
use seamsan_process::copies::{self, Copy};
use seamsan_process::modules::Whose;
use seamsan_process::stacks::{self, Step};
use seamsan_wire::image::{FrameLayout, Label, Variable};
use seamsan_wire::{Cause, Evidence, Overrun};

use crate::incidents;

/// A buffer is seldom passed down through more calls, and each costs a step.
const MAX_FRAMES: usize = 8;

/// Whether a call comes from code whose variables are known.
#[inline(always)]
pub fn are_known_to(caller: Caller) -> bool {
    let is_own = |pc| !loader::is_own(pc) && stacks::whose_code_at(pc) == Whose::Own;
    // To read an unwind table takes several KiB of stack.
    copies::has_variables() && !crate::thread::is_on_small_stack() && is_own(caller.cursor().pc)
}

/// Whether places in a frame include its saved registers, its return address or its canary.
pub(crate) fn hits_link(frame: &FrameLayout, places: &Range<i64>) -> bool {
    let overlaps = |start: i32, end: i32| places.start < end.into() && i64::from(start) < places.end;
    !frame.saved.is_empty() && overlaps(frame.saved.start, frame.saved.end)
        || frame.canary.is_some_and(|canary| overlaps(canary, canary + size_of::<usize>() as i32))
}

/// What an address lies in.
pub struct Holder {
    copy: &'static Copy,
    place: i64,
    variable: Option<Variable>,
    /// None for a global.
    frame: Option<FrameLayout>,
}

impl Holder {
    pub fn at(address: usize, caller: Caller) -> Option<Self> {
        if seamsan_heap::layout::BLOCKS.contains(&address) || !are_known_to(caller) {
            return None;
        }
        Self::global(address).or_else(|| Self::local(address, caller.cursor()))
    }

    fn global(address: usize) -> Option<Self> {
        let (copy, module) =
            copies::all().filter_map(|copy| Some((copy, copy.module?))).find(|(_, it)| it.range.contains(&address))?;
        let place = (address - module.bias) as i64;
        Some(Self { copy, place, variable: Some(copy.global_at(place)?), frame: None })
    }

    fn local(address: usize, cursor: Cursor) -> Option<Self> {
        let mut frames = stacks::frames(cursor).take(MAX_FRAMES + 1).take_while(|_| address >= cursor.sp).peekable();
        let (owner, top) =
            core::iter::from_fn(|| Some((frames.next()?, frames.peek()?.sp))).find(|&(_, top)| address < top)?;
        let (pc, place) = (owner.pc - 1, address as i64 - top as i64);
        let copy = copies::of_code_at(pc).filter(|_| owner.sp <= address)?;
        let frame = copy.frame_at(pc)?;
        let variable = copy.local_at(&frame, pc, place);
        // A coroutine library moves its stack pointer away, and then copies whole frames into the gap.
        let has_fixed_size = matches!(stacks::step_at(owner.pc), Step::FromSp { .. });
        (variable.is_some() || has_fixed_size).then_some(Self { copy, place, variable, frame: Some(frame) })
    }

    pub fn check(&self, function: &str, address: usize, length: usize, write: bool, cursor: Cursor) {
        let places = self.place..self.place.saturating_add_unsigned(length as u64);
        match (&self.variable, &self.frame) {
            (Some(variable), _) if places.end > variable.extent.end.into() => {
                let (is_local, offset) = (self.frame.is_some(), self.place - i64::from(variable.extent.start));
                let overrun = || Overrun::Outside {
                    variable: self.copy.label(variable),
                    is_local,
                    offset,
                    evidence: Evidence::Adjacent,
                };
                report(Some(function), address, length, write, cursor, overrun);
            }
            (None, Some(frame)) if write && !places.is_empty() && hits_link(frame, &places) => {
                report(Some(function), address, length, write, cursor, || Overrun::FrameLink);
            }
            _ => {}
        }
    }
}

pub(crate) fn label_of_global(address: usize) -> Option<Label> {
    Holder::global(address).and_then(|holder| Some(holder.copy.label(&holder.variable?)))
}

#[cold]
pub(crate) fn report(
    function: Option<&str>,
    address: usize,
    length: usize,
    write: bool,
    cursor: Cursor,
    overrun: impl FnOnce() -> Overrun,
) {
    let (address, length) = (address as u64, length as u64);
    incidents::report(None, cursor, None, || Cause::Variable {
        function: function.map(Into::into),
        address,
        length,
        write,
        overrun: overrun(),
    });
}
