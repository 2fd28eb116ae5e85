//! Guarded blocks that share a span. A span starts closed, and each block's pages are opened for its lifetime.

use core::ops::Range;
use core::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use seamsan_platform::sys;

use super::spans::{self, Record, SPAN, Span};
use super::{GUARD_BEFORE, MAPPINGS, SMALL_BLOCKS, Shortage, USE_MPROTECT, batches};
use crate::layout::page_size;

/// Of the smallest size.
pub const MAX_PAGES: usize = 32;

/// For slots of 1, 2, 4 ... pages: the open span's address plus how many of its slots are taken.
static OPEN: [AtomicUsize; MAX_PAGES.ilog2() as usize + 1] = [const { AtomicUsize::new(0) }; _];

/// Opening pages in the middle of a closed mapping splits it in three.
const MAPPINGS_PER_MPROTECT: usize = 2;

/// Opens `length` bytes of pages, and returns the first, the record, and whether they hold zeros.
pub fn take(length: usize) -> Result<(usize, &'static Record, bool), Shortage> {
    if !SMALL_BLOCKS.has(1) {
        return Err(Shortage::Memory);
    }
    // A quarter of the mappings is kept for large blocks.
    if !MAPPINGS.has(MAPPINGS.limit.load(Relaxed) / 4) {
        return Err(Shortage::Mappings);
    }
    let batched =
        (length == page_size() && batches::are_allowed()).then(|| batches::take().or_else(open_batch)).flatten();
    let batched = batched.and_then(|page| Some((spans::at(page)?, page)));
    let (span, first) = batched.or_else(|| open(length)).ok_or(Shortage::Refused)?;
    SMALL_BLOCKS.spend(1);
    if span.uses_mprotect {
        MAPPINGS.spend(MAPPINGS_PER_MPROTECT);
    }
    Ok((first, span.record_at(first), true))
}

fn open(length: usize) -> Option<(&'static Span, usize)> {
    let room = length.next_power_of_two();
    let (span, slots) = next_slots(room, 1)?;
    let first = span.slot_start(slots.start) + if GUARD_BEFORE.load(Relaxed) { 0 } else { room - length };
    // SAFETY: the slot is this thread's, and both calls only add access.
    let opened = unsafe {
        if span.uses_mprotect {
            sys::protect(first..first + length, sys::READ_WRITE)
        } else {
            sys::advise(first..first + length, sys::MADV_GUARD_REMOVE)
        }
    };
    if opened.is_err() {
        finish(span, 1);
    }
    opened.ok().map(|()| (span, first))
}

/// Returns the first page of a new batch.
fn open_batch() -> Option<usize> {
    let (span, slots) = next_slots(page_size(), batches::LENGTH)?;
    let pages = span.slot_start(slots.start)..span.slot_start(slots.end);
    // SAFETY: the slots are this thread's, and lie as a batch's do.
    let is_on_offer = !span.uses_mprotect && unsafe { batches::open(pages.start, slots.len()) };
    if !is_on_offer {
        if !span.uses_mprotect {
            // SAFETY: the slots are this thread's, and hold no block.
            unsafe { close(span, pages.clone()) };
        }
        finish(span, slots.len());
    }
    is_on_offer.then_some(pages.start)
}

/// Claims up to `wanted` neighbouring slots.
fn next_slots(room: usize, wanted: usize) -> Option<(&'static Span, Range<usize>)> {
    let open = &OPEN[(room / page_size()).ilog2() as usize];
    let stride = room + page_size();
    let slots = (SPAN - page_size()) / stride;
    loop {
        let claimed = |state: usize| state % SPAN..slots.min(state % SPAN + wanted);
        let advance = |state: usize| (state != 0 && state % SPAN < slots).then(|| state + claimed(state).len());
        let full = match open.fetch_update(AcqRel, Acquire, advance) {
            Ok(state) => return Some((spans::at(state)?, claimed(state))),
            Err(state) => state,
        };
        let span = map_closed(stride, slots)?;
        if open.compare_exchange(full, span.range().start, AcqRel, Acquire).is_err() {
            finish(span, slots);
        }
    }
}

fn map_closed(stride: usize, slots: usize) -> Option<&'static Span> {
    let span = spans::claim(SPAN, stride, slots, USE_MPROTECT.load(Relaxed))?;
    MAPPINGS.spend(1);
    let range = span.range();
    // SAFETY: the span was just claimed, and no block lies in it. It is mapped closed first because `mlockall` would
    // fill an open one, and is unlocked because locked pages take no guards.
    let closed = unsafe {
        sys::map_over(range.clone(), libc::PROT_NONE).and_then(|()| {
            if span.uses_mprotect {
                return Ok(());
            }
            let _ = sys::call(libc::SYS_munlock, [range.start, range.len()]);
            sys::protect(range.clone(), sys::READ_WRITE)?;
            sys::advise(range, sys::MADV_GUARD_INSTALL)
        })
    };
    if closed.is_err() {
        finish(span, slots);
    }
    closed.ok().map(|()| span)
}

/// # Safety
/// No live block may lie in the pages.
unsafe fn close(span: &Span, pages: Range<usize>) {
    // SAFETY: as the caller promised. If the program has locked them, they take no guard and are replaced.
    unsafe {
        if span.uses_mprotect || sys::advise(pages.clone(), sys::MADV_GUARD_INSTALL).is_err() {
            let _ = sys::map_over(pages, libc::PROT_NONE);
        }
    }
}

pub fn release(span: &'static Span, pages: Range<usize>) {
    // SAFETY: their block is freed.
    unsafe { close(span, pages) };
    SMALL_BLOCKS.refund(1);
    if span.uses_mprotect {
        MAPPINGS.refund(MAPPINGS_PER_MPROTECT);
    }
    finish(span, 1);
}

fn finish(span: &'static Span, slots: usize) {
    if span.finish_slots(slots) {
        // SAFETY: every block of the span is freed.
        unsafe { sys::unmap(span.range()) };
        MAPPINGS.refund(1);
        spans::retire(span);
    }
}
