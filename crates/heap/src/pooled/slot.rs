//! One slot and its record.

use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release, SeqCst},
    compiler_fence,
};

use super::REDZONE;
use crate::block::STACK_BITS;
use crate::classes::{CLASSES, RANGE_BITS, TABLE_SIZE};
use crate::layout::POOLED;
use crate::{Birth, Block, Family, MAX_STACK, Region, StackId};

const CACHE_LINE: usize = 64;
/// Huge pages would make the untouched parts of larger slots resident.
const MAX_DENSE_SLOT: usize = 4096;

struct Record {
    /// The family above the allocation's stack; zero if the slot was never used.
    birth: AtomicU32,
    /// The free's stack; zero while the block is live.
    death: AtomicU32,
    epoch: AtomicU32,
    size: AtomicU32,
}

/// How many slots share a word of the bitmap.
pub(super) const GROUP: u32 = 64;

pub(super) struct Group {
    pub free: AtomicU64,
    /// The next group on the stack of those with free slots.
    pub below: AtomicU32,
}

/// Each group is stored before its slots' records, in the room of one.
const GROUP_BYTES: usize = size_of::<Group>() + GROUP as usize * size_of::<Record>();

/// The group must hold a slot that is mapped.
pub(super) fn group(class: usize, number: u32) -> &'static Group {
    // SAFETY: it is mapped for good with its first record, and holds only atomics, for which zero is valid.
    unsafe { &*((CLASSES[class].records + number as usize * GROUP_BYTES) as *const Group) }
}

pub(super) fn prefetch_group(class: usize, number: u32) {
    let first = Slot::new(class, number * GROUP);
    for line in 0..4 {
        prefetch(first.start() + line * first.size());
        prefetch(first.record_address() - size_of::<Group>() + line * CACHE_LINE);
    }
}

#[inline(always)]
fn prefetch(address: usize) {
    use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}

static SLOT_REGIONS: [Region; TABLE_SIZE] = [const { Region::new() }; _];
static RECORD_REGIONS: [Region; TABLE_SIZE] = [const { Region::new() }; _];
/// For each class, how many slots are mapped together with their records.
#[unsafe(link_section = ".data.hot")]
static MAPPED: [AtomicU32; TABLE_SIZE] = [const { AtomicU32::new(0) }; _];

/// Maps the first `count` slots of a class.
pub(super) fn map(class: usize, count: usize) -> bool {
    if count <= MAPPED[class].load(Acquire) as usize {
        return true;
    }
    let size = CLASSES[class].slot as usize;
    let (slots, records) = (&SLOT_REGIONS[class], &RECORD_REGIONS[class]);
    // A region grows by up to a sixteenth at a time, and must not reach the next.
    let mapped = count * size.max(48) <= (7 << RANGE_BITS) / 8
        && slots.ensure(CLASSES[class].slots, count * size, size <= MAX_DENSE_SLOT)
        && records.ensure(CLASSES[class].records, count.div_ceil(GROUP as usize) * GROUP_BYTES, true);
    if mapped {
        MAPPED[class]
            .fetch_max((slots.mapped() / size).min(records.mapped() / GROUP_BYTES * GROUP as usize) as u32, Release);
    }
    mapped
}

/// A slot that is mapped. Slot 0 of a class is never used: it holds the redzone before slot 1.
#[derive(Clone, Copy)]
pub struct Slot {
    class: usize,
    index: u32,
    size: usize,
    start: usize,
}

impl Slot {
    /// The index must be below a count that [`map`] accepted.
    #[inline(always)]
    pub(super) fn new(class: usize, index: u32) -> Self {
        let class = class % TABLE_SIZE;
        let size = CLASSES[class].slot as usize;
        Self { class, index, size, start: CLASSES[class].slots + index as usize * size }
    }

    #[inline(always)]
    pub fn at(address: usize) -> Option<Self> {
        let class = address.wrapping_sub(POOLED.start) >> RANGE_BITS;
        let index = CLASSES.get(class)?.index_at(address);
        (index < MAPPED[class].load(Acquire) as usize).then(|| Self::new(class, index as u32))
    }

    #[inline(always)]
    fn record_address(self) -> usize {
        let place = (self.index + self.index / GROUP + 1) as usize;
        CLASSES[self.class()].records + place * size_of::<Record>()
    }

    #[inline(always)]
    fn record(self) -> &'static Record {
        // SAFETY: a slot's record is mapped for good, and holds only atomics, for which zero is valid.
        unsafe { &*(self.record_address() as *const Record) }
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
        prefetch(self.record_address());
    }

    /// For slots that are taken in the order of their addresses.
    #[inline(always)]
    pub(super) fn prefetch_followers(self) {
        prefetch(self.start() + 4 * self.size());
        prefetch(self.record_address() + 2 * CACHE_LINE);
    }

    pub(super) fn next(self) -> Option<Self> {
        Self::at(self.end())
    }

    pub(super) fn previous(self) -> Self {
        Self::new(self.class, self.index.saturating_sub(1))
    }

    #[inline(always)]
    pub(super) fn is_unused(self) -> bool {
        self.record().birth.load(Relaxed) == 0
    }

    #[inline(always)]
    pub fn is_live(self) -> bool {
        !self.is_unused() && self.record().death.load(Acquire) == 0
    }

    #[inline(always)]
    pub fn family(self) -> Family {
        (self.record().birth.load(Relaxed) >> STACK_BITS) as Family
    }

    #[inline(always)]
    pub fn block_size(self) -> usize {
        self.record().size.load(Relaxed) as usize
    }

    pub fn block(self) -> Option<Block> {
        let record = self.record();
        let (birth, death) = (record.birth.load(Relaxed), record.death.load(Acquire));
        (birth != 0).then(|| Block {
            start: self.start(),
            size: self.block_size(),
            family: self.family(),
            alloc_stack: birth % MAX_STACK,
            free_stack: (death != 0).then_some(death),
            epoch: record.epoch.load(Relaxed),
            guarded: false,
        })
    }

    /// Makes the slot look unused while its bytes change, and returns what [`Slot::set_freed`] needs. Another thread
    /// may fork at any moment, and the child must not find a block with half its marks.
    #[inline(always)]
    pub(super) fn hide(self) -> u32 {
        let birth = self.record().birth.load(Relaxed);
        self.record().birth.store(0, Relaxed);
        compiler_fence(SeqCst);
        birth
    }

    #[inline(always)]
    pub(super) fn set_live(self, size: usize, birth: Birth) {
        let record = self.record();
        record.size.store(size as u32, Relaxed);
        record.epoch.store(birth.epoch, Relaxed);
        record.death.store(0, Relaxed);
        record.birth.store(birth.packed(), Release);
    }

    pub(crate) fn set_epoch(self, epoch: u32) {
        self.record().epoch.store(epoch, Relaxed);
    }

    #[inline(always)]
    pub(super) fn set_freed(self, birth: u32, stack: StackId) {
        self.record().death.store(stack, Relaxed);
        self.record().birth.store(birth, Release);
    }
}
