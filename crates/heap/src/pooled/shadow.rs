//! A byte for each eight of the pool, for instrumented code to test. It is the canary where no live block has any of them.
//!
//! The records stay the authority. A byte that is wrongly set only costs a look at them.

use core::ops::Range;

use super::{Marking, REDZONE, Slot, marking, shared};
use crate::block::CANARY;
use crate::classes::{CLASSES, TABLE_SIZE};
use crate::layout::{MIN_PAGE, POOLED, SHADOW, page_ceil, page_floor};
use crate::{Density, Region};

pub const SHIFT: u32 = 3;
/// What is added to a shifted address to find its shadow.
pub const OFFSET: usize = SHADOW.start - (POOLED.start >> SHIFT);
/// A check that starts in a slot may read the shadow of so many bytes.
pub const MAX_CHECKED: usize = 256;
/// Slots with up to this many bytes of shadow are marked without a call.
const SHORT: usize = 32;

static REGIONS: [Region; TABLE_SIZE] = [const { Region::new() }; _];

#[inline(always)]
pub fn is_on() -> bool {
    Marking::current().has_shadow
}

/// From now on the shadow is kept. A block that another thread frees meanwhile may go unmarked.
pub fn start() {
    if marking::start_shadow() {
        for slot in shared::all_slots() {
            let (size, is_live) = slot.block().map_or((0, false), |block| (block.size, block.is_live()));
            mark(slot, 0, size, if is_live { size } else { 0 });
        }
    }
}

/// The mapped pages that hold the shadow of nothing but these bytes of a class.
pub(super) fn pages_of(class: usize, bytes: Range<usize>) -> Range<usize> {
    let mapped_end = page_floor(of(CLASSES[class].slots)) + REGIONS[class].mapped();
    let start = page_ceil(of(bytes.start));
    start..page_floor(of(bytes.end)).min(mapped_end).max(start)
}

pub(super) fn of(address: usize) -> usize {
    (address >> SHIFT) + OFFSET
}

/// Maps the shadow of a slot, and returns it.
#[inline(always)]
fn mapped(slot: Slot) -> Option<Range<usize>> {
    let (first, shadow) = (page_floor(of(CLASSES[slot.class()].slots)), of(slot.start())..of(slot.end()));
    REGIONS[slot.class()].ensure(first, shadow.end + (MAX_CHECKED >> SHIFT) - first, Density::Sparse).then_some(shadow)
}

/// The slot's first `live` bytes are a block's.
#[inline(always)]
pub(super) fn mark_small(slot: Slot, live: usize) {
    let length = slot.size() >> SHIFT;
    let Some(Range { start, .. }) = mapped(slot) else { return };
    // SAFETY: these bytes are the shadow of the slot and of the redzone before it, which is mapped and holds nothing else.
    unsafe {
        *((start - (REDZONE >> SHIFT)) as *mut u8) = CANARY;
        let clear = live.div_ceil(1 << SHIFT);
        match length {
            ..8 => copy_ends::<4>(start, length, clear),
            8..=16 => copy_ends::<8>(start, length, clear),
            17..=SHORT => copy_ends::<16>(start, length, clear),
            _ => mark_long(start, length, 0, slot.size(), clear),
        }
    }
}

/// The same for any slot. Only what lies between `unchanged` and `size`, and some way behind that, is marked: a large
/// slot may have much room to grow.
#[inline(never)]
pub(super) fn mark(slot: Slot, unchanged: usize, size: usize, live: usize) {
    let Some(shadow) = mapped(slot) else { return };
    // SAFETY: as above.
    unsafe {
        *((shadow.start - (REDZONE >> SHIFT)) as *mut u8) = CANARY;
        mark_long(shadow.start, shadow.len(), unchanged, size, live.div_ceil(1 << SHIFT));
    }
}

/// # Safety
/// `length` bytes from `start` must be a slot's shadow, and mapped.
#[inline(never)]
unsafe fn mark_long(start: usize, length: usize, unchanged: usize, size: usize, clear: usize) {
    // SAFETY: as the caller promised.
    let fill = |range: Range<usize>, byte| unsafe { ((start + range.start) as *mut u8).write_bytes(byte, range.len()) };
    fill((unchanged >> SHIFT).min(clear)..clear, 0);
    fill(clear..length.min((size + MIN_PAGE) >> SHIFT), CANARY);
    fill(length - 1..length, CANARY);
}

/// Writes `clear` zeros and then canaries, as the first and the last `N` of `length` bytes.
///
/// # Safety
/// They must be writable, at least `N` and `clear`, and at most [`SHORT`].
#[inline(always)]
unsafe fn copy_ends<const N: usize>(start: usize, length: usize, clear: usize) {
    static PATTERN: [[u8; SHORT]; 2] = [[0; _], [CANARY; _]];
    for offset in [0, length - N] {
        let bytes = PATTERN.as_ptr().cast::<u8>().wrapping_add(SHORT - clear + offset);
        // SAFETY: as the caller promised.
        unsafe { core::ptr::copy_nonoverlapping(bytes, (start + offset) as *mut u8, N) };
    }
}
