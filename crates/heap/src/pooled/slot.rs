//! One slot, and where its record lies.

use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release, SeqCst},
    compiler_fence,
};

use seamsan_platform::arch::{CACHE_LINE, prefetch};

use super::record::Record;
use super::{REDZONE, shadow};
use crate::classes::{CLASSES, MAX_POISONED, RANGE_BITS, SMALL_COUNT, SizeClass, TABLE_SIZE};
use crate::layout::{MIN_PAGE, POOLED};
use crate::{Block, Density, Family, MAX_EPOCH, Marks, Region, touched};

/// Huge pages would make the untouched parts of larger slots resident. The canaries touch half of a slot of this size.
const MAX_DENSE_SLOT: usize = 4 * MIN_PAGE;

/// How many slots share a word of the bitmap.
pub(super) const GROUP: u32 = 64;

pub(super) struct Group {
    pub free: AtomicU64,
    /// The next group on the stack of those with free slots.
    pub below: AtomicU32,
    touched_link: AtomicU32,
}

/// The group must hold a slot that is mapped.
pub(super) fn group(class: usize, number: u32) -> &'static Group {
    // SAFETY: it is mapped for good with its first slot, and holds only atomics, for which zero is valid.
    unsafe { &*(CLASSES[class].groups as *const Group).add(number as usize) }
}

static TOUCHED: [touched::List; TABLE_SIZE] = [const { touched::List::new() }; _];

#[inline(always)]
pub fn touch(address: usize) {
    if let Some(slot) = Slot::at(address) {
        TOUCHED[slot.class()].add(slot.index / GROUP, &group(slot.class(), slot.index / GROUP).touched_link);
    }
}

pub fn drain_touched(visit: &mut impl FnMut(Block)) {
    for (class, list) in TOUCHED.iter().enumerate().take(crate::classes::COUNT) {
        for number in list.drain(|number| &group(class, number).touched_link) {
            let indexes = number * GROUP..((number + 1) * GROUP).min(MAPPED[class].load(Acquire));
            indexes.filter_map(|index| Slot::new(class, index).block()).for_each(&mut *visit);
        }
    }
}

pub(super) fn prefetch_group(class: usize, number: u32) {
    let first = Slot::new(class, number * GROUP);
    prefetch(core::ptr::from_ref(group(class, number)) as usize);
    for line in 0..4 {
        prefetch(first.start() + line * first.size());
        prefetch(first.record + line * CACHE_LINE);
    }
}

/// For each class: its slots, records and groups.
static REGIONS: [[Region; 3]; TABLE_SIZE] = [const { [const { Region::new() }; _] }; _];
/// For each class, how many slots are mapped together with their records and groups.
static MAPPED: [AtomicU32; TABLE_SIZE] = [const { AtomicU32::new(0) }; _];

/// Maps the first `count` slots of a class.
pub(super) fn map(number: usize, count: usize) -> bool {
    if count <= MAPPED[number].load(Acquire) as usize {
        return true;
    }
    let (class, [slots, records, groups]) = (&CLASSES[number], &REGIONS[number]);
    let (size, record_size) = (class.slot as usize, record_size(number < SMALL_COUNT));
    // A region grows by up to a sixteenth at a time, and must not reach the next.
    let mapped = count * size.max(48) <= (7 << RANGE_BITS) / 8
        && slots.ensure(
            class.slots,
            count * size,
            if size <= MAX_DENSE_SLOT { Density::Dense } else { Density::Sparse },
        )
        && records.ensure(class.records, count * record_size, Density::Dense)
        && groups.ensure(class.groups, count.div_ceil(GROUP as usize) * size_of::<Group>(), Density::Sparse);
    if mapped {
        let grouped = groups.mapped() / size_of::<Group>() * GROUP as usize;
        let count = (slots.mapped() / size).min(records.mapped() / record_size).min(grouped);
        MAPPED[number].fetch_max(count as u32, Release);
    }
    mapped
}

/// A size that does not fit in the [`Record`] has the word after it.
#[inline(always)]
fn record_size(is_small: bool) -> usize {
    if is_small { 8 } else { 16 }
}

/// Outside the pool it is beyond any real one.
#[inline(always)]
fn class_at(address: usize) -> usize {
    (address >> RANGE_BITS).wrapping_sub(POOLED.start >> RANGE_BITS)
}

/// A slot that is mapped. Slot 0 of a class is never used: it holds the redzone before slot 1.
#[derive(Clone, Copy)]
pub struct Slot {
    class: usize,
    index: u32,
    size: usize,
    start: usize,
    record: usize,
    is_small: bool,
}

impl Slot {
    /// The index must be below a count that [`map`] accepted.
    #[inline(always)]
    pub(super) fn new(class: usize, index: u32) -> Self {
        Self::of_kind(class, index, class < SMALL_COUNT)
    }

    /// For a class that is known to be small, which makes for shorter code.
    #[inline(always)]
    pub(super) fn small(class: usize, index: u32) -> Self {
        Self::of_kind(class, index, true)
    }

