//! Remembers who unmapped what, to explain a later crash.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use seamsan_platform::arch::Caller;
use seamsan_process::stacks::{Path, Reach};

use crate::thread;

struct Unmapping {
    start: AtomicUsize,
    end: AtomicUsize,
    stack: AtomicU32,
}

static RECENT: [Unmapping; 256] =
    [const { Unmapping { start: AtomicUsize::new(0), end: AtomicUsize::new(0), stack: AtomicU32::new(0) } }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn remember(caller: Caller, range: Range<usize>) {
    let Some(thread) = thread::existing().filter(|thread| !thread.is_in_checker()) else { return };
    let stack = thread.recorder.whole(caller.cursor(), Path::ROOT, Reach::Block);
    let entry = &RECENT[COUNT.fetch_add(1, Relaxed) % RECENT.len()];
    entry.start.store(range.start, Relaxed);
    entry.end.store(range.end, Relaxed);
    entry.stack.store(stack.id(), Relaxed);
}

/// The latest range around an address that was unmapped, and the stack that did it.
pub(crate) fn at(address: usize) -> Option<(Range<usize>, Path)> {
    let newest_first = (0..COUNT.load(Relaxed)).rev().take(RECENT.len()).map(|index| &RECENT[index % RECENT.len()]);
    newest_first
        .map(|entry| (entry.start.load(Relaxed)..entry.end.load(Relaxed), Path::from_id(entry.stack.load(Relaxed))))
        .find(|(range, _)| range.contains(&address))
}
