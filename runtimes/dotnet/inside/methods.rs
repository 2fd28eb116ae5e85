//! Which method each piece of machine code is. That is asked as the code is made, since the runtime can't be asked
//! in a signal handler or once it has shut down.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

use seamsan_host::ManagedFrame;
use seamsan_host::os::Lock;
use seamsan_host::run;

use super::assemblies::{self, Assembly};
use super::info::{Info, Stretch};
use super::request::Question;

/// Larger offsets stand for a prologue, an epilogue, or no IL.
const MAX_IL_OFFSET: u32 = i32::MAX as u32;

struct Code {
    end: usize,
    function: usize,
    /// None for a stub or another dynamic method.
    method: Option<(&'static Assembly, u32)>,
    stretches: Vec<Stretch>,
}

/// By its start.
static CODE: Lock<BTreeMap<usize, Code>> = Lock::new(BTreeMap::new());

/// Precompiled functions, each with how often its address is still to be asked for.
static PENDING: Lock<Vec<(usize, u32)>> = Lock::new(Vec::new());

pub struct Place {
    /// With its token.
    pub method: Option<(&'static Assembly, u32)>,
    /// The IL that the instruction comes from, if that is known.
    pub offset: Option<u32>,
    /// The offsets of all IL whose machine code is known.
    pub mapped: Vec<u32>,
}

pub fn add(info: Info, function: usize) {
    add_pending(info);
    add_code(info, function, assemblies::of(info, function));
}

pub fn add_stub(info: Info, function: usize) {
    add_pending(info);
    add_code(info, function, None);
}

/// A precompiled method has no address yet when the runtime says that it has found one.
pub fn add_soon(info: Info, function: usize) {
    /// Other threads' events may come before it has one, and a precompiled stub never does.
    const TRIES: u32 = 8;
    add_pending(info);
    if let Some(mut pending) = PENDING.lock() {
        pending.push((function, TRIES));
    }
}

/// The runtime answers only within an event.
pub fn add_pending(info: Info) {
    let mut taken = PENDING.lock().map(|mut pending| core::mem::take(&mut *pending)).unwrap_or_default();
    taken.retain_mut(|(function, tries)| {
        *tries -= 1;
        !add_code(info, *function, assemblies::of(info, *function)) && *tries > 0
    });
    if let Some(mut pending) = PENDING.lock() {
        pending.extend(taken);
    }
}

/// Returns whether the function has code.
fn add_code(info: Info, function: usize, method: Option<(&'static Assembly, u32)>) -> bool {
    let is_known =
        |start: &usize| CODE.lock().is_some_and(|all| all.get(start).is_some_and(|it| it.function == function));
    let starts = info.code_starts(function);
    for &start in starts.iter().filter(|&start| *start != 0 && !is_known(start)) {
        let Some(Range { start, end }) = info.code(start) else { continue };
        let has_lines = method.is_some_and(|(assembly, _)| assembly.has_lines);
        let mut stretches = if has_lines { info.stretches(start) } else { Vec::new() };
        stretches.retain(|stretch| stretch.il_offset <= MAX_IL_OFFSET);
        let Some(mut all) = CODE.lock() else { continue };
        // The code of a dynamic method or an unloaded assembly may have lain here.
        while let Some((&old, _)) = all.range(..end).next_back().filter(|(_, old)| old.end > start) {
            all.remove(&old);
        }
        all.insert(start, Code { end, function, method, stretches });
    }
    !starts.is_empty()
}

pub fn at(address: usize) -> Option<Place> {
    let all = CODE.lock()?;
    let (start, code) = all.range(..=address).next_back().filter(|(_, code)| address < code.end)?;
    let mapped = code.stretches.iter().map(|stretch| stretch.il_offset).collect();
    Some(Place { method: code.method, offset: il_offset(&code.stretches, (address - start) as u32), mapped })
}

/// Code that stands for no IL counts towards the stretch before it.
fn il_offset(stretches: &[Stretch], offset: u32) -> Option<u32> {
    let before = stretches.iter().filter(|stretch| stretch.start <= offset);
    before.max_by_key(|stretch| (stretch.start, stretch.end, stretch.il_offset)).map(|stretch| stretch.il_offset)
}

impl Place {
    pub fn is_own(&self) -> bool {
        self.method.is_some_and(|(assembly, _)| assembly.is_own)
    }

    /// None for a stub, which only passes a call on.
    pub fn describe(&self) -> Option<ManagedFrame> {
        let (assembly, method) = self.method?;
        let question = Question::Frame { method, offset: self.offset };
        let unnamed = || ManagedFrame { language: "c#".into(), ..ManagedFrame::default() };
        let frame = assemblies::ask(&assembly.path, question).unwrap_or_else(unnamed);
        let own = run::matching_names(assembly.path.as_bytes(), run::settings()).next().is_some();
        Some(ManagedFrame { own, ..frame })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_has_the_il_of_the_last_stretch_that_is_not_empty() {
        let stretches = [(0, 8, 20), (35, 20, 20), (30, 20, 40), (12, 44, 60)];
        let stretches = stretches.map(|(il_offset, start, end)| Stretch { il_offset, start, end });
        let found = [4, 19, 20, 42, 50].map(|offset| il_offset(&stretches, offset));
        assert_eq!(found, [None, Some(0), Some(30), Some(30), Some(12)]);
    }
}
