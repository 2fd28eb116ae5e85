//! Works out once for each return address how to unwind from it, and whose code it is.

use alloc::collections::BTreeMap;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_platform::arch::{Cursor, is_signal_return};
use seamsan_platform::lock::Lock;
use seamsan_platform::memory::Live;
use seamsan_stacks::cfi::{Entry, Section, Steps};
use seamsan_stacks::{Code, Key, Path, Rule, RuleCache, Step};

use super::{DEPOT, jit};
use crate::modules::{self, Module, Whose};
use crate::runtimes::FRAMES;

pub(super) static RECENT: RuleCache = RuleCache::new();

/// A table must be read from its start up to the address. One of this many bytes may be for thousands of calls.
const LONG_TABLE: usize = 200;
/// The long tables, by their module and offset.
static LONG_TABLES: Lock<BTreeMap<(usize, usize), Option<Steps>>> = Lock::new(BTreeMap::new());

#[inline(always)]
pub(super) fn rule_at(pc: usize) -> Rule {
    RECENT.get(pc).unwrap_or_else(|| look_up(pc))
}

pub(super) fn forget_cached() {
    RECENT.clear();
}

pub fn step_at(pc: usize) -> Step {
    rule_at(pc).step()
}

pub fn whose_code_at(pc: usize) -> Whose {
    match rule_at(pc).code() {
        Code::Own => Whose::Own,
        Code::Library | Code::Generated | Code::BufferMaker => Whose::Library,
        Code::Internal | Code::Engine => Whose::Internal,
    }
}

#[inline(always)]
pub fn caller_of(frame: Cursor) -> Option<Cursor> {
    rule_at(frame.pc).caller_of(frame, Live)
}

/// As [`caller_of`], but it calls nothing outside the library. None if the frame's rule is not at hand.
#[inline(always)]
pub fn known_caller_of(frame: Cursor) -> Option<Option<Cursor>> {
    RECENT.get(frame.pc).map(|rule| rule.caller_of(frame, Live))
}

/// A frame and its callers.
pub fn frames(start: Cursor) -> impl Iterator<Item = Cursor> {
    seamsan_stacks::frames(start, Live, rule_at)
}

/// The root's child for a return address keeps its rule for good.
#[inline(never)]
fn look_up(pc: usize) -> Rule {
    let Some([kept, _]) = DEPOT.child(Path::ROOT, Key::native(pc)).map(|path| DEPOT.words(path)) else {
        return work_out(pc);
    };
    if kept.load(Relaxed) == 0 {
        kept.store(work_out(pc).bits(), Relaxed);
    }
    let rule = Rule::from_bits(kept.load(Relaxed));
    RECENT.set(pc, rule);
    rule
}

fn work_out(pc: usize) -> Rule {
    if is_signal_return(pc) {
        return Rule::new(Step::Signal, Code::Internal);
    }
    let address = pc.wrapping_sub(1);
    if let Some(step) = jit::step_at(address) {
        return Rule::new(step, Code::Generated);
    }
    let Some(module) = modules::at(address) else {
        let step = FRAMES.all().find_map(|runtime| runtime.step_in_generated_code(address));
        let code = FRAMES.all().find_map(|runtime| runtime.generated_code_at(address));
        return Rule::new(step.unwrap_or(Step::Guess), code.unwrap_or(Code::Library));
    };
    let special = || FRAMES.all().find_map(|runtime| runtime.code_at(module, address));
    let code = match module.whose {
        Whose::Own => Code::Own,
        Whose::Library => special().unwrap_or(Code::Library),
        Whose::Internal => special().unwrap_or(Code::Internal),
    };
    let step = step_in_module(module, address).or_else(|| FRAMES.all().find_map(|it| it.step_without_table(address)));
    Rule::new(step.unwrap_or(Step::Guess), code)
}

/// The function that an unwind table has at an address.
pub fn function_at(module: &Module, address: usize) -> Option<Range<usize>> {
    entry_in_module(module, address).map(|(_, entry)| entry.initial_address() as usize..entry.end_address() as usize)
}

fn entry_in_module(module: &Module, address: usize) -> Option<(Section<'_>, Entry<'_>)> {
    let bytes_from = |start: usize| {
        let (segment, _) = module.segment_at(start)?;
        // SAFETY: the range is the rest of a segment, whose module stays loaded since its code is on the stack.
        Some(unsafe { core::slice::from_raw_parts(start as *const u8, segment.end - start) })
    };
    Section::search(module.eh_frame_header?, address, bytes_from)
}

fn step_in_module(module: &Module, address: usize) -> Option<Step> {
    let (section, entry) = entry_in_module(module, address)?;
    let is_long = entry.entry_len() >= LONG_TABLE && !entry.is_signal_trampoline();
    let mut tables = is_long.then(|| LONG_TABLES.try_lock()).flatten();
    let kept = tables
        .as_mut()
        .map(|tables| tables.entry((module.index, entry.offset())).or_insert_with(|| section.all_steps(&entry)));
    match kept {
        Some(Some(steps)) => steps.at(address),
        _ => section.step(&entry, address),
    }
}
