//! The checker's own memory, kept apart from the program's so that neither can damage the other.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering};

use seamsan_platform::sys;

use crate::layout::{MIN_PAGE, SCRATCH};
use crate::{Density, Region};

/// Free lists carry a count of their changes above the address, so that a stale head never compares equal.
const TAG_SHIFT: u32 = 39;
const OFFSET_MASK: usize = (1 << TAG_SHIFT) - 1;
const RETURNED_TO_KERNEL: usize = 8 << 20;

/// A lock-free allocator of blocks whose sizes are powers of two. It never unmaps. A process can have only one.
pub struct Scratch {
    region: Region,
    used: AtomicUsize,
    free: [AtomicUsize; TAG_SHIFT as usize],
}

impl Scratch {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self { region: Region::new(), used: AtomicUsize::new(0), free: [const { AtomicUsize::new(0) }; _] }
    }

    fn pop(list: &AtomicUsize) -> Option<usize> {
        let next = |head: usize| {
            (head & OFFSET_MASK != 0).then(|| retagged(head, link(head & OFFSET_MASK).load(Ordering::Relaxed)))
        };
        list.fetch_update(Ordering::AcqRel, Ordering::Acquire, next).ok().map(|head| head & OFFSET_MASK)
    }

    fn carve(&self, size: usize) -> Option<usize> {
        let place = |used: usize| used.max(1).next_multiple_of(size.min(MIN_PAGE));
        let grow = |used| {
            let end = place(used) + size;
            (end <= SCRATCH.len() && self.region.ensure(SCRATCH.start, end, Density::Sparse)).then_some(end)
        };
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).ok().map(place)
    }
}

fn retagged(head: usize, offset: usize) -> usize {
    (head | OFFSET_MASK).wrapping_add(1) | offset & OFFSET_MASK
}

fn link(offset: usize) -> &'static AtomicUsize {
    // SAFETY: the offset is that of a block, and blocks are aligned and stay mapped. If another thread has taken the
    // block meanwhile, the value is discarded because the list's tag has changed.
    unsafe { AtomicUsize::from_ptr((SCRATCH.start + offset) as *mut usize) }
}

fn block_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(16).next_power_of_two()
}

// SAFETY: a block is handed out either fresh or from the list of its size, and is aligned to that size up to a page.
unsafe impl GlobalAlloc for Scratch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = block_size(layout);
        let list = self.free.get(size.ilog2() as usize).filter(|_| layout.align() <= MIN_PAGE);
        let offset = list.and_then(|list| Self::pop(list).or_else(|| self.carve(size)));
        offset.map_or(0, |offset| SCRATCH.start + offset) as *mut u8
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (size, start) = (block_size(layout), block as usize);
        if size >= RETURNED_TO_KERNEL {
            // SAFETY: the caller has given the block up.
            let _ = unsafe { sys::advise(start..start + size, libc::MADV_DONTNEED) };
        }
        let offset = start - SCRATCH.start;
        let _ = self.free[size.ilog2() as usize].fetch_update(Ordering::AcqRel, Ordering::Acquire, |head| {
            link(offset).store(head, Ordering::Relaxed);
            Some(retagged(head, offset))
        });
    }
}
