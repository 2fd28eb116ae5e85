//! The free slots that all threads share, in bitmaps from which they come in the order of their addresses.
//!
//! Threads prefer the shard that they give to, or their records would come to share cache lines.

use core::sync::atomic::{
    AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use super::slot::{self, GROUP, Slot};
use super::{shadow, trimming};
use crate::classes::{self, CLASSES, TABLE_SIZE};

pub const SHARDS: usize = 8;
/// Stands for a shard that lists the first group of each stretch whose pages were released.
const RELEASED: usize = SHARDS;

/// For each class, a stack of the groups that have free slots: the top one's number plus one, below a count of changes
/// that keeps a stale value from comparing equal.
static STACKS: [[AtomicU64; TABLE_SIZE]; SHARDS + 1] = [const { [const { AtomicU64::new(0) }; _] }; _];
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

    pub fn group(self) -> u32 {
        self.base / GROUP
    }

    pub fn is_whole_group(self) -> bool {
        self.bits == u64::MAX
    }

    /// The first `count` slots, and the others.
    pub fn split(self, count: u32) -> (Self, Self) {
        let rest = (0..count).fold(self, |run, _| run.rest());
        (Self { bits: self.bits ^ rest.bits, ..self }, rest)
    }
}

pub fn next_shard() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Relaxed) % SHARDS
}

/// For a caller that has no cache.
pub fn take_one(class: usize) -> Option<Slot> {
    let run = steal(class).or_else(|| grow(0, class))?;
    give_run(0, class, run.rest());
    Some(Slot::new(class, run.first()?))
}

pub fn give_one(slot: Slot) {
    give(0, slot.class(), slot.index() / GROUP, 1 << (slot.index() % GROUP));
}

pub fn give_run(shard: usize, class: usize, run: Run) {
    give(shard, class, run.group(), run.bits << (run.base % GROUP));
}

fn pop(shard: usize, class: usize) -> Option<u32> {
    let below = |top: u64| Some(retagged(top, slot::group(class, (top as u32).checked_sub(1)?).below.load(Relaxed)));
    Some(STACKS[shard][class].fetch_update(AcqRel, Acquire, below).ok()? as u32 - 1)
}

fn push(shard: usize, class: usize, number: u32) {
    let _ = STACKS[shard][class].fetch_update(AcqRel, Acquire, |top| {
        slot::group(class, number).below.store(top as u32, Relaxed);
        Some(retagged(top, number + 1))
    });
}

pub fn stack_released(class: usize, first_group: u32) {
    push(RELEASED, class, first_group);
}

pub fn unstack_released(class: usize) -> Option<u32> {
    pop(RELEASED, class)
}

/// All the free slots of some group.
pub fn unstack(shard: usize, class: usize) -> Option<Run> {
    let number = pop(shard, class)?;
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

/// Slots that hold no pages yet.
pub fn grow(shard: usize, class: usize) -> Option<Run> {
    trimming::reclaim(shard, class).and_then(|()| unstack(shard, class)).or_else(|| carve(class))
}

/// Slots that were never used. One more is mapped, so that each has a neighbour.
fn carve(class: usize) -> Option<Run> {
    let count = run_length(class);
    let first = |last: u32| (last + 1).next_multiple_of(count);
    let grow = |last: u32| slot::map(class, (first(last) + count + 1) as usize).then_some(first(last) + count - 1);
    let last = CARVED[class].fetch_update(AcqRel, Acquire, grow).ok()?;
    if shadow::is_on() {
        (first(last)..=first(last) + count).for_each(|index| shadow::mark(Slot::new(class, index), 0, 0, 0));
    }
    trimming::grown(class, count as usize * CLASSES[class].slot as usize);
    Some(Run { bits: u64::MAX >> (GROUP - count), base: first(last) })
}

fn retagged(top: u64, link: u32) -> u64 {
    (top | u64::from(u32::MAX)).wrapping_add(1) | u64::from(link)
}

/// Whoever sets a group's first bit stacks it, and only whoever unstacks it clears its bits; so it is stacked once.
pub fn give(shard: usize, class: usize, number: u32, bits: u64) {
    if bits != 0 && slot::group(class, number).free.fetch_or(bits, AcqRel) == 0 {
        push(shard, class, number);
    }
}

pub fn carved_slots(class: usize) -> impl ExactSizeIterator<Item = Slot> {
    (0..CARVED[class].load(Acquire)).map(move |index| Slot::new(class, index + 1))
}

pub fn all_slots() -> impl Iterator<Item = Slot> {
    (0..classes::COUNT).flat_map(carved_slots)
}
