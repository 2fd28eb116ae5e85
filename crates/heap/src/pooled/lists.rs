//! Where free slots wait: in a thread's cache, or in bitmaps that all threads share.
//!
//! A thread that frees about as much as it allocates gets its own slots back, which are still in the processor's cache.
//! What it frees beyond that goes to the bitmaps, from which slots come in the order of their addresses.
//! Threads prefer what they put there themselves, or their records would come to share cache lines.

use core::sync::atomic::{
    AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use super::slot::{self, GROUP, Slot};
use crate::classes::{CLASSES, TABLE_SIZE};

/// Up to 64 neighbouring slots: one for each bit, counted from `first`.
#[derive(Clone, Copy, Default)]
struct Run {
    bits: u64,
    first: u32,
}

impl Run {
    #[inline(always)]
    fn take(&mut self, class: usize) -> Slot {
        let index = self.first + self.bits.trailing_zeros();
        self.bits &= self.bits - 1;
        Slot::new(class, index)
    }
}

/// A thread's slots. A freed slot passes through `filling` and `aging` before it is `ready`: that is the quarantine.
#[derive(Clone, Copy, Default)]
struct Lists {
    ready: u32,
    aging: u32,
    filling: u32,
    filling_count: u16,
    /// How many runs the thread has carved. Until it has a stock of its own, it takes none from other threads.
    carved_runs: u16,
    run: Run,
}

/// One thread's share of the pool.
pub struct Cache {
    lists: [Lists; TABLE_SIZE],
    shard: usize,
}

impl Default for Cache {
    fn default() -> Self {
        static NEXT_SHARD: AtomicUsize = AtomicUsize::new(0);
        Self { lists: [Lists::default(); _], shard: NEXT_SHARD.fetch_add(1, Relaxed) % SHARDS }
    }
}

const SHARDS: usize = 8;
const OWN_STOCK_BYTES: usize = 256 << 10;

/// For each class, a stack of the groups that have free slots: the top one's number plus one, below a count of changes
/// that keeps a stale value from comparing equal.
static STACKS: [[AtomicU64; TABLE_SIZE]; SHARDS] = [const { [const { AtomicU64::new(0) }; _] }; _];
/// For each class, the last slot that was handed out.
static CARVED: [AtomicU32; TABLE_SIZE] = [const { AtomicU32::new(0) }; _];

#[inline(always)]
pub(super) fn take(cache: Option<&mut Cache>, class: usize) -> Option<Slot> {
    let Some(cache) = cache else { return take_shared(class) };
    let lists = &mut cache.lists[class % TABLE_SIZE];
    if lists.ready != 0 {
        let slot = Slot::new(class, lists.ready);
        lists.ready = slot.link().load(Relaxed);
        Slot::new(class, lists.ready).prefetch();
        return Some(slot);
    }
    if lists.run.bits == 0 {
        refill(lists, cache.shard, class)?;
    }
    Some(lists.run.take(class))
}

#[inline(always)]
pub(super) fn give(cache: Option<&mut Cache>, slot: Slot) {
    let Some(cache) = cache else { return share(0, slot.class(), slot.index() / GROUP, 1 << (slot.index() % GROUP)) };
    let lists = &mut cache.lists[slot.class()];
    slot.link().store(lists.filling, Relaxed);
    lists.filling = slot.index();
    lists.filling_count += 1;
    if u32::from(lists.filling_count) >= CLASSES[slot.class()].batch {
        age(lists, cache.shard, slot.class());
    }
}

#[cold]
fn age(lists: &mut Lists, shard: usize, class: usize) {
    let aged = core::mem::replace(&mut lists.aging, core::mem::take(&mut lists.filling));
    lists.filling_count = 0;
    let mut index = core::mem::replace(&mut lists.ready, aged);
    while index != 0 {
        let (group, mut bits) = (index / GROUP, 0);
        while index != 0 && index / GROUP == group {
            bits |= 1 << (index % GROUP);
            index = Slot::new(class, index).link().load(Relaxed);
        }
        share(shard, class, group, bits);
    }
}

#[cold]
fn take_shared(class: usize) -> Option<Slot> {
    let mut run = steal(class).or_else(|| carve(class))?;
    let slot = run.take(class);
    if run.bits != 0 {
        share(0, class, run.first / GROUP, run.bits << (run.first % GROUP));
    }
    Some(slot)
}

#[inline(never)]
fn refill(lists: &mut Lists, shard: usize, class: usize) -> Option<()> {
    let has_stock = (usize::from(lists.carved_runs) + 1) * run_length(class) as usize * CLASSES[class].slot as usize
        > OWN_STOCK_BYTES;
    lists.run = match unstack(shard, class).or_else(|| has_stock.then(|| steal(class))?) {
        Some(run) => run,
        None => {
            lists.carved_runs = lists.carved_runs.saturating_add(1);
            carve(class).or_else(|| steal(class))?
        }
    };
    Some(())
}

/// All the free slots of some group.
fn unstack(shard: usize, class: usize) -> Option<Run> {
    let below = |top: u64| Some(retagged(top, slot::group(class, (top as u32).checked_sub(1)?).below.load(Relaxed)));
    let group = STACKS[shard][class].fetch_update(AcqRel, Acquire, below).ok()? as u32 - 1;
    Some(Run { bits: slot::group(class, group).free.swap(0, AcqRel), first: group * GROUP })
}

fn steal(class: usize) -> Option<Run> {
    (0..SHARDS).find_map(|shard| unstack(shard, class))
}

/// A power of two, so that runs do not straddle groups.
fn run_length(class: usize) -> u32 {
    CLASSES[class].batch.next_power_of_two().min(GROUP)
}

/// Slots that were never used.
fn carve(class: usize) -> Option<Run> {
    let count = run_length(class);
    let first = |last: u32| (last + 1).next_multiple_of(count);
    let grow = |last: u32| slot::map(class, (first(last) + count) as usize).then_some(first(last) + count - 1);
    let last = CARVED[class].fetch_update(AcqRel, Acquire, grow).ok()?;
    Some(Run { bits: u64::MAX >> (GROUP - count), first: first(last) })
}

fn retagged(top: u64, link: u32) -> u64 {
    (top | u64::from(u32::MAX)).wrapping_add(1) | u64::from(link)
}

/// Whoever sets a group's first bit stacks it, and only whoever unstacks it clears its bits; so it is stacked once.
fn share(shard: usize, class: usize, number: u32, bits: u64) {
    let group = slot::group(class, number);
    if group.free.fetch_add(bits, AcqRel) == 0 {
        let _ = STACKS[shard][class].fetch_update(AcqRel, Acquire, |top| {
            group.below.store(top as u32, Relaxed);
            Some(retagged(top, number + 1))
        });
    }
}

pub(super) fn carved_slots(class: usize) -> impl Iterator<Item = Slot> {
    (1..=CARVED[class].load(Acquire)).map(move |index| Slot::new(class, index))
}
