//! Guarded blocks with a mapping of their own; the unmapped addresses around it are the guard.
//!
//! Filling fresh pages costs far more than moving old ones. So a freed block's pages move to a new span at once, and
//! wait there as a spare for a block of about their size.

use core::ops::Range;
use core::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use seamsan_platform::sys;

use super::spans::{self, Record, SPAN, Span};
use super::{MAPPINGS, Shortage};
use crate::layout::{GUARDED, page_size};

/// As in glibc, which returns larger blocks to the kernel.
const MAX_SPARE: usize = 32 << 20;
/// The spares together hold this much more than live blocks are below their peak, and at least three of the latest.
const SPARE_BYTES: usize = 24 << 20;
const MAX_SPARE_BYTES: usize = 256 << 20;
/// Blocks that the pooled tier can't hold are served whatever the budget says.
const ALWAYS_SERVED: usize = 1 << 29;

/// Each is a span's number above a length in pages, or zero.
static SPARES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];
static NEXT_VICTIM: AtomicUsize = AtomicUsize::new(0);
/// The bytes in live blocks that could become spares, and the most that they have been.
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

fn spare_length(spare: usize) -> usize {
    spare as u32 as usize * page_size()
}

fn spare_bytes() -> usize {
    SPARES.iter().map(|entry| spare_length(entry.load(Relaxed))).sum()
}

fn empty_entry() -> Option<&'static AtomicUsize> {
    SPARES.iter().find(|entry| entry.load(Relaxed) == 0)
}

fn spare_span(spare: usize) -> Option<&'static Span> {
    spans::at(GUARDED.start + (spare >> 32) * SPAN)
}

/// Leaves at least a page unmapped on each side.
fn claim(length: usize, align: usize) -> Option<&'static Span> {
    spans::claim(align.max(page_size()) + length + page_size(), 0, 1, false)
}

/// Maps `length` bytes, and returns the first page, the record, and whether the pages hold zeros.
pub fn take(length: usize, align: usize) -> Result<(usize, &'static Record, bool), Shortage> {
    let taken = take_pages(length, align)?;
    if length <= MAX_SPARE {
        PEAK.fetch_max(LIVE.fetch_add(length, Relaxed) + length, Relaxed);
    }
    Ok(taken)
}

fn take_pages(length: usize, align: usize) -> Result<(usize, &'static Record, bool), Shortage> {
    if let Some(span) = (align <= page_size()).then(|| take_spare(length)).flatten() {
        return Ok((span.slot_start(0), &span.records[0], false));
    }
    if length < ALWAYS_SERVED && !MAPPINGS.has(1) {
        return Err(Shortage::Mappings);
    }
    let span = claim(length, align).ok_or(Shortage::Refused)?;
    let first = span.slot_start(0).next_multiple_of(align);
    MAPPINGS.spend(1);
    // Without MAP_NORESERVE, so that an absurd size fails as it would in glibc.
    if sys::map_at(first..first + length, sys::READ_WRITE, 0).is_err() {
        discard(span);
        return Err(Shortage::Refused);
    }
    Ok((first, &span.records[0], true))
}

fn take_spare(length: usize) -> Option<&'static Span> {
    // Sizes tend to recur. So while there is room for more spares, none is cut or stretched to fit.
    let has_room = spare_bytes() + length <= SPARE_BYTES && empty_entry().is_some();
    let usable = if has_room { length - length / 16..=length + length / 16 } else { length / 2..=length * 2 };
    let (entry, spare) = SPARES
        .iter()
        .map(|entry| (entry, entry.load(Acquire)))
        .filter(|&(_, spare)| usable.contains(&spare_length(spare)))
        .min_by_key(|&(_, spare)| spare_length(spare).abs_diff(length))?;
    entry.compare_exchange(spare, 0, AcqRel, Acquire).ok()?;
    let span = spare_span(spare)?;
    let pages = span.slot_start(0)..span.slot_start(0) + spare_length(spare);
    if pages.len() == length { Some(span) } else { relocate(span, pages, length) }
}

/// Moves a span's pages to a new span, as `length` bytes. The old span is given up either way.
fn relocate(old: &'static Span, pages: Range<usize>, length: usize) -> Option<&'static Span> {
    let new = claim(length, page_size()).and_then(|new| {
        MAPPINGS.spend(1);
        // SAFETY: the old pages hold no live block, and the new span was just claimed.
        let moved = unsafe { sys::move_pages(pages, new.slot_start(0)..new.slot_start(0) + length) };
        moved.map_err(|_| discard(new)).ok().map(|()| new)
    });
    match new {
        Some(_) => retire(old),
        None => discard(old),
    }
    new
}

pub fn release(span: &'static Span, pages: Range<usize>) {
    let length = pages.len();
    if length > MAX_SPARE {
        return discard(span);
    }
    let below_peak = PEAK.load(Relaxed).saturating_sub(LIVE.fetch_sub(length, Relaxed) - length);
    // SAFETY: these only undo what the program may have done to the pages, which hold no block any more.
    let is_reset = unsafe {
        let undo = [libc::MADV_KEEPONFORK, libc::MADV_DOFORK, libc::MADV_DODUMP];
        // A kernel that does not know an advice has not taken its opposite either.
        for advice in undo {
            _ = sys::advise(pages.clone(), advice);
        }
        sys::protect(pages.clone(), sys::READ_WRITE).is_ok()
    };
    if !is_reset {
        return discard(span);
    }
    let Some(new) = relocate(span, pages, length) else { return };
    let victim = || &SPARES[NEXT_VICTIM.fetch_add(1, Relaxed) % SPARES.len()];
    while spare_bytes() + length > (below_peak + SPARE_BYTES).clamp(3 * length, MAX_SPARE_BYTES) {
        replace(victim(), 0);
    }
    let entry = empty_entry().unwrap_or_else(victim);
    replace(entry, (((new.range().start - GUARDED.start) / SPAN) << 32) | (length / page_size()));
}

fn replace(entry: &AtomicUsize, spare: usize) {
    if let Some(old) = Some(entry.swap(spare, AcqRel)).filter(|&old| old != 0).and_then(spare_span) {
        discard(old);
    }
}

fn discard(span: &'static Span) {
    // SAFETY: the span holds no live block.
    unsafe { sys::unmap(span.range()) };
    retire(span);
}

fn retire(span: &'static Span) {
    MAPPINGS.refund(1);
    spans::retire(span);
}
