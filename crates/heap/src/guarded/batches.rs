//! Slots for blocks of up to one page, which are opened ahead. One call serves a whole batch, where each block would
//! need its own. A batch's pages alternate with guard pages.

use core::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use seamsan_platform::sys;

use crate::layout::{page_floor, page_size};

/// Longer batches were no faster.
pub const LENGTH: usize = 32;

static ALLOWED: AtomicBool = AtomicBool::new(false);
/// Each is the address of a batch's next page, plus how many pages are left.
static ON_OFFER: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; _];

pub fn allow(allowed: bool) {
    ALLOWED.store(allowed, Relaxed);
}

pub fn are_allowed() -> bool {
    ALLOWED.load(Relaxed)
}

fn stride() -> usize {
    2 * page_size()
}

fn is_empty(batch: usize) -> bool {
    batch.is_multiple_of(page_size())
}

pub fn take() -> Option<usize> {
    let rest = |batch: usize| (!is_empty(batch)).then(|| batch + stride() - 1);
    ON_OFFER.iter().find_map(|batch| batch.fetch_update(AcqRel, Acquire, rest).ok()).map(page_floor)
}

/// Opens and fills `count` pages, and offers all but the first. If it fails, some may be open.
///
/// # Safety
/// The caller must own the pages, and have closed them with guard advice.
pub unsafe fn open(first: usize, count: usize) -> bool {
    let ranges: [[usize; 2]; LENGTH] = core::array::from_fn(|index| [first + index * stride(), page_size()]);
    // SAFETY: as the caller promised. Neither advice drops anything.
    unsafe {
        if sys::advise_each(&ranges[..count], sys::MADV_GUARD_REMOVE) != Ok(count * page_size()) {
            allow(false);
            return false;
        }
        let _ = sys::advise_each(&ranges[..count], libc::MADV_POPULATE_WRITE);
    }
    let offer = |batch: usize| is_empty(batch).then_some(first + stride() + count - 1);
    ON_OFFER.iter().any(|batch| batch.fetch_update(AcqRel, Acquire, offer).is_ok())
}
