//! Where free slots wait: in a thread's cache, or in bitmaps that all threads share.
//!
//! A thread that frees about as much as it allocates gets its own slots back, which are still in the processor's cache.
//! What it frees beyond that goes to the bitmaps, from which slots come in the order of their addresses.

use core::sync::atomic::{
    AtomicU32, AtomicU64,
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
    filling_count: u32,
    run: Run,
}

/// One thread's share of the pool.
pub struct Cache([Lists; TABLE_SIZE]);

impl Default for Cache {
    fn default() -> Self {
        Self([Lists::default(); _])
    }
}

#[repr(align(64))]
struct Shared {
    /// A stack of the groups that have free slots: the top one's number plus one, below a count of changes that keeps
    /// a stale value from comparing equal.
    groups: AtomicU64,
    /// The last slot that was handed out.
    carved: AtomicU32,
}

static SHARED: [Shared; TABLE_SIZE] = [const { Shared { groups: AtomicU64::new(0), carved: AtomicU32::new(0) } }; _];

#[inline(always)]
pub(super) fn take(cache: Option<&mut Cache>, class: usize) -> Option<Slot> {
    let Some(cache) = cache else { return take_shared(class) };
    let lists = &mut cache.0[class % TABLE_SIZE];
    if lists.ready != 0 {
        let slot = Slot::new(class, lists.ready);
        lists.ready = slot.link().load(Relaxed);
        return Some(slot);
    }
    if lists.run.bits == 0 {
        lists.run = take_run(class, CLASSES[class % TABLE_SIZE].batch.min(GROUP))?;
    }
    Some(lists.run.take(class))
}

#[inline(always)]
pub(super) fn give(cache: Option<&mut Cache>, slot: Slot) {
    let Some(cache) = cache else { return share(slot.class(), slot.index() / GROUP, 1 << (slot.index() % GROUP)) };
    let lists = &mut cache.0[slot.class()];
    slot.link().store(lists.filling, Relaxed);
    lists.filling = slot.index();
    lists.filling_count += 1;
    if lists.filling_count >= CLASSES[slot.class()].batch {
        age(lists, slot.class());
    }
}

#[cold]
fn age(lists: &mut Lists, class: usize) {
    let aged = core::mem::replace(&mut lists.aging, core::mem::take(&mut lists.filling));
    lists.filling_count = 0;
    let mut index = core::mem::replace(&mut lists.ready, aged);
    while index != 0 {
        let (group, mut bits) = (index / GROUP, 0);
        while index != 0 && index / GROUP == group {
            bits |= 1 << (index % GROUP);
            index = Slot::new(class, index).link().load(Relaxed);
        }
        share(class, group, bits);
    }
}

#[cold]
fn take_shared(class: usize) -> Option<Slot> {
    let mut run = take_run(class, 1)?;
    let slot = run.take(class);
    if run.bits != 0 {
        share(class, run.first / GROUP, run.bits);
    }
    Some(slot)
}

/// All the free slots of some group, or else `count` slots that were never used.
#[inline(never)]
fn take_run(class: usize, count: u32) -> Option<Run> {
    let shared = &SHARED[class];
    let below = |top: u64| Some(retagged(top, slot::group(class, (top as u32).checked_sub(1)?).below.load(Relaxed)));
    if let Ok(top) = shared.groups.fetch_update(AcqRel, Acquire, below) {
        let group = top as u32 - 1;
        return Some(Run { bits: slot::group(class, group).free.swap(0, AcqRel), first: group * GROUP });
    }
    let grow = |last: u32| slot::map(class, (last + count) as usize + 1).then_some(last + count);
    let last = shared.carved.fetch_update(AcqRel, Acquire, grow).ok()?;
    Some(Run { bits: u64::MAX >> (GROUP - count), first: last + 1 })
}

fn retagged(top: u64, link: u32) -> u64 {
    (top | u64::from(u32::MAX)).wrapping_add(1) | u64::from(link)
}

/// Whoever sets a group's first bit stacks it, and only whoever unstacks it clears its bits; so it is stacked once.
fn share(class: usize, number: u32, bits: u64) {
    let group = slot::group(class, number);
    if group.free.fetch_add(bits, AcqRel) == 0 {
        let _ = SHARED[class].groups.fetch_update(AcqRel, Acquire, |top| {
            group.below.store(top as u32, Relaxed);
            Some(retagged(top, number + 1))
        });
    }
}

pub(super) fn carved_slots(class: usize) -> impl Iterator<Item = Slot> {
    (1..=SHARED[class].carved.load(Acquire)).map(move |index| Slot::new(class, index))
}
