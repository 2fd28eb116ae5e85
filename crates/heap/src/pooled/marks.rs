//! The bytes that the pool writes into slots in order to find them changed: canaries and poison.

use core::arch::x86_64::{
    __m128i, _mm_and_si128, _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8, _mm_set1_epi64x,
    _mm_storeu_si128,
};
use core::ops::Range;

use super::{REDZONE, Slot, keeps_contents, seal};
use crate::block::{CANARY, CANARY_WORD};
use crate::classes::{CLASSES, MAX_POISONED};
use crate::layout::POOLED;
use crate::{Block, Damage, memory};

/// With these bits a block's address lies in the kernel's half, so following it faults. As a float it is a NaN.
const POISON_BITS: usize = 0xFFFF_8000_0000_0000;

#[inline(always)]
pub(super) fn load(address: usize) -> u64 {
    // SAFETY: callers pass addresses in or just before a slot, which is mapped for good.
    unsafe { (address as *const u64).read_unaligned() }
}

#[inline(always)]
pub(super) fn store(address: usize, word: u64) {
    // SAFETY: as in `load`. Callers write only to redzones, and to slots that the program does not own.
    unsafe { (address as *mut u64).write_unaligned(word) }
}

/// For a slot's first block. The redzone before it may hold a neighbour's overflow, which must stay.
#[inline(always)]
pub(super) fn write_new_edges(slot: Slot) {
    if slot.previous().is_unused() {
        store(slot.start() - REDZONE, CANARY_WORD);
    }
    store(slot.end() - REDZONE, CANARY_WORD);
}

/// Whether a new block can be put in a free slot without erasing an underflow of the next one.
#[inline(always)]
pub(super) fn is_far_edge_clear(slot: Slot, is_unused: bool) -> bool {
    is_unused && !slot.sibling(slot.index() + 1).is_live() || load(slot.end() - REDZONE) == CANARY_WORD
}

#[cold]
pub(super) fn repair_far_edge(slot: Slot) -> Option<Damage> {
    let damage = damage_between(slot, slot.next());
    store(slot.end() - REDZONE, CANARY_WORD);
    damage
}

/// The two words that follow a block. They overlap if the slot has no room for both.
#[inline(always)]
fn tail_words(slot: Slot, size: usize) -> [usize; 2] {
    let end = slot.start() + size;
    [end, (end + 8).min(slot.end() - 8)]
}

#[inline(always)]
pub(super) fn write_tail(slot: Slot, size: usize) {
    for address in tail_words(slot, size) {
        store(address, CANARY_WORD);
    }
    // The smallest slot has room for a third, and `looks_live_up_to` counts on it.
    store((slot.start() + size + 16).min(slot.end() - 8), CANARY_WORD);
}

/// A slot that was chosen for its alignment may be much longer than its block.
pub(super) fn write_long_tail(slot: Slot, size: usize) {
    (slot.start() + size..slot.end().min(slot.start() + MAX_POISONED) - 8)
        .step_by(8)
        .for_each(|at| store(at, CANARY_WORD));
}

#[inline(always)]
pub(super) fn are_redzones_intact(slot: Slot, size: usize) -> bool {
    let [first, second] = tail_words(slot, size);
    (load(slot.start() - REDZONE) ^ CANARY_WORD) | (load(first) ^ CANARY_WORD) | (load(second) ^ CANARY_WORD) == 0
}

/// The bytes that are not the canary. The program may have protected the page; then there are none.
fn overwritten(range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
    range.filter(|&address| {
        let mut byte = [CANARY];
        memory::read(address, &mut byte) && byte != [CANARY]
    })
}

/// Damage between two slots belongs to the live block that it is nearer to.
fn damage_between(lower: Slot, upper: Option<Slot>) -> Option<Damage> {
    let live = |slot: Slot| slot.block().filter(Block::is_live);
    let overflow = live(lower).and_then(|block| {
        let address = overwritten(block.end()..tail_words(lower, block.size)[1] + 8).next()?;
        Some(Damage { block, address })
    });
    let underflow = upper.and_then(live).and_then(|block| {
        let address = overwritten(block.start - REDZONE..block.start).next_back()?;
        Some(Damage { block, address })
    });
    overflow.into_iter().chain(underflow).min_by_key(|damage| damage.block.distance(damage.address))
}

pub(super) fn redzone_damage(slot: Slot) -> Option<Damage> {
    let [first, second] = tail_words(slot, slot.block_size());
    if [slot.start() - REDZONE, first, second].iter().all(|&word| memory::peek(word) as u64 == CANARY_WORD) {
        return None;
    }
    damage_between(slot, slot.next()).or_else(|| damage_between(slot.previous(), Some(slot)))
}

