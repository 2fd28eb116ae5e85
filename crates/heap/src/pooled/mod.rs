//! The fast tier: slots of fixed sizes, with redzones, poison and a quarantine.
//!
//! Each class has a range of addresses of its own, so an address yields its slot by arithmetic. Records lie apart from
//! the slots, where no overflow reaches them. A block starts its slot; the slot's last eight bytes always hold the
//! canary, and are the redzone before the next block.

mod cache;
mod marking;
mod marks;
mod quarantine;
mod record;
pub mod shadow;
mod shared;
mod slot;
mod tagging;
mod trimming;

use core::hint::cold_path;
use core::num::NonZeroUsize;
use core::ops::Range;

use seamsan_platform::sys;

use crate::classes::{self, CLASSES, MIN_SLOT, REDZONE, class_of};
use crate::layout::{MIN_PAGE, page_ceil, page_floor};
use crate::{Allocation, Birth, Block, Damage, Family, StackId};
pub use cache::Cache;
use marking::{Marking, with_marking};
pub use marks::poisoned_block;
pub use quarantine::BUDGET as QUARANTINE_BUDGET;
use record::Record;
pub use slot::Slot;
pub(crate) use slot::{drain_touched, touch};
pub use tagging::Tagged;

/// Larger slots give their pages back when they are freed.
const MAX_RESIDENT_SLOT: usize = 256 << 10;

/// From now on freed blocks are [`Tagged`] and not poisoned. `low_program` is where the program lies if it is not
/// position-independent.
pub fn keep_freed_contents(low_program: Range<usize>) {
    tagging::set_low_program(low_program);
    marking::start_keeping();
}

#[inline(always)]
pub fn keeps_contents() -> bool {
    Marking::current().keeps
}

/// The bytes that a slot needs besides its block: the redzone, and room for the checksum.
#[inline(always)]
fn overhead(keeps: bool) -> usize {
    REDZONE + REDZONE * usize::from(keeps)
}

#[inline(always)]
fn class_for(size: usize, align: usize) -> Option<usize> {
    if size > classes::MAX_SLOT - 2 * REDZONE {
        return None;
    }
    let smallest = class_of((size + overhead(keeps_contents())).max(MIN_SLOT));
    if align <= 16 {
        return Some(smallest);
    }
    (smallest..classes::COUNT).find(|&class| (CLASSES[class].slot as usize).is_multiple_of(align))
}

/// What a free slot shows when it is taken.
#[derive(Debug)]
pub enum Trouble {
    /// A write after the free of its previous block, or before the start of the next.
    Damage(Damage),
    /// It is in use: two threads freed its previous block at the same moment.
    FreedTwice { address: usize },
}

/// Allocates `size` bytes. Without a cache it is slower.
pub fn allocate(
    mut cache: Option<&mut Cache>,
    size: usize,
    align: usize,
    birth: Birth,
    mut on_trouble: impl FnMut(Trouble),
) -> Option<Allocation> {
    let class = class_for(size, align)?;
    let slot = loop {
        match cache.as_mut().map_or_else(|| shared::take_one(class), |cache| cache.take(class))? {
            slot if slot.is_live() => on_trouble(Trouble::FreedTwice { address: slot.start() }),
            slot => break slot,
        }
    };
    let zeroed = slot.is_unused();
    if !zeroed
        && !marks::is_poison_intact(slot)
        && let Some(damage) = marks::poison_damage(slot)
    {
        on_trouble(Trouble::Damage(damage));
    }
    if !marks::is_far_edge_clear(slot, zeroed)
        && let Some(damage) = marks::repair_far_edge(slot)
    {
        on_trouble(Trouble::Damage(damage));
    }
    occupy_any(slot, zeroed, 0, size, Record::live(birth));
    if align > 16 {
        marks::write_long_tail(slot, size);
    }
    Some(Allocation { start: slot.start(), zeroed })
}

/// The usual case of [`allocate`], for a small block, which starts with [junk](crate::junk). In any other case it changes nothing.
#[inline(always)]
pub fn try_allocate(cache: &mut Cache, size: usize, birth: Birth) -> Option<NonZeroUsize> {
    let record = Record::live(birth);
    with_marking!(allocate_small(cache: &mut Cache, size: usize, record: Record) -> Option<NonZeroUsize>)
}

