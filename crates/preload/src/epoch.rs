//! Tells when a block was allocated: in which test, and before or after a fork.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[unsafe(link_section = ".data.hot")]
static CURRENT: AtomicU32 = AtomicU32::new(0);
static FIRST: AtomicU32 = AtomicU32::new(0);

/// It moves on at a fork, and at each end of a test.
#[inline(always)]
pub fn current() -> u32 {
    CURRENT.load(Relaxed)
}

pub fn next() -> u32 {
    CURRENT.fetch_add(1, Relaxed) + 1
}

pub fn forked() {
    FIRST.store(next(), Relaxed);
}

/// The epoch in which this process began. Only a fork changes it.
pub fn first() -> u32 {
    FIRST.load(Relaxed)
}

/// The leak scan takes the top two bits of an epoch, and some epochs are kept for forks.
pub fn has_more() -> bool {
    current() < (1 << (seamsan_heap::EPOCH_BITS - 2)) - 100_000
}
