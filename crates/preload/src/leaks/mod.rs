//! The checks at the end of a process: a sweep for damage that no free would find, and a scan for lost blocks.

mod marking;
mod roots;
mod world;

use alloc::{format, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_heap::Damage;
use seamsan_wire::{LostBlocks, Message};

use crate::stacks::{self, Cursor, Path};
use crate::{incidents, process, runtime, signals, supervisor, thread};
use marking::Lost;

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
    let wanted = supervisor::settings().check_leaks;
    let prepared = runtime::active().filter(|_| wanted).try_for_each(|(_, runtime)| runtime.prepare_leak_scan());
    let checked = world::stopped(|threads| {
        thread::count_all_blocks();
        let (damage, has_own_blocks) = sweep();
        let scan = || if has_own_blocks { marking::find_lost(live_stack, threads) } else { Ok(Vec::new()) };
        (damage, wanted.then(|| prepared.and_then(|()| scan())))
    });
    let (damage, lost) = checked.unwrap_or_else(|reason| (Vec::new(), wanted.then_some(Err(reason))));
    damage.into_iter().for_each(|damage| incidents::damage(damage, cursor));
    match lost {
        Some(Ok(lost)) => thread.in_checker(|| {
            supervisor::ask(&Message::Leaks { lost: lost.iter().map(describe).collect(), abrupt });
        }),
        Some(Err(reason)) => supervisor::unwatched(&format!("leaks went unchecked in a process: {reason}")),
        None => {}
    }
}

/// Returns the damage, and whether any live block was made by this process and not inherited.
fn sweep() -> (Vec<Damage>, bool) {
    const MAX_DAMAGE: usize = 1000;
    let (mut found, mut has_own_blocks) = (Vec::new(), false);
    seamsan_heap::for_each_block(|block| {
        has_own_blocks |= block.is_live() && block.epoch == process::epoch();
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
        count: lost.count,
        bytes: lost.bytes,
        indirect_bytes: lost.indirect_bytes,
    }
}
