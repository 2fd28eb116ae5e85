//! The bytes that the pool writes into slots in order to find them changed: canaries and poison.

use core::ops::Range;

use seamsan_platform::arch::{POISON_BITS, Pair};
use seamsan_platform::memory;

use super::{REDZONE, Slot, keeps_contents, tagging};
use crate::block::{CANARY, CANARY_WORD};
use crate::classes::{CLASSES, MAX_POISONED};
use crate::layout::POOLED;
use crate::{Block, Damage};

impl Slot {
    /// # Safety
    /// The word must lie in the slot or in the redzone before it, which are mapped.
    #[inline(always)]
    pub(super) unsafe fn load(self, address: usize) -> u64 {
        debug_assert!((self.start() - REDZONE..=self.end() - 8).contains(&address));
        // SAFETY: as the caller promised.
        unsafe { (address as *const u64).read_unaligned() }
    }

    /// # Safety
    /// As for [`Slot::load`], and the word must be no part of a live block.
    #[inline(always)]
    pub(super) unsafe fn store(self, address: usize, word: u64) {
        debug_assert!((self.start() - REDZONE..=self.end() - 8).contains(&address));
        // SAFETY: as the caller promised.
        unsafe { (address as *mut u64).write_unaligned(word) }
    }

    #[inline(always)]
    fn write_near_edge(self) {
        // SAFETY: this is the redzone before the slot.
        unsafe { self.store(self.start() - REDZONE, CANARY_WORD) }
    }

    #[inline(always)]
    fn write_far_edge(self) {
        // SAFETY: this is the slot's redzone.
        unsafe { self.store(self.end() - REDZONE, CANARY_WORD) }
    }

    /// Writes the canary at an offset behind the block, or as far on as the slot has room.
    #[inline(always)]
    fn write_canary(self, offset: usize) {
        // SAFETY: the word lies in the slot. No block reaches into its redzone.
        unsafe { self.store(self.start() + offset.min(self.size() - REDZONE), CANARY_WORD) }
    }

    /// The word at an offset, or the last one.
    #[inline(always)]
    fn word_at(self, offset: usize) -> u64 {
        // SAFETY: the word lies in the slot.
        unsafe { self.load(self.start() + offset.min(self.size() - REDZONE)) }
    }
}

/// For a slot's first block. The redzone before it may hold a neighbour's overflow, which must stay.
#[inline(always)]
pub(super) fn write_new_edges(slot: Slot) {
    if slot.previous().is_unused() {
        slot.write_near_edge();
    }
    slot.write_far_edge();
}

/// Whether a new block can be put in a free slot without erasing an underflow of the next one.
#[inline(always)]
pub(super) fn is_far_edge_clear(slot: Slot, is_unused: bool) -> bool {
    is_unused && !slot.sibling(slot.index() + 1).is_live() || slot.word_at(usize::MAX) == CANARY_WORD
}

#[cold]
pub(super) fn repair_far_edge(slot: Slot) -> Option<Damage> {
    let damage = damage_between(slot, slot.next());
    slot.write_far_edge();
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
    // SAFETY: a slot has room for a redzone behind its block.
    unsafe { slot.store(slot.start() + size, CANARY_WORD) };
    // The smallest slot has room for a third word, in which a check's last byte may fall.
    for further in [8, 16] {
        slot.write_canary(size + further);
    }
}

/// A slot that was chosen for its alignment may be much longer than its block.
pub(super) fn write_long_tail(slot: Slot, size: usize) {
    (size..slot.size().min(MAX_POISONED) - 8).step_by(8).for_each(|offset| slot.write_canary(offset));
}

#[inline(always)]
pub(super) fn are_redzones_intact(slot: Slot, size: usize) -> bool {
    // SAFETY: these are the redzone before the slot, and the one for which it has room behind its block.
    let [before, after] = unsafe { [slot.load(slot.start() - REDZONE), slot.load(slot.start() + size)] };
    (before ^ CANARY_WORD) | (after ^ CANARY_WORD) | (slot.word_at(size + 8) ^ CANARY_WORD) == 0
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
        slot.write_near_edge();
        slot.write_far_edge();
        write_tail(slot, slot.block_size());
    }
    Some(damage)
}

fn poisoned_words(slot: Slot) -> impl Iterator<Item = usize> {
    (slot.start()..slot.start() + (slot.size() - REDZONE).min(MAX_POISONED)).step_by(8)
}

#[inline(always)]
fn for_poisoned_pairs(slot: Slot, visit: impl FnMut(usize)) {
    CLASSES[slot.class()].poisoned.for_each(slot.start(), visit);
}

#[inline(always)]
fn poison_of(slot: Slot) -> u64 {
    (POISON_BITS | slot.start()) as u64
}

/// A block from before contents were kept may leave no room for a checksum.
#[inline(always)]
pub(super) fn poison(slot: Slot, size: usize, keeps: bool) {
    if keeps && tagging::has_room(slot, size) {
        tagging::apply(slot);
    } else {
        // SAFETY: the pairs lie in a slot that nobody owns.
        for_poisoned_pairs(slot, |pair| unsafe { Pair::twice(poison_of(slot)).store(pair) });
    }
}

/// Covers what the poison did, before the canaries are written.
#[inline(always)]
pub(super) fn write_junk(slot: Slot) {
    // SAFETY: the pairs lie in a slot that nobody owns yet.
    for_poisoned_pairs(slot, |pair| unsafe { Pair::twice(crate::junk::word_for(slot.start())).store(pair) });
}

/// Whether a freed slot has the one kind of mark, unchanged.
#[inline(always)]
pub(super) fn is_intact_as(slot: Slot, tagged: bool) -> bool {
    if tagged {
        return tagging::is_intact(slot);
    }
    let (poison, mut changes) = (Pair::twice(poison_of(slot)), Pair::twice(0));
    // SAFETY: the pairs lie in a slot, which is mapped.
    for_poisoned_pairs(slot, |pair| changes = changes.or(unsafe { Pair::load(pair) }.xor(poison)));
    changes.is_zero()
}

pub(super) fn is_poison_intact(slot: Slot) -> bool {
    keeps_contents() && is_intact_as(slot, true) || is_intact_as(slot, false)
}

pub(super) fn poison_damage(slot: Slot) -> Option<Damage> {
    if keeps_contents() && tagging::seems_intact(slot) {
        return None;
    }
    let change_at = |word| memory::peek(word) as u64 ^ poison_of(slot);
    let word = poisoned_words(slot).find(|&word| change_at(word) != 0)?;
    // A checksum does not say where the write fell.
    let was_tagged = keeps_contents() && poisoned_words(slot).all(|word| change_at(word) != 0);
    let address = if was_tagged { word } else { word + change_at(word).trailing_zeros() as usize / 8 };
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
