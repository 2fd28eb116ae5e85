//! The page of a freed small block moves to a slot that no block has had, and waits there for the next one. Fresh pages
//! are taken only while none waits, so these and the live ones never outnumber the live ones at their peak.

use core::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use super::spans::{self, Span};
use super::{WAITING_PAGES, mover};

/// A process that frees fewer blocks would gain little, and gets no descriptor.
const FREES_BEFORE_START: usize = 100_000;
/// Threads that free side by side are faster without moves. So when two meet in one, this many frees do without.
const FREES_IN_PAUSE: usize = 1000;

static FREES: AtomicUsize = AtomicUsize::new(0);
static IS_MOVING: AtomicBool = AtomicBool::new(false);
static PAUSE_LEFT: AtomicUsize = AtomicUsize::new(0);
/// The newest of a list of slots, which are linked by their records. A slot joins it only once, so a thread that finds
/// the same one here again knows that its link still holds.
static NEWEST: AtomicUsize = AtomicUsize::new(0);

/// An open page that holds old bytes.
pub fn take() -> Option<usize> {
    let older = |page| Some(spans::at(page)?.record_at(page).link());
    NEWEST.fetch_update(AcqRel, Acquire, older).ok().inspect(|_| WAITING_PAGES.refund(1))
}

/// `hollow_slot` gives an open slot without a page.
///
/// # Safety
/// The page must be that of a block which this thread has just freed.
pub unsafe fn give(page: usize, hollow_slot: impl FnOnce() -> Option<(&'static Span, usize)>) {
    if mover::descriptor().is_none() {
        if FREES.fetch_add(1, Relaxed) == FREES_BEFORE_START {
            mover::open();
        }
        return;
    }
    if PAUSE_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        return;
    }
    let Some((span, slot)) = WAITING_PAGES.has(1).then(hollow_slot).flatten() else { return };
    WAITING_PAGES.spend(1);
    if IS_MOVING.swap(true, Relaxed) {
        PAUSE_LEFT.store(FREES_IN_PAUSE, Relaxed);
    }
    // SAFETY: the slot is this thread's too. It serves as well if the page stays behind.
    unsafe { mover::move_page(page, slot) };
    IS_MOVING.store(false, Relaxed);
    let _ = NEWEST.fetch_update(AcqRel, Acquire, |older| {
        span.record_at(slot).set_link(older);
        Some(slot)
    });
}

/// The child's copy of the descriptor stands for its parent's memory.
pub fn forked() {
    mover::close();
    FREES.store(0, Relaxed);
}
