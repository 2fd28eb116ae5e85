//! The long quarantine, which all threads and sizes share.
//!
//! It is a ring of batches of cells that each stand for some bytes. A freed slot takes as many as it is long, and drives
//! out whatever they held. So it stays until the whole budget has been freed after it. A thread works on a batch of its
//! own and exchanges it when it is used up, so a free needs no atomic operation.

use core::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use super::{MAX_RESIDENT_SLOT, Slot};

/// Enough for 170,000 blocks of 160 bytes.
pub const BUDGET: usize = 32 << 20;
/// The ring then takes an eighth as much as what it holds.
const CELL_BYTES: usize = 64;
/// An idle thread holds back 16 KiB by it, as in each size of its short quarantine.
const BATCH_CELLS: usize = 256;

struct Shelved {
    is_being_exchanged: AtomicBool,
    cells: [AtomicUsize; BATCH_CELLS],
}

static RING: [Shelved; BUDGET / CELL_BYTES / BATCH_CELLS] =
    [const { Shelved { is_being_exchanged: AtomicBool::new(false), cells: [const { AtomicUsize::new(0) }; _] } }; _];
static TURN: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn cells_of(slot: Slot) -> usize {
    // A larger one has given its pages back.
    slot.size().min(MAX_RESIDENT_SLOT).div_ceil(CELL_BYTES)
}

/// One thread's. The used cells have the starts of slots that it has freed, and the others of those that have served
/// their time. A slot's further cells are zero.
pub struct Batch {
    used: usize,
    cells: [usize; BATCH_CELLS],
}

impl Batch {
    pub const EMPTY: Self = Self { used: 0, cells: [0; _] };

    /// Uses the next cell, and returns the slot that it held.
    #[inline(always)]
    pub fn replace_next(&mut self, start: usize) -> Option<Slot> {
        if self.used >= BATCH_CELLS {
            self.exchange();
        }
        let released = core::mem::replace(&mut self.cells[self.used], start);
        self.used += 1;
        if released == 0 { None } else { Slot::at(released) }
    }

    #[inline(never)]
    fn exchange(&mut self) {
        // Nobody waits: the thread that is at a batch may be stopped, or left behind by a fork.
        let oldest = loop {
            let next = &RING[TURN.fetch_add(1, Relaxed) % RING.len()];
            if !next.is_being_exchanged.swap(true, Acquire) {
                break next;
            }
        };
        for (own, shelved) in self.cells.iter_mut().zip(&oldest.cells) {
            shelved.store(core::mem::replace(own, shelved.load(Relaxed)), Relaxed);
        }
        oldest.is_being_exchanged.store(false, Release);
        self.used = 0;
    }
}