#[inline(always)]
fn allocate_small(cache: &mut Cache, size: usize, record: Record, marking: Marking) -> Option<NonZeroUsize> {
    let class = classes::small_class_of(size, overhead(marking.keeps))?;
    if let Some(index) = cache.oldest_released(class) {
        let slot = Slot::small(class, index);
        if !is_in_order(slot, false, marking) {
            return None;
        }
        cache.take_oldest(slot);
        return occupy_with_junk(slot, false, size, record, marking);
    }
    let slot = Slot::small(class, cache.first_of_run(class)?);
    let is_unused = slot.is_unused();
    if !is_in_order(slot, is_unused, marking) {
        return None;
    }
    cache.take_from_run(slot);
    occupy_with_junk(slot, is_unused, size, record, marking)
}

#[inline(always)]
fn is_in_order(slot: Slot, is_unused: bool, marking: Marking) -> bool {
    (is_unused || marks::is_intact_as(slot, marking.keeps)) && marks::is_far_edge_clear(slot, is_unused)
}

#[inline(always)]
fn occupy_with_junk(
    slot: Slot,
    is_unused: bool,
    size: usize,
    record: Record,
    marking: Marking,
) -> Option<NonZeroUsize> {
    if marking.has_shadow {
        shadow::mark_small(slot, size);
    }
    slot.hide();
    marks::write_junk(slot);
    occupy(slot, is_unused, size, record);
    // SAFETY: the heap does not start at zero.
    Some(unsafe { NonZeroUsize::new_unchecked(slot.start()) })
}

/// `before` is the size of the block that is resized, or zero.
fn occupy_any(slot: Slot, is_unused: bool, before: usize, size: usize, record: Record) {
    if shadow::is_on() {
        shadow::mark(slot, before, size.max(before), size);
    }
    slot.hide();
    occupy(slot, is_unused, size, record);
}

/// The slot must be hidden.
#[inline(always)]
fn occupy(slot: Slot, is_unused: bool, size: usize, record: Record) {
    if is_unused {
        marks::write_new_edges(slot);
    }
    marks::write_tail(slot, size);
    slot.set_live(size, record);
}

/// Checks the bytes on both sides of a live block.
pub fn check_redzones(slot: Slot) -> Option<Damage> {
    if marks::are_redzones_intact(slot, slot.block_size()) { None } else { marks::repair_redzones(slot) }
}

/// How long a freed slot stays out of use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quarantine {
    /// Until its thread has freed a few more of its size, so that it is still in the processor's cache.
    Short,
    /// Until [`QUARANTINE_BUDGET`] more bytes have been put there.
    Long,
}

/// Frees a live block.
pub fn free(cache: Option<&mut Cache>, slot: Slot, stack: StackId, quarantine: Quarantine) {
    if shadow::is_on() {
        shadow::mark(slot, 0, slot.block_size(), 0);
    }
    vacate(slot, slot.record().freed(stack), keeps_contents());
    if slot.size() > MAX_RESIDENT_SLOT {
        drop_inner_pages(slot);
    }
    match (cache, quarantine) {
        (None, _) => shared::give_one(slot),
        (Some(cache), Quarantine::Short) => cache.queue_with_room(slot),
        (Some(cache), Quarantine::Long) => cache.queue_for_long(slot),
    }
}

/// Whether a small block of this size starts at an address, or did.
#[inline(always)]
pub fn is_small_block(address: usize, size: usize) -> bool {
    Slot::small_starting_at(address).is_some_and(|slot| slot.block_size() == size)
}

/// The usual case of [`check_redzones`] and [`free`]: a small block of this family starts at the address, and is live
/// and in order. In any other case it changes nothing.
#[inline(always)]
pub fn try_free(cache: &mut Cache, address: usize, family: Family, stack: StackId, quarantine: Quarantine) -> bool {
    with_marking!(free_small(cache: &mut Cache, address: usize, family: Family, stack: StackId, quarantine: Quarantine) -> bool)
}

#[inline(always)]
fn free_small(
    cache: &mut Cache,
    address: usize,
    family: Family,
    stack: StackId,
    quarantine: Quarantine,
    marking: Marking,
) -> bool {
    let Some(slot) = Slot::small_starting_at(address) else { return false };
    let record = slot.record();
    if !(record.is_live_in(family) && marks::are_redzones_intact(slot, record.small_size()) && cache.has_room(slot)) {
        cold_path();
        return false;
    }
    if marking.has_shadow {
        shadow::mark_small(slot, 0);
    }
    vacate(slot, record.freed(stack), marking.keeps);
    match quarantine {
        Quarantine::Short => cache.queue(slot),
        Quarantine::Long => cache.queue_for_long(slot),
    }
    true
}

#[inline(always)]
fn vacate(slot: Slot, freed: Record, keeps: bool) {
    slot.hide();
    marks::poison(slot, slot.size_in(freed), keeps);
    slot.set_record(freed);
}

