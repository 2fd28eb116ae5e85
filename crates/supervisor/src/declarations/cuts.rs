//! Pointers that were cut to 32 bits. That does no harm until one is followed, so each is kept until then.

use std::collections::VecDeque;

use seamsan_report::{Finding, Frame, Kind};
use seamsan_wire::foreign::{Sign, extend};
use seamsan_wire::{Cause, FreeProblem, Incident};

use super::Case;
use crate::symbols::{Detail, Symbolizer};

/// A cut pointer is followed soon, if ever.
const MAX_KEPT: usize = 1024;
/// How far from a pointer an access may be: if a register still holds the pointer, and if not.
const REACH: u64 = 16 << 20;
const SHORT_REACH: u64 = 4 << 10;
/// String functions round an address down to a whole vector.
const ROUNDING: u64 = 64;
/// An address below this is more likely a null pointer's.
const NULL_PAGES: u64 = 64 << 10;

#[derive(Default)]
pub struct Cuts(VecDeque<(u32, Case)>);

impl Cuts {
    pub fn add(&mut self, pid: u32, case: Case) {
        self.0.truncate(MAX_KEPT);
        self.0.push_front((pid, case));
    }

    /// The latest whose remainder, with a sign or without, is as wanted.
    pub fn leading_to(&self, pid: u32, is_wanted: impl Fn(u64) -> bool) -> Option<&Case> {
        let remainders = |case: &Case| [Sign::Signed, Sign::Unsigned].map(|sign| extend(case.value, 4, sign));
        let cases = self.0.iter().filter(|(owner, _)| *owner == pid).map(|(_, case)| case);
        { cases }.find(|case| remainders(case).into_iter().any(|it| it != 0 && is_wanted(it)))
    }

    pub fn explain(&self, incident: &Incident, pid: u32, symbolizer: &mut Symbolizer) -> Option<Finding> {
        let case = match &incident.cause {
            Cause::Signal(signal) if signal.number == nix::libc::SIGSEGV && signal.code > 0 => {
                self.leading_to(pid, |pointer| match signal.registers.contains(&pointer) {
                    true if pointer >= NULL_PAGES => signal.address.wrapping_sub(pointer - ROUNDING) < REACH,
                    false if pointer < NULL_PAGES => false,
                    _ => signal.address.wrapping_sub(pointer) < SHORT_REACH,
                })
            }
            Cause::Free { address, problem: FreeProblem::NotABlock, .. } => self.leading_to(pid, |it| it == *address),
            _ => None,
        };
        let Some(case) = case else { return from_block(incident, symbolizer) };
        let user = symbolizer.stack(&incident.stack.frames, Detail::Full);
        Some(finding(case, user, symbolizer))
    }
}

/// No call was seen to cut the pointer, but the process has found the block of whose address it is the lower half.
fn from_block(incident: &Incident, symbolizer: &mut Symbolizer) -> Option<Finding> {
    let (Cause::Signal(signal), Some(block)) = (&incident.cause, &incident.block) else { return None };
    let is_cut = |sign| signal.address.wrapping_sub(extend(block.address, 4, sign)) < block.size;
    if ![Sign::Signed, Sign::Unsigned].into_iter().any(is_cut) {
        return None;
    }
    let alloc = symbolizer.stack(&block.alloc.frames, Detail::Full);
    let inside = alloc.iter().take_while(|frame| !frame.is_managed()).filter(|frame| !frame.internal);
    let library = inside.clone().next()?.module.clone();
    let maker = inside.filter(|frame| frame.module == library).last()?.name();
    let maker = maker.map_or_else(|| "a library".into(), |name| format!("{name}()"));
    let mut finding =
        Finding::new(Kind::SignatureMismatch, format!("a pointer to a block from {maker} was cut to 32 bits"));
    finding.help.push("look for an `int` in the declarations that return it, store it or pass it on.".into());
    finding.block = Some(crate::findings::block_of(block));
    finding.stacks.access = alloc.iter().filter(|frame| frame.is_managed()).cloned().collect();
    (finding.stacks.alloc, finding.stacks.detected) = (alloc, symbolizer.stack(&incident.stack.frames, Detail::Full));
    Some(finding)
}

/// `user` is the stack in which the cut pointer was used.
pub fn finding(case: &Case, user: Vec<Frame>, symbolizer: &mut Symbolizer) -> Finding {
    let mut finding = case.finding(symbolizer);
    finding.stacks.detected = user;
    finding
}
