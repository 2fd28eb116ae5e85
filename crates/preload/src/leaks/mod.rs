//! The checks at the end of a process or a test: a sweep for damage that no free would find, and a scan for lost blocks.

pub mod declared;
mod marking;
mod restart;
mod roots;
mod world;

use alloc::{format, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_heap::Damage;
use seamsan_wire::{LostBlocks, Message, TestEvent};

use crate::hooks::test_runner;
use crate::stacks::{self, Cursor, Path};
use crate::{epoch, incidents, process, runtime, signals, supervisor, thread};
use marking::Lost;
use world::Afterwards;

static CHECKED: AtomicBool = AtomicBool::new(false);

pub fn forked() {
    CHECKED.store(false, Relaxed);
}

/// `live_stack` is the lowest address of this thread's stack that still matters.
pub fn check_at_exit(live_stack: usize, cursor: Cursor, abrupt: bool) {
    if !process::owns_memory() || supervisor::folder().is_empty() || CHECKED.swap(true, Relaxed) {
        return;
    }
    let thread = thread::current();
    // A signal handler is leaving from the middle of an allocation.
    if thread.is_in_pool() || thread.is_in_checker() {
        return thread.count_blocks();
    }
    signals::reclaim_faults();
    let message = |lost| Message::Leaks { lost, abrupt, test: test_runner::hint() };
    check(live_stack, cursor, Afterwards::Exit, |epoch| !epoch::is_inherited(epoch), message);
}

/// Finds the current test's damage and leaks. The leaks may be put off until a later call, unless this is the last.
pub fn check_after_test(live_stack: usize, cursor: Cursor, _is_last: bool) {
    let message = |lost| Message::Test(TestEvent::Lost(lost));
    check(live_stack, cursor, Afterwards::GoOn, |epoch| epoch == epoch::current(), message);
}

fn check(
    live_stack: usize,
    cursor: Cursor,
    afterwards: Afterwards,
    is_judged: fn(epoch: u32) -> bool,
    message: impl FnOnce(Vec<LostBlocks>) -> Message,
) {
    let wanted = supervisor::settings().check_leaks;
    let prepared = runtime::active().filter(|_| wanted).try_for_each(|(_, runtime)| runtime.prepare_leak_scan());
    let checked = world::stopped(afterwards, |threads| {
        thread::count_all_blocks();
        let (damage, has_own_blocks) = sweep(is_judged);
        let scan = || if has_own_blocks { marking::find_lost(live_stack, threads, is_judged) } else { Ok(Vec::new()) };
        let lost = wanted.then(|| prepared.and_then(|()| scan()));
        if afterwards == Afterwards::GoOn {
            marking::clear_marks();
        }
        (damage, lost)
    });
    let (damage, lost) = checked.unwrap_or_else(|reason| (Vec::new(), wanted.then_some(Err(reason))));
    damage.into_iter().for_each(|damage| incidents::damage(damage, cursor));
    match lost {
        Some(Ok(lost)) => thread::current().in_checker(|| {
            supervisor::ask(&message(lost.iter().map(describe).collect()));
        }),
        Some(Err(reason)) => supervisor::unwatched(&format!("leaks went unchecked in a process: {reason}")),
        None => {}
    }
}

/// Returns the damage, and whether any live block is to be judged.
fn sweep(is_judged: fn(u32) -> bool) -> (Vec<Damage>, bool) {
    const MAX_DAMAGE: usize = 1000;
    let (mut found, mut has_own_blocks) = (Vec::new(), false);
    seamsan_heap::for_each_block(|block| {
        has_own_blocks |= block.is_live() && is_judged(block.epoch);
        if let Some(damage) = seamsan_heap::inspect(&block).filter(|damage| found.last() != Some(damage)) {
            found.extend((found.len() < MAX_DAMAGE).then_some(damage));
        }
    });
    (found, has_own_blocks)
}

fn describe(lost: &Lost) -> LostBlocks {
    LostBlocks {
        sample: incidents::describe_block(&lost.sample),
        site: stacks::site_of(Path::from_id(lost.sample.alloc_stack)).id(),
        epoch: lost.epoch,
        count: lost.count,
        bytes: lost.bytes,
        indirect_bytes: lost.indirect_bytes,
    }
}
