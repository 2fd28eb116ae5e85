//! Tells when a block was allocated: in which test, and before or after a fork.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_heap::{Epoch, MAX_EPOCH};

static CURRENT: AtomicU32 = AtomicU32::new(0);
static FIRST: AtomicU32 = AtomicU32::new(0);

/// It moves on at a fork, and at each end of a test.
#[inline(always)]
pub fn current() -> Epoch {
    CURRENT.load(Relaxed)
}

pub fn next() -> Epoch {
    CURRENT.fetch_add(1, Relaxed) + 1
}

pub fn forked() {
    FIRST.store(next(), Relaxed);
}

/// Older blocks are inherited.
pub fn first() -> Epoch {
    FIRST.load(Relaxed)
}

/// Whether another test can have one. Some are kept for forks.
pub fn has_more() -> bool {
    current() < MAX_EPOCH - 100_000
}