#[cold]
fn drop_inner_pages(slot: Slot) {
    let inner = page_ceil(slot.start() + MIN_PAGE)..page_floor(slot.end() - 2 * REDZONE);
    // SAFETY: the block is freed and on no list yet; the pages with its poison and canary are left out.
    let _ = unsafe { sys::advise(inner, libc::MADV_DONTNEED) };
}

/// The size to allocate for a block that keeps growing, before it is resized to its own. Room costs a large slot no
/// pages, and halves the bytes that are copied.
pub fn with_room_to_grow(size: usize) -> usize {
    if size > MAX_RESIDENT_SLOT { size.saturating_add(size / 2) } else { size }
}

/// Changes a live block's size where it is, if the new size belongs in the same slot, or is large and fills half of it.
pub fn resize(slot: Slot, size: usize, birth: Birth) -> bool {
    let may_have_room = size > MAX_RESIDENT_SLOT && size >= slot.size() / 2;
    let fits = class_for(size, 16).is_some_and(|class| class == slot.class() || class < slot.class() && may_have_room);
    if fits {
        occupy_any(slot, false, slot.block_size(), size, Record::live(birth));
    }
    fits
}

/// A quick test that is true for a range inside one live block.
#[inline(always)]
pub(crate) fn holds(address: usize, length: usize) -> bool {
    Slot::at(address).is_some_and(|slot| slot.holds(address, length))
}

/// How many of a live block's bytes lie at and behind an address in it.
#[inline(always)]
pub(crate) fn room_in_live_block(address: usize) -> Option<usize> {
    let slot = live_slot(address)?;
    slot.block_size().checked_sub(address - slot.start()).filter(|&room| room > 0)
}

/// The live block whose slot holds an address.
#[inline]
pub fn live_slot(address: usize) -> Option<Slot> {
    Slot::at(address).filter(|slot| slot.is_live())
}

#[inline]
pub(crate) fn prefetch_slot_at(address: usize) {
    if let Some(slot) = Slot::at(address) {
        slot.prefetch();
    }
}

pub(crate) fn find(address: usize) -> Option<Block> {
    let slot = Slot::at(address)?;
    match (slot.end() - address <= REDZONE).then(|| slot.next().filter(|next| next.is_live())).flatten() {
        Some(next) => [slot, next].into_iter().filter_map(Slot::block).min_by_key(|block| block.distance(address)),
        None => slot.block(),
    }
}

/// For an address in a slot that was never used: the block from which a pointer has most likely strayed.
pub(crate) fn nearest_block(address: usize) -> Option<Block> {
    let slot = Slot::at(address)?;
    let around =
        (1..=slot::GROUP as usize).map(|count| count * slot.size()).flat_map(|it| [address - it, address + it]);
    let blocks = around.filter_map(Slot::at).filter(|it| it.class() == slot.class()).filter_map(Slot::block);
    blocks.min_by_key(|block| (!block.is_live(), block.distance(address)))
}

pub(crate) fn for_each_block(visit: &mut impl FnMut(Block)) {
    shared::all_slots().filter_map(Slot::block).for_each(visit);
}

#[inline]
pub(crate) fn count_live(limit: usize, visit: &mut impl FnMut(&Block, u64)) -> usize {
    let mut records = 0;
    for class in 0..classes::COUNT {
        let count = shared::carved_slots(class).len();
        // Whole groups, since their records share cache lines. A power of two keeps to the same ones as the class grows.
        let stride = count.div_ceil(limit).next_power_of_two();
        for first in (1..=count as u32).step_by(stride * slot::GROUP as usize) {
            let slots = (first..(first + slot::GROUP).min(count as u32 + 1)).map(|index| Slot::new(class, index));
            slots.filter(|slot| slot.is_live()).filter_map(Slot::block).for_each(|block| visit(&block, stride as u64));
        }
        records += count / stride;
    }
    records
}

pub(crate) fn inspect(block: &Block) -> Option<Damage> {
    let slot = Slot::at(block.start).filter(|slot| !slot.is_unused())?;
    if block.is_live() { marks::redzone_damage(slot) } else { marks::poison_damage(slot) }
}

pub(crate) fn mend(block: &Block) {
    match Slot::at(block.start) {
        Some(slot) if slot.block() != Some(*block) || slot.is_unused() => {}
        Some(slot) if block.is_live() => _ = marks::repair_redzones(slot),
        Some(slot) => marks::poison(slot, block.size, keeps_contents()),
        None => {}
    }
}
