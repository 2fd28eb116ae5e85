//! Heaps and arenas that a program has made for itself. It may destroy one with all its blocks, so those stay the
//! allocator's own, also when the thread has made such a heap its default.

#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::tables::Table;
use seamsan_host::{leaks, run, thread};

/// It has a one for each, by its address or its number.
static NAMED: Table<16> = Table::new();
/// It has a one for each thread whose default is such a heap.
static USING_THREADS: Table<16> = Table::new();
static WAS_USED: AtomicBool = AtomicBool::new(false);

pub fn note_new(heap: usize) {
    if let Some(is_named) = NAMED.value(heap as u64) {
        is_named.store(1, Relaxed);
    }
}

pub fn is_named(heap: usize) -> bool {
    NAMED.value(heap as u64).is_none_or(|is_named| is_named.load(Relaxed) != 0)
}

pub fn note_default(heap: usize) {
    let Some(is_using) = USING_THREADS.value(thread::identity() as u64) else { return };
    let is_named = is_named(heap);
    // `malloc` may be the allocator's too when nothing watches it, so its blocks may go with the heap.
    match (is_using.swap(is_named.into(), Relaxed) != 0, is_named) {
        (false, true) => leaks::ignore_new_blocks(),
        (true, false) => leaks::stop_ignoring_new_blocks(),
        _ => {}
    }
    if is_named && !WAS_USED.swap(true, Relaxed) {
        run::unwatched("a thread made a heap or an arena of its own the default, and its blocks went unwatched");
    }
}

pub fn is_default() -> bool {
    WAS_USED.load(Relaxed) && USING_THREADS.value(thread::identity() as u64).is_none_or(|it| it.load(Relaxed) != 0)
}
