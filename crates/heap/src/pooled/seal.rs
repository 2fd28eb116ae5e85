//! Watches a freed block whose contents must survive, because the program may go on after a use-after-free.
//!
//! A checksum shows writes. The block's pointers get a tag in their top bits, so following one faults; then the tags
//! are taken off, and the program goes on with what it would have read unchecked.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::marks::{load, store};
use super::{REDZONE, Slot};
use crate::classes::MAX_POISONED;
use crate::memory;

const TAG_SHIFT: u32 = 48;
const TAG_MASK: u64 = u64::MAX << TAG_SHIFT;
/// With the top bit set and the next one clear, a word is no address on any processor. The other 14 bits name the slot.
const TAG_MARK: u64 = 1 << 63;
const SLOT_BITS: u32 = 14;
/// This heap, libraries, stacks and position-independent programs all lie where this is an address's highest bit.
const HIGH_ADDRESS_BIT: u32 = 46;

/// The start and length of a program that lies at low addresses.
static LOW_PROGRAM: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

pub(super) fn set_low_program(range: Range<usize>) {
    LOW_PROGRAM[0].store(range.start, Relaxed);
    LOW_PROGRAM[1].store(range.len(), Relaxed);
}

/// The checksum lies before the slot's redzone.
#[inline(always)]
pub(super) fn has_room(slot: Slot, size: usize) -> bool {
    size + 2 * REDZONE <= slot.size()
}

#[inline(always)]
fn checksum_place(slot: Slot) -> usize {
    slot.end() - 2 * REDZONE
}

#[inline(always)]
fn words(slot: Slot) -> impl Iterator<Item = usize> {
    let start = slot.start();
    (0..(slot.size() - 2 * REDZONE).min(MAX_POISONED) / 8).map(move |word| start + word * 8)
}

#[inline(always)]
fn checksum(slot: Slot, mut read: impl FnMut(usize) -> u64) -> u64 {
    words(slot).fold(!slot.start() as u64, |sum, word| sum.rotate_left(7).wrapping_add(read(word)))
}

#[inline(always)]
fn tag_of(slot: Slot) -> u64 {
    let hash = (slot.start() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS);
    TAG_MARK | hash << TAG_SHIFT
}

#[inline(always)]
fn rewrite(slot: Slot, change: impl Fn(u64) -> u64) {
    let changed = |address| {
        let word = change(load(address));
        store(address, word);
        word
    };
    store(checksum_place(slot), checksum(slot, changed));
}

#[inline(always)]
pub(super) fn close(slot: Slot) {
    let (tag, [low, length]) = (tag_of(slot), [0, 1].map(|index| LOW_PROGRAM[index].load(Relaxed) as u64));
    rewrite(slot, |word| {
        let is_pointer = (word >> HIGH_ADDRESS_BIT == 1) | (word.wrapping_sub(low) < length);
        core::hint::select_unpredictable(is_pointer, word | tag, word)
    });
}

#[inline(always)]
pub(super) fn is_intact(slot: Slot) -> bool {
    load(checksum_place(slot)) == checksum(slot, load)
}

/// The same for a slot whose pages the program may have protected.
pub(super) fn seems_intact(slot: Slot) -> bool {
    let read = |address| memory::peek(address) as u64;
    read(checksum_place(slot)) == checksum(slot, read)
}

/// A freed block whose pointers were tagged.
#[derive(Clone, Copy)]
pub struct Sealed(Slot);

impl Sealed {
    /// The one at an address, if it has a tagged pointer.
    pub fn at(address: usize) -> Option<Self> {
        let sealed = Self(Slot::at(address).filter(|slot| !slot.is_live() && !slot.is_unused())?);
        words(sealed.0).any(|word| sealed.untagged(memory::peek(word)).is_some()).then_some(sealed)
    }

    /// The one that a value was read from, if the value is a tagged pointer or lies up to `reach` from one.
    pub fn source_of(value: usize, reach: usize) -> Option<Self> {
        if value as u64 >> (TAG_SHIFT + SLOT_BITS) != TAG_MARK >> (TAG_SHIFT + SLOT_BITS) {
            return None;
        }
        let plain = |word: usize| word & !TAG_MASK as usize;
        let holds_it = |slot: Slot| words(slot).any(|word| plain(memory::peek(word)).abs_diff(plain(value)) <= reach);
        let freed = super::shared::all_slots().filter(|slot| !slot.is_live() && !slot.is_unused()).map(Self);
        freed.into_iter().find(|sealed| sealed.untagged(value).is_some() && holds_it(sealed.0))
    }

    pub fn slot(self) -> Slot {
        self.0
    }

    /// The pointer that a value stands for, if it has this block's tag.
    pub fn untagged(self, value: usize) -> Option<usize> {
        (value as u64 & TAG_MASK == tag_of(self.0)).then_some(value & !TAG_MASK as usize)
    }

    /// Takes the tags off, and still watches for writes.
    pub fn open(self) {
        rewrite(self.0, |word| self.untagged(word as usize).map_or(word, |plain| plain as u64));
    }
}