    #[inline(always)]
    fn of_kind(class: usize, index: u32, is_small: bool) -> Self {
        let SizeClass { slots, records, slot, .. } = CLASSES[class % TABLE_SIZE];
        let (size, place) = (slot as usize, index as usize);
        let (start, record) = (slots + place * size, records + place * record_size(is_small));
        Self { class, index, size, start, record, is_small }
    }

    /// Another slot of the same class.
    #[inline(always)]
    pub(super) fn sibling(self, index: u32) -> Self {
        Self::of_kind(self.class, index, self.is_small)
    }

    #[inline(always)]
    pub fn at(address: usize) -> Option<Self> {
        let class = class_at(address);
        let index = CLASSES.get(class)?.index_at(address);
        (index < MAPPED[class].load(Acquire) as usize).then(|| Self::new(class, index as u32))
    }

    #[inline(always)]
    pub(super) fn small_starting_at(address: usize) -> Option<Self> {
        let class = class_at(address);
        let index = CLASSES[..SMALL_COUNT].get(class)?.index_starting_at(address)?;
        (index < MAPPED[class].load(Acquire) as usize)
            .then(|| Self { start: address, ..Self::small(class, index as u32) })
    }

    #[inline(always)]
    fn word(self, offset: usize) -> &'static AtomicU64 {
        // SAFETY: a slot's record is mapped for good, and is used only through atomics.
        unsafe { AtomicU64::from_ptr((self.record + offset) as *mut u64) }
    }

    #[inline(always)]
    pub(super) fn record(self) -> Record {
        Record(self.word(0).load(Acquire))
    }

    #[inline(always)]
    pub(super) fn set_record(self, record: Record) {
        self.word(0).store(record.0, Release);
    }

    #[inline(always)]
    pub(super) fn class(self) -> usize {
        self.class % TABLE_SIZE
    }

    #[inline(always)]
    pub(super) fn index(self) -> u32 {
        self.index
    }

    #[inline(always)]
    pub(super) fn size(self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.start
    }

    #[inline(always)]
    pub(super) fn end(self) -> usize {
        self.start() + self.size()
    }

    #[inline(always)]
    pub fn prefetch(self) {
        prefetch(self.start() - REDZONE);
        prefetch(self.end() - REDZONE);
        prefetch(self.record);
    }

    /// For a slot that has left the processor's cache: all that its next allocation will check and mark.
    #[inline(always)]
    pub(super) fn prefetch_for_reuse(self) {
        self.prefetch();
        for offset in (CACHE_LINE..MAX_POISONED).step_by(CACHE_LINE) {
            prefetch(self.start() - REDZONE + offset.min(self.size()));
        }
        prefetch(shadow::of(self.start()));
    }

    /// For slots that are taken in the order of their addresses.
    #[inline(always)]
    pub(super) fn prefetch_followers(self) {
        prefetch(self.start() + 4 * self.size());
        prefetch(self.record + 2 * CACHE_LINE);
    }

    pub(super) fn next(self) -> Option<Self> {
        Self::at(self.end())
    }

    pub(super) fn previous(self) -> Self {
        self.sibling(self.index.saturating_sub(1))
    }

    #[inline(always)]
    pub(super) fn is_unused(self) -> bool {
        self.record().is_blank()
    }

    #[inline(always)]
    pub fn is_live(self) -> bool {
        self.record().is_live()
    }

    #[inline(always)]
    pub fn is_live_in(self, family: Family) -> bool {
        self.record().is_live_in(family)
    }

    #[inline(always)]
    pub(super) fn size_in(self, record: Record) -> usize {
        if self.is_small { record.small_size() } else { self.word(8).load(Relaxed) as usize }
    }

    #[inline(always)]
    pub fn block_size(self) -> usize {
        self.size_in(self.record())
    }

    /// Whether its block is live, and has a range that starts in the slot.
    #[inline(always)]
    pub(super) fn holds(self, address: usize, length: usize) -> bool {
        let record = self.record();
        record.is_live() && self.size_in(record).checked_sub(address - self.start).is_some_and(|room| length <= room)
    }

    #[inline]
    pub fn block(self) -> Option<Block> {
        let record = self.record();
        (record != Record::UNUSED).then(|| Block {
            start: self.start(),
            size: self.size_in(record),
            family: record.family(),
            alloc_stack: record.alloc_stack(),
            free_stack: record.free_stack(),
            epoch: record.epoch() % MAX_EPOCH,
            marks: Marks::of(record.epoch()),
            guarded: false,
        })
    }

    /// Makes the slot look unused while its bytes change. Another thread may fork at any moment, and the child must not
    /// find a block with half its marks.
    #[inline(always)]
    pub(super) fn hide(self) {
        self.set_record(Record::UNUSED);
        compiler_fence(SeqCst);
    }

    #[inline(always)]
    pub(super) fn set_live(self, size: usize, record: Record) {
        if self.is_small {
            self.set_record(record.with_small_size(size));
        } else {
            self.word(8).store(size as u64, Relaxed);
            self.set_record(record);
        }
    }

    pub(crate) fn set_epoch(self, epoch: u32) {
        self.set_record(self.record().with_epoch(epoch));
    }
}
