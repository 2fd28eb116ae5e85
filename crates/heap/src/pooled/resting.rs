//! A long quarantine for the freed blocks that the heap's user cares most about.

use core::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Relaxed},
};

use super::Slot;
use crate::classes::MAX_SMALL_SLOT;

/// At most 8 MiB of small slots, and 32 MiB of those that a guard page would serve as well.
static SMALL: Queue<8192> = Queue::new();
static LARGE: Queue<256> = Queue::new();
const MAX_SLOT: usize = 128 << 10;

struct Queue<const N: usize> {
    starts: [AtomicUsize; N],
    next: AtomicUsize,
}

impl<const N: usize> Queue<N> {
    const fn new() -> Self {
        Self { starts: [const { AtomicUsize::new(0) }; N], next: AtomicUsize::new(0) }
    }

    fn swap(&self, newest: Slot) -> Option<Slot> {
        Slot::at(self.starts[self.next.fetch_add(1, Relaxed) % N].swap(newest.start(), AcqRel))
    }
}

/// Takes in a freed slot, and returns one that has rested long enough.
pub(super) fn exchange(slot: Slot) -> Option<Slot> {
    match slot.size() {
        ..=MAX_SMALL_SLOT => SMALL.swap(slot),
        size if size <= MAX_SLOT => LARGE.swap(slot),
        _ => Some(slot),
    }
}
