//! Where free slots wait: in a thread's cache, or in batches that all threads share.

use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use super::slot::{self, Slot};
use crate::classes::{CLASSES, TABLE_SIZE};

/// A thread's slots. A freed slot passes through `filling` and `aging` before it is `ready`: that is the quarantine.
#[derive(Clone, Copy)]
struct Lists {
    ready: u32,
    aging: u32,
    filling: u32,
    filling_count: u32,
    fresh: u32,
    fresh_end: u32,
}

/// One thread's share of the pool. All zeros is an empty cache.
pub struct Cache([Lists; TABLE_SIZE]);

impl Default for Cache {
    fn default() -> Self {
        Self([Lists { ready: 0, aging: 0, filling: 0, filling_count: 0, fresh: 0, fresh_end: 0 }; _])
    }
}

#[repr(align(64))]
struct Shared {
    /// The first slot of the first batch, below a count of changes that keeps a stale value from comparing equal.
    batches: AtomicU64,
    /// The last slot that was handed out.
    carved: AtomicU32,
}

static SHARED: [Shared; TABLE_SIZE] = [const { Shared { batches: AtomicU64::new(0), carved: AtomicU32::new(0) } }; _];

#[inline(always)]
pub(super) fn take(cache: Option<&mut Cache>, class: usize) -> Option<Slot> {
    let Some(cache) = cache else { return take_shared(class) };
    let lists = &mut cache.0[class % TABLE_SIZE];
    if lists.ready == 0 {
        if lists.fresh == lists.fresh_end {
            refill(lists, class)?;
        }
        if lists.ready == 0 {
            lists.fresh += 1;
            return Some(Slot::new(class, lists.fresh));
        }
    }
    let slot = Slot::new(class, lists.ready);
    lists.ready = slot.link().load(Relaxed);
    Some(slot)
}

#[inline(always)]
pub(super) fn give(cache: Option<&mut Cache>, slot: Slot) {
    let Some(cache) = cache else {
        slot.link().store(0, Relaxed);
        return push_batch(slot);
    };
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
    if lists.ready == 0 {
        lists.ready = aged;
    } else if aged != 0 {
        push_batch(Slot::new(class, aged));
    }
}

#[cold]
fn refill(lists: &mut Lists, class: usize) -> Option<()> {
    if let Some(first) = pop_batch(class) {
        lists.ready = first.index();
    } else {
        lists.fresh = carve(class, CLASSES[class].batch)?;
        lists.fresh_end = lists.fresh + CLASSES[class].batch;
    }
    Some(())
}

#[cold]
fn take_shared(class: usize) -> Option<Slot> {
    let Some(first) = pop_batch(class) else { return Some(Slot::new(class, carve(class, 1)? + 1)) };
    match first.link().load(Relaxed) {
        0 => {}
        second => push_batch(Slot::new(class, second)),
    }
    Some(first)
}

/// Takes `count` slots that were never used, and returns the index before them.
fn carve(class: usize, count: u32) -> Option<u32> {
    let grow = |last: u32| slot::map(class, (last + count) as usize + 1).then_some(last + count);
    SHARED[class].carved.fetch_update(AcqRel, Acquire, grow).ok()
}

fn retagged(head: u64, index: u32) -> u64 {
    (head | u64::from(u32::MAX)).wrapping_add(1) | u64::from(index)
}

fn push_batch(first: Slot) {
    let _ = SHARED[first.class()].batches.fetch_update(AcqRel, Acquire, |head| {
        first.set_next_batch(head as u32);
        Some(retagged(head, first.index()))
    });
}

fn pop_batch(class: usize) -> Option<Slot> {
    let first = |head: u64| Slot::new(class, head as u32);
    let next = |head: u64| (head as u32 != 0).then(|| retagged(head, first(head).next_batch()));
    SHARED[class].batches.fetch_update(AcqRel, Acquire, next).ok().map(first)
}

pub(super) fn carved_slots(class: usize) -> impl Iterator<Item = Slot> {
    (1..=SHARED[class].carved.load(Acquire)).map(move |index| Slot::new(class, index))
}
