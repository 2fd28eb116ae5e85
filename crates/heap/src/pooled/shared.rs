//! The free slots that all threads share, in bitmaps from which they come in the order of their addresses.
//!
//! Threads prefer the shard that they give to, or their records would come to share cache lines.

use core::sync::atomic::{
    AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use super::slot::{self, GROUP, Slot};
use crate::classes::{CLASSES, TABLE_SIZE};

const SHARDS: usize = 8;

/// For each class, a stack of the groups that have free slots: the top one's number plus one, below a count of changes
/// that keeps a stale value from comparing equal.
static STACKS: [[AtomicU64; TABLE_SIZE]; SHARDS] = [const { [const { AtomicU64::new(0) }; _] }; _];
/// For each class, the last slot that was handed out.
static CARVED: [AtomicU32; TABLE_SIZE] = [const { AtomicU32::new(0) }; _];

/// Up to 64 neighbouring slots: one for each bit, counted from `base`.
#[derive(Clone, Copy, Default)]
pub struct Run {
    bits: u64,
    base: u32,
}

impl Run {
    #[inline(always)]
    pub fn first(self) -> Option<u32> {
        (self.bits != 0).then(|| self.base + self.bits.trailing_zeros())
    }

    #[inline(always)]
    pub fn rest(self) -> Self {
        Self { bits: self.bits & self.bits.wrapping_sub(1), ..self }
    }
}

pub fn next_shard() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Relaxed) % SHARDS
}

/// For a caller that has no cache.
pub fn take_one(class: usize) -> Option<Slot> {
    let run = steal(class).or_else(|| carve(class))?;
    give(0, class, run.base / GROUP, run.rest().bits << (run.base % GROUP));
    Some(Slot::new(class, run.first()?))
}

pub fn give_one(slot: Slot) {
    give(0, slot.class(), slot.index() / GROUP, 1 << (slot.index() % GROUP));
}

/// All the free slots of some group.
pub fn unstack(shard: usize, class: usize) -> Option<Run> {
    let below = |top: u64| Some(retagged(top, slot::group(class, (top as u32).checked_sub(1)?).below.load(Relaxed)));
    let number = STACKS[shard][class].fetch_update(AcqRel, Acquire, below).ok()? as u32 - 1;
    let group = slot::group(class, number);
    if let Some(next) = group.below.load(Relaxed).checked_sub(1) {
        slot::prefetch_group(class, next);
    }
    Some(Run { bits: group.free.swap(0, AcqRel), base: number * GROUP })
}

pub fn steal(class: usize) -> Option<Run> {
    (0..SHARDS).find_map(|shard| unstack(shard, class))
}

/// A power of two, so that runs do not straddle groups.
pub fn run_length(class: usize) -> u32 {
    CLASSES[class].quarantine.next_power_of_two().min(GROUP)
}

/// Slots that were never used.
pub fn carve(class: usize) -> Option<Run> {
    let count = run_length(class);
    let first = |last: u32| (last + 1).next_multiple_of(count);
    let grow = |last: u32| slot::map(class, (first(last) + count) as usize).then_some(first(last) + count - 1);
    let last = CARVED[class].fetch_update(AcqRel, Acquire, grow).ok()?;
    Some(Run { bits: u64::MAX >> (GROUP - count), base: first(last) })
}

fn retagged(top: u64, link: u32) -> u64 {
    (top | u64::from(u32::MAX)).wrapping_add(1) | u64::from(link)
}

/// Whoever sets a group's first bit stacks it, and only whoever unstacks it clears its bits; so it is stacked once.
pub fn give(shard: usize, class: usize, number: u32, bits: u64) {
    if bits == 0 {
        return;
    }
    let group = slot::group(class, number);
    if group.free.fetch_add(bits, AcqRel) == 0 {
        let _ = STACKS[shard][class].fetch_update(AcqRel, Acquire, |top| {
            group.below.store(top as u32, Relaxed);
            Some(retagged(top, number + 1))
        });
    }
}

pub fn carved_slots(class: usize) -> impl Iterator<Item = Slot> {
    (1..=CARVED[class].load(Acquire)).map(move |index| Slot::new(class, index))
}