/// Finds the damage and mends it, so that it is reported once.
#[cold]
pub(super) fn repair_redzones(slot: Slot) -> Option<Damage> {
    let damage = redzone_damage(slot)?;
    for slot in [Some(slot), Slot::at(damage.block.start)].into_iter().flatten().filter(|slot| slot.is_live()) {
        store(slot.start() - REDZONE, CANARY_WORD);
        store(slot.end() - REDZONE, CANARY_WORD);
        write_tail(slot, slot.block_size());
    }
    Some(damage)
}

/// A test that spares a look at the record, which is seldom in the processor's cache. In a small slot, the canary
/// covers what follows the block.
#[inline(always)]
pub(super) fn looks_live_up_to(slot: Slot, end: usize) -> bool {
    slot.size() <= MAX_POISONED
        && end.wrapping_sub(1) < slot.size() - REDZONE
        && !keeps_contents()
        && load(slot.start()) != poison_of(slot)
        && load(slot.start() + end - 1) as u8 != CANARY
}

fn poisoned_words(slot: Slot) -> impl Iterator<Item = usize> {
    (slot.start()..slot.start() + (slot.size() - REDZONE).min(MAX_POISONED)).step_by(8)
}

/// Covers the poisoned words in pairs. Pairs overlap so that small slots need no branch.
#[inline(always)]
fn for_poisoned_pairs(slot: Slot, mut visit: impl FnMut(*mut __m128i)) {
    let pairs = &CLASSES[slot.class()].pairs;
    let (second, next_to_last, last) = (pairs[0].into(), pairs[1].into(), pairs[2].into());
    let pair = |offset: usize| (slot.start() + offset) as *mut __m128i;
    visit(pair(0));
    visit(pair(second));
    visit(pair(next_to_last));
    visit(pair(last));
    let mut middle = 32;
    while middle < next_to_last {
        visit(pair(middle));
        visit(pair(middle + 16));
        middle += 32;
    }
}

#[inline(always)]
fn poison_of(slot: Slot) -> u64 {
    (POISON_BITS | slot.start()) as u64
}

/// A block from before contents were kept may leave no room for a seal.
#[inline(always)]
pub(super) fn poison(slot: Slot, size: usize, seals: bool) {
    if seals && seal::has_room(slot, size) {
        seal::close(slot);
    } else {
        // SAFETY: every x86-64 processor has these instructions, and the pairs lie in a slot that nobody owns.
        for_poisoned_pairs(slot, |pair| unsafe { _mm_storeu_si128(pair, _mm_set1_epi64x(poison_of(slot) as i64)) });
    }
}

/// Whether a freed slot has the one kind of mark, unchanged.
#[inline(always)]
pub(super) fn is_intact_as(slot: Slot, sealed: bool) -> bool {
    if sealed {
        return seal::is_intact(slot);
    }
    // SAFETY: as in `poison`.
    unsafe {
        let (poison, mut same) = (_mm_set1_epi64x(poison_of(slot) as i64), _mm_set1_epi8(-1));
        for_poisoned_pairs(slot, |pair| same = _mm_and_si128(same, _mm_cmpeq_epi8(_mm_loadu_si128(pair), poison)));
        _mm_movemask_epi8(same) == 0xFFFF
    }
}

pub(super) fn is_poison_intact(slot: Slot) -> bool {
    keeps_contents() && is_intact_as(slot, true) || is_intact_as(slot, false)
}

pub(super) fn poison_damage(slot: Slot) -> Option<Damage> {
    if keeps_contents() && seal::seems_intact(slot) {
        return None;
    }
    let change_at = |word| memory::peek(word) as u64 ^ poison_of(slot);
    let word = poisoned_words(slot).find(|&word| change_at(word) != 0)?;
    // A checksum does not say where the write fell.
    let was_sealed = keeps_contents() && poisoned_words(slot).all(|word| change_at(word) != 0);
    let address = if was_sealed { word } else { word + change_at(word).trailing_zeros() as usize / 8 };
    // An overflow of the block before runs on into this one, and is the bug to report.
    let previous = slot.previous();
    let overflow = (address == slot.start() && previous.is_live()).then(|| damage_between(previous, None)).flatten();
    overflow.or(Some(Damage { block: slot.block()?, address }))
}

/// The block that a value was read from, if the value is poison or was computed from it by adding an offset.
pub fn poisoned_block(value: usize) -> Option<Block> {
    let address = value ^ POISON_BITS;
    POOLED.contains(&address).then(|| Slot::at(address)?.block())?
}
