//! `--production`: the program keeps its allocator, and only a sample of its blocks comes from the heap.

use alloc::collections::BTreeMap;
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_platform::{next, os};
use seamsan_process::stacks::{self, Path};
use seamsan_process::tables::hash;

/// Each block counts as this much larger, since small ones are misused as often as large ones.
const BASE_COST: usize = 256;
/// And as no larger than this, or every large array would be a sample.
const MAX_COST: usize = 64 << 10;
/// A larger sample gets only redzones, and so does any while so many are live. Guarded ones then hold about 2 MiB.
pub(crate) const MAX_GUARDED_SIZE: usize = 32 << 10;
pub(crate) const MAX_GUARDED: usize = 512;
/// A site must lose so many samples for a leak. A scan of the program's own heap knows too little to judge a few.
pub(crate) const FEWEST_LOST: u64 = 10;

/// Zero in any other mode.
static INTERVAL: AtomicUsize = AtomicUsize::new(0);
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

pub(crate) fn configure(interval: u64) {
    INTERVAL.store(interval as usize, Relaxed);
}

#[inline(always)]
pub fn is_on() -> bool {
    INTERVAL.load(Relaxed) != 0
}

pub fn stop_sampling() {
    HAS_STOPPED.store(true, Relaxed);
}

#[inline(always)]
fn cost(size: usize) -> usize {
    size.min(MAX_COST) + BASE_COST
}

/// How many blocks of its size a block of the heap stands for.
pub(crate) fn weight(size: usize) -> u64 {
    (INTERVAL.load(Relaxed) / cost(size)).max(1) as u64
}

/// The bytes that a thread has left until its next sample.
pub struct Countdown(Cell<usize>);

impl Countdown {
    /// Counts a block, unless it is due to be a sample.
    #[inline(always)]
    pub fn skips(&self, size: usize) -> bool {
        let left = self.0.get().checked_sub(cost(size));
        left.inspect(|&left| self.0.set(left)).is_some()
    }

    /// The intervals vary, or they would fall in step with the program's loops. But not by much, or growth would look uneven.
    pub(crate) fn rewind(&self) {
        let interval = INTERVAL.load(Relaxed);
        self.0.set(interval / 2 + random_below(interval));
    }

    /// A thread that allocates less than an interval in its life must have its chance too.
    pub(crate) fn start(&self) {
        if is_on() {
            self.0.set(random_below(INTERVAL.load(Relaxed)));
        }
    }

    /// Whether the block is a sample.
    pub(crate) fn takes(&self, size: usize) -> bool {
        let is_due = !self.skips(size);
        if is_due {
            self.rewind();
        }
        is_due && !HAS_STOPPED.load(Relaxed)
    }
}

/// The workers of a service must not all sample the same blocks.
fn random_below(limit: usize) -> usize {
    hash((os::now(), os::tid())) as usize % limit
}

/// False only in this mode, while no site has enough live samples for a leak.
pub fn is_worth_a_leak_scan() -> bool {
    if !is_on() {
        return true;
    }
    let mut counts = BTreeMap::<_, u64>::new();
    seamsan_heap::for_each_block(|block| {
        *counts.entry(stacks::site_of(Path::from_id(block.alloc_stack))).or_default() += u64::from(block.is_live());
    });
    counts.into_values().any(|count| count >= FEWEST_LOST)
}

/// The program's own allocator.
pub mod unsampled {
    use super::next;

    #[inline(always)]
    pub fn allocate(size: usize, align: usize) -> usize {
        // SAFETY: both take any size, and the second a power of two.
        unsafe { if align <= 16 { next!(malloc).call([size]) } else { next!(memalign).call([align, size]) } }
    }

    #[inline(always)]
    pub fn allocate_zeroed(size: usize) -> usize {
        // SAFETY: it takes any size.
        unsafe { next!(calloc).call([1, size]) }
    }

    /// This and the rest pass the program's own call on, with whatever address that has.
    #[inline(always)]
    pub fn reallocate(address: usize, size: usize) -> usize {
        // SAFETY: as above.
        unsafe { next!(realloc).call([address, size]) }
    }

    #[inline(always)]
    pub fn free(address: usize) {
        // SAFETY: as above.
        unsafe { next!(free).call([address]) };
    }

    pub fn usable_size(address: usize) -> usize {
        // SAFETY: as above.
        unsafe { next!(malloc_usable_size).call([address]) }
    }
}
