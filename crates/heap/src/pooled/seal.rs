//! Watches a freed block whose contents must survive, because the program may go on after a use-after-free.
//!
//! A checksum shows writes. The block's pointers get a tag in their top bits, so following one faults; then the tags
//! are taken off, and the program goes on with what it would have read unchecked.

use core::arch::x86_64::{
    __m128i, _mm_add_epi64, _mm_and_si128, _mm_cmpeq_epi32, _mm_cmplt_epi32, _mm_cvtsi128_si64, _mm_loadu_si128,
    _mm_or_si128, _mm_set1_epi64x, _mm_setzero_si128, _mm_shuffle_epi32, _mm_slli_epi64, _mm_srli_epi64,
    _mm_storeu_si128, _mm_sub_epi64, _mm_xor_si128,
};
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
const HIGH_ADDRESS_BIT: i32 = 46;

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

/// Sums the watched words in pairs. The pairs of a small slot overlap, which spares a branch that is hard to predict.
#[inline(always)]
fn checksum(slot: Slot, mut read: impl FnMut(*mut __m128i) -> __m128i) -> u64 {
    let last = (slot.size() - 2 * REDZONE).min(MAX_POISONED) - 16;
    // SAFETY: every x86-64 processor has these instructions.
    unsafe {
        let mut sum = _mm_set1_epi64x(slot.start() as i64);
        // Swapping the halves each time makes the sum depend on where a word lies.
        let mut add = |offset: usize| {
            sum = _mm_add_epi64(_mm_shuffle_epi32::<0b0100_1110>(sum), read((slot.start() + offset) as *mut _))
        };
        [0, last.min(16), last.min(32), last.min(48)].into_iter().for_each(&mut add);
        (64..last + 1).step_by(16).for_each(add);
        (_mm_cvtsi128_si64(sum) as u64)
            .wrapping_add((_mm_cvtsi128_si64(_mm_shuffle_epi32::<0b1110>(sum)) as u64).rotate_left(29))
    }
}

#[inline(always)]
fn tag_of(slot: Slot) -> u64 {
    let hash = (slot.start() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS);
    TAG_MARK | hash << TAG_SHIFT
}

#[inline(always)]
pub(super) fn close(slot: Slot) {
    let [low, length] = [0, 1].map(|index| LOW_PROGRAM[index].load(Relaxed) as i64);
    // SAFETY: as in `checksum`. The pairs lie in a slot that nobody owns.
    let sum = unsafe {
        let (tag, zero) = (_mm_set1_epi64x(tag_of(slot) as i64), _mm_setzero_si128());
        // Halves are compared with a sign, so the low ones are shifted to start at the least value.
        let (start, end) = (_mm_set1_epi64x(low), _mm_set1_epi64x(length ^ 1 << 31));
        checksum(slot, |pair| {
            let words = _mm_loadu_si128(pair);
            let is_high = _mm_cmpeq_epi32(_mm_srli_epi64::<HIGH_ADDRESS_BIT>(words), _mm_set1_epi64x(1));
            let offsets = _mm_xor_si128(_mm_sub_epi64(words, start), _mm_set1_epi64x(1 << 31));
            let is_low =
                _mm_and_si128(_mm_cmplt_epi32(offsets, end), _mm_cmpeq_epi32(_mm_srli_epi64::<32>(offsets), zero));
            let tagged = _mm_or_si128(words, _mm_and_si128(_mm_slli_epi64::<32>(_mm_or_si128(is_high, is_low)), tag));
            _mm_storeu_si128(pair, tagged);
            tagged
        })
    };
    store(checksum_place(slot), sum);
}

#[inline(always)]
fn current_checksum(slot: Slot) -> u64 {
    // SAFETY: as in `close`.
    checksum(slot, |pair| unsafe { _mm_loadu_si128(pair) })
}

#[inline(always)]
pub(super) fn is_intact(slot: Slot) -> bool {
    load(checksum_place(slot)) == current_checksum(slot)
}

/// The same for a slot whose pages the program may have protected.
pub(super) fn seems_intact(slot: Slot) -> bool {
    // SAFETY: any two words make a vector.
    let read = |pair: *mut __m128i| unsafe {
        core::mem::transmute::<[usize; 2], __m128i>([0, 8].map(|offset| memory::peek(pair as usize + offset)))
    };
    memory::peek(checksum_place(slot)) as u64 == checksum(slot, read)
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
        for word in words(self.0) {
            self.untagged(load(word) as usize).inspect(|&pointer| store(word, pointer as u64));
        }
        store(checksum_place(self.0), current_checksum(self.0));
    }
}
