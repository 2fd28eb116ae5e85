//! One thread's share of the pool.
//!
//! The slots that it frees queue in a ring, which is the short quarantine. A thread that frees about as much as it allocates
//! gets the oldest of them back, which are still in the processor's cache. What it frees beyond that is shared.

use super::quarantine::{self, Batch};
use super::shared::{self, Run};
use super::slot::{GROUP, Slot};
use crate::classes::{CLASSES, RINGS_LENGTH, TABLE_SIZE};

/// Until a thread has carved this much of a class, it takes no slots from other threads.
const OWN_STOCK_BYTES: usize = 256 << 10;

/// Many threads need only a few blocks, so a thread starts each class with this many slots.
const FIRST_RUN: u32 = 4;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Supply {
    /// How many slots have left the ring and entered it. Both wrap around.
    left: u32,
    entered: u32,
    run: Run,
    carved_runs: u32,
    has_started: bool,
}

/// All zeros is an empty cache.
#[repr(C)]
pub struct Cache {
    supplies: [Supply; TABLE_SIZE],
    /// Zero until the thread first meets the shared slots.
    shard: usize,
    batch: Batch,
    rings: [u32; RINGS_LENGTH],
}

impl Default for Cache {
    fn default() -> Self {
        Self { supplies: [Supply::default(); _], shard: 0, batch: Batch::EMPTY, rings: [0; _] }
    }
}

impl Cache {
    #[inline(always)]
    fn ring_entry(&mut self, class: usize, count: u32) -> &mut u32 {
        let class = &CLASSES[class];
        // SAFETY: the table of classes asserts that each ring fits.
        unsafe { self.rings.get_unchecked_mut((class.ring_start + (count & class.ring_mask)) as usize) }
    }

    #[inline(always)]
    fn queued(&self, class: usize) -> u32 {
        self.supplies[class].entered.wrapping_sub(self.supplies[class].left)
    }

    /// The slot that has been in the ring for longest, if it has served its quarantine.
    #[inline(always)]
    pub(super) fn oldest_released(&mut self, class: usize) -> Option<u32> {
        if self.queued(class) <= CLASSES[class].quarantine {
            return None;
        }
        Some(*self.ring_entry(class, self.supplies[class].left))
    }

    #[inline(always)]
    pub(super) fn take_oldest(&mut self, oldest: Slot) {
        let left = self.supplies[oldest.class()].left.wrapping_add(1);
        self.supplies[oldest.class()].left = left;
        oldest.sibling(*self.ring_entry(oldest.class(), left.wrapping_add(1))).prefetch();
    }

    #[inline(always)]
    pub(super) fn first_of_run(&self, class: usize) -> Option<u32> {
        self.supplies[class].run.first()
    }

    #[inline(always)]
    pub(super) fn take_from_run(&mut self, first: Slot) {
        let run = &mut self.supplies[first.class()].run;
        *run = run.rest();
        first.prefetch_followers();
    }

    pub(super) fn take(&mut self, class: usize) -> Option<Slot> {
        if let Some(slot) = self.oldest_released(class).map(|index| Slot::new(class, index)) {
            self.take_oldest(slot);
            return Some(slot);
        }
        if self.first_of_run(class).is_none() {
            let mut run = self.new_run(class)?;
            if !core::mem::replace(&mut self.supplies[class].has_started, true) {
                let rest;
                (run, rest) = run.split(FIRST_RUN);
                shared::give_run(self.shard(), class, rest);
            }
            self.supplies[class].run = run;
        }
        self.first_of_run(class).map(|index| Slot::new(class, index)).inspect(|&slot| self.take_from_run(slot))
    }

    fn new_run(&mut self, class: usize) -> Option<Run> {
        let (shard, carved_runs) = (self.shard(), &mut self.supplies[class].carved_runs);
        let run_bytes = shared::run_length(class) as usize * CLASSES[class].slot as usize;
        let has_stock = (*carved_runs as usize + 1) * run_bytes > OWN_STOCK_BYTES;
        shared::unstack(shard, class).or_else(|| has_stock.then(|| shared::steal(class))?).or_else(|| {
            *carved_runs = carved_runs.saturating_add(1);
            shared::grow(shard, class).or_else(|| shared::steal(class))
        })
    }

    #[inline(always)]
    pub(super) fn has_room(&self, slot: Slot) -> bool {
        self.queued(slot.class()) <= CLASSES[slot.class()].ring_mask
    }

    /// There must be room.
    #[inline(always)]
    pub(super) fn queue(&mut self, slot: Slot) {
        let entered = self.supplies[slot.class()].entered;
        *self.ring_entry(slot.class(), entered) = slot.index();
        self.supplies[slot.class()].entered = entered.wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn queue_with_room(&mut self, slot: Slot) {
        if !self.has_room(slot) {
            self.make_room(slot.class());
        }
        self.queue(slot);
    }

    #[inline(never)]
    pub(super) fn queue_for_long(&mut self, slot: Slot) {
        let mut newcomer = slot.start();
        for _ in 0..quarantine::cells_of(slot) {
            if let Some(released) = self.batch.replace_next(core::mem::take(&mut newcomer)) {
                released.prefetch_for_reuse();
                self.queue_with_room(released);
            }
        }
    }

    /// Shares the slots that have served their quarantine, with one write for all neighbours.
    #[inline(never)]
    fn make_room(&mut self, class: usize) {
        let (shard, left) = (self.shard(), self.supplies[class].left);
        let count = self.queued(class).saturating_sub(CLASSES[class].quarantine);
        let (mut group, mut bits) = (0, 0);
        for offset in 0..count {
            let index = *self.ring_entry(class, left.wrapping_add(offset));
            if index / GROUP != group {
                shared::give(shard, class, group, core::mem::take(&mut bits));
                group = index / GROUP;
            }
            bits |= 1 << (index % GROUP);
        }
        shared::give(shard, class, group, bits);
        self.supplies[class].left = left.wrapping_add(count);
    }

    fn shard(&mut self) -> usize {
        if self.shard == 0 {
            self.shard = shared::next_shard() + 1;
        }
        self.shard - 1
    }
}
