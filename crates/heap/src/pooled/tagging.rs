//! Watches a freed block whose contents must survive, because the program may go on after a use-after-free.
//!
//! A checksum shows writes. The block's pointers get a tag in their top bits, so following one faults; then the tags
//! are taken off, and the program goes on with what it would have read unchecked.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_platform::arch::{FREE_TAG_BITS, Pair, TAG_MARK, TAG_SHIFT};
use seamsan_platform::memory;

use super::{REDZONE, Slot};
use crate::classes::{CLASSES, MAX_POISONED};

const TAG_MASK: u64 = u64::MAX << TAG_SHIFT;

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
fn checksum(slot: Slot, mut read: impl FnMut(usize) -> Pair) -> u64 {
    let mut sum = Pair::twice(slot.start() as u64);
    // Swapping the halves each time makes the sum depend on where a word lies.
    CLASSES[slot.class()].tagged.for_each(
        slot.start(),
        #[inline(always)]
        |pair| sum = sum.swapped().plus(read(pair)),
    );
    sum.first().wrapping_add(sum.swapped().first().rotate_left(29))
}

#[inline(always)]
fn tag_of(slot: Slot) -> u64 {
    let hash = (slot.start() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> FREE_TAG_BITS.leading_zeros();
    TAG_MARK | hash & FREE_TAG_BITS
}

#[inline(always)]
pub(super) fn apply(slot: Slot) {
    let [low, length] = [0, 1].map(|index| LOW_PROGRAM[index].load(Relaxed) as u64);
    // SAFETY: the pairs lie in a slot that nobody owns.
    let sum = checksum(slot, |pair| unsafe {
        let tagged = Pair::load(pair).with_tagged_pointers(tag_of(slot), low, length);
        tagged.store(pair);
        tagged
    });
    // SAFETY: so does the checksum.
    unsafe { slot.store(checksum_place(slot), sum) };
}

#[inline(always)]
fn current_checksum(slot: Slot) -> u64 {
    // SAFETY: the pairs lie in a slot, which is mapped.
    checksum(slot, |pair| unsafe { Pair::load(pair) })
}

#[inline(always)]
pub(super) fn is_intact(slot: Slot) -> bool {
    // SAFETY: the checksum lies in the slot.
    current_checksum(slot) == unsafe { slot.load(checksum_place(slot)) }
}

/// The same for a slot whose pages the program may have protected.
pub(super) fn seems_intact(slot: Slot) -> bool {
    let read = |pair: usize| Pair::new(memory::peek(pair) as u64, memory::peek(pair + 8) as u64);
    memory::peek(checksum_place(slot)) as u64 == checksum(slot, read)
}

/// A freed block whose pointers were tagged.
#[derive(Clone, Copy)]
pub struct Tagged(Slot);

impl Tagged {
    /// The one at an address, if it has a tagged pointer.
    pub fn at(address: usize) -> Option<Self> {
        let tagged = Self(Slot::at(address).filter(|slot| !slot.is_live() && !slot.is_unused())?);
        words(tagged.0).any(|word| tagged.untagged(memory::peek(word)).is_some()).then_some(tagged)
    }

    /// The one that a value was read from, if the value is a tagged pointer or lies up to `reach` from one.
    pub fn source_of(value: usize, reach: usize) -> Option<Self> {
        if value as u64 & TAG_MASK & !FREE_TAG_BITS != TAG_MARK {
            return None;
        }
        let plain = |word: usize| word & !TAG_MASK as usize;
        let holds_it = |slot: Slot| words(slot).any(|word| plain(memory::peek(word)).abs_diff(plain(value)) <= reach);
        let freed = super::shared::all_slots().filter(|slot| !slot.is_live() && !slot.is_unused()).map(Self);
        freed.into_iter().find(|tagged| tagged.untagged(value).is_some() && holds_it(tagged.0))
    }

    pub fn slot(self) -> Slot {
        self.0
    }

    /// The pointer that a value stands for, if it has this block's tag.
    pub fn untagged(self, value: usize) -> Option<usize> {
        (value as u64 & TAG_MASK == tag_of(self.0)).then_some(value & !TAG_MASK as usize)
    }

    /// Takes the tags off, and still watches for writes.
    pub fn remove_tags(self) {
        let slot = self.0;
        // SAFETY: the words and the checksum lie in the slot, whose block is freed.
        unsafe {
            for word in words(slot) {
                if let Some(pointer) = self.untagged(slot.load(word) as usize) {
                    slot.store(word, pointer as u64);
                }
            }
            slot.store(checksum_place(slot), current_checksum(slot));
        }
    }
}
