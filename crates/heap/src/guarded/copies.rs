//! Copies of recently freed blocks. A closed page loses its contents, and a program that is allowed to go on after
//! a use-after-free should read what it would have read unchecked.

use alloc::{boxed::Box, vec};
use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicPtr, AtomicUsize,
    Ordering::{AcqRel, Relaxed},
};

use seamsan_platform::memory;

use crate::Block;

const COUNT: usize = 16384;

struct Contents {
    start: usize,
    contents: Box<[u8]>,
}

static RING: [AtomicPtr<Contents>; COUNT] = [const { AtomicPtr::new(null_mut()) }; _];
/// The start of each entry's block, so that a search need not touch entries that another thread may drop.
static STARTS: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; _];
static NEWEST: AtomicUsize = AtomicUsize::new(0);
static OLDEST: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

fn swap(position: usize, new: *mut Contents) -> Option<Box<Contents>> {
    let old = RING[position % COUNT].swap(new, AcqRel);
    // SAFETY: entries come from `Box::into_raw`, and the swap has made this thread the only owner.
    let old = (!old.is_null()).then(|| unsafe { Box::from_raw(old) })?;
    BYTES.fetch_sub(old.contents.len(), Relaxed);
    Some(old)
}

pub fn keep(block: &Block, max_bytes: usize) {
    // One block must not push out all the others.
    if block.size > max_bytes / 8 {
        return;
    }
    let mut contents = vec![0; block.size].into_boxed_slice();
    memory::read_some(block.start, &mut contents);
    BYTES.fetch_add(block.size, Relaxed);
    let position = NEWEST.fetch_add(1, Relaxed);
    STARTS[position % COUNT].store(block.start, Relaxed);
    swap(position, Box::into_raw(Box::new(Contents { start: block.start, contents })));
    OLDEST.fetch_max((position + 1).saturating_sub(COUNT), Relaxed);
    while BYTES.load(Relaxed) > max_bytes && OLDEST.load(Relaxed) < position {
        swap(OLDEST.fetch_add(1, Relaxed), null_mut());
    }
}

/// Writes a freed block's contents back to its pages.
///
/// # Safety
/// The pages must be writable, and no other block may lie in them.
pub unsafe fn restore(block: &Block) {
    let position = STARTS.iter().position(|start| start.load(Relaxed) == block.start);
    let copy = position.and_then(|position| swap(position, null_mut()));
    if let Some(Contents { start, contents }) = copy.as_deref().filter(|copy| copy.start == block.start) {
        // SAFETY: the caller answers for the pages, and the copy has the block's size.
        unsafe { core::ptr::copy_nonoverlapping(contents.as_ptr(), *start as *mut u8, contents.len()) };
    }
}
