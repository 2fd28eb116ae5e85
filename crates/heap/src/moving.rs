//! Carries a block's contents to its successor.

use seamsan_platform::sys;

use crate::Allocation;
use crate::layout::{MIN_PAGE, page_ceil, page_floor};

/// A larger block is moved in parts of this size.
const STEP: usize = 32 << 20;

/// Copies `length` bytes from a block that is about to be freed. glibc moves a huge block's pages, so programs count on
/// it needing no second copy in memory, and on its untouched pages staying so.
///
/// # Safety
/// Both blocks must be live, distinct and at least this long. The old one's contents may be lost.
pub unsafe fn move_contents(old: usize, new: Allocation, length: usize) {
    // SAFETY: as the caller promised.
    let (from, to) = unsafe {
        (
            core::slice::from_raw_parts(old as *const u8, length),
            core::slice::from_raw_parts_mut(new.start as *mut u8, length),
        )
    };
    if length <= STEP {
        return to.copy_from_slice(from);
    }
    for (from, to) in from.chunks(STEP).zip(to.chunks_mut(STEP)) {
        for (from, to) in from.chunks(MIN_PAGE).zip(to.chunks_mut(MIN_PAGE)) {
            if !new.zeroed || *from != [0; MIN_PAGE][..from.len()] {
                to.copy_from_slice(from);
            }
        }
        let copied = from.as_ptr_range();
        let pages = page_ceil(copied.start as usize)..page_floor(copied.end as usize);
        // SAFETY: the pages lie wholly within the part of the old block that has been copied.
        let _ = unsafe { sys::advise(pages, libc::MADV_DONTNEED) };
    }
}
