//! Slots for blocks of up to one page, which are opened ahead. One call serves a whole batch, where each block would
//! need its own. A batch's pages alternate with guard pages.

use core::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use crate::layout::{PAGE, page_floor};
use crate::sys;

pub const LENGTH: usize = 32;
pub const STRIDE: usize = 2 * PAGE;

static ALLOWED: AtomicBool = AtomicBool::new(false);
/// For new blocks, which are spared a page fault.
pub static FILLED: Batches = Batches::new(true);
/// For the pages of freed blocks to move to.
pub static HOLLOW: Batches = Batches::new(false);

pub fn allow(allowed: bool) {
    ALLOWED.store(allowed, Relaxed);
}

pub fn are_allowed() -> bool {
    ALLOWED.load(Relaxed)
}

fn is_empty(batch: usize) -> bool {
    batch.is_multiple_of(PAGE)
}

pub struct Batches {
    /// Each is the address of a batch's next page, plus how many pages are left.
    on_offer: [AtomicUsize; 32],
    are_filled: bool,
}

impl Batches {
    const fn new(are_filled: bool) -> Self {
        Self { on_offer: [const { AtomicUsize::new(0) }; _], are_filled }
    }

    pub fn take(&self) -> Option<usize> {
        let rest = |batch: usize| (!is_empty(batch)).then(|| batch + STRIDE - 1);
        self.on_offer.iter().find_map(|batch| batch.fetch_update(AcqRel, Acquire, rest).ok()).map(page_floor)
    }

    /// Opens `count` pages, and offers all but the first. If it fails, some may be open.
    ///
    /// # Safety
    /// The caller must own the pages, and have closed them with guard advice.
    pub unsafe fn open(&self, first: usize, count: usize) -> bool {
        let ranges: [[usize; 2]; LENGTH] = core::array::from_fn(|index| [first + index * STRIDE, PAGE]);
        // SAFETY: as the caller promised. Neither advice drops anything.
        unsafe {
            if sys::advise_each(&ranges[..count], sys::MADV_GUARD_REMOVE) != Ok(count * PAGE) {
                allow(false);
                return false;
            }
            if self.are_filled {
                let _ = sys::advise_each(&ranges[..count], libc::MADV_POPULATE_WRITE);
            }
        }
        let offer = |batch: usize| is_empty(batch).then_some(first + STRIDE + count - 1);
        self.on_offer.iter().any(|batch| batch.fetch_update(AcqRel, Acquire, offer).is_ok())
    }
}
