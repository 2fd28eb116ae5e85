//! The long quarantine, which all threads and sizes share.
//!
//! It is a ring of cells that each stand for some bytes. A freed slot takes as many as it is long, and drives out whatever
//! they held. So it stays until the whole budget has been freed after it.

use core::ops::Range;
use core::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Relaxed},
};

use super::{MAX_RESIDENT_SLOT, Slot};

/// Enough for 170,000 blocks of 160 bytes.
pub const BUDGET: usize = 32 << 20;
/// The ring then takes an eighth as much as what it holds.
const CELL_BYTES: usize = 64;
/// A thread takes so many cells at once, so that threads share neither the counter's cache line nor the cells'.
const CLAIM: usize = 256;

static CELLS: [AtomicUsize; BUDGET / CELL_BYTES] = [const { AtomicUsize::new(0) }; _];
static CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// The cells that a thread has taken and not used.
#[derive(Default)]
pub struct Claim(Range<usize>);

impl Claim {
    #[inline(always)]
    fn take(&mut self, count: usize) -> Range<usize> {
        if self.0.len() < count {
            let length = count.max(CLAIM);
            let start = CLAIMED.fetch_add(length, Relaxed);
            self.0 = start..start + length;
        }
        self.0.start += count;
        self.0.start - count..self.0.start
    }

    /// Takes in a freed slot, and returns those that have served their time.
    #[inline(always)]
    pub fn admit(&mut self, slot: Slot) -> impl Iterator<Item = Slot> + use<> {
        // A larger one has given its pages back.
        let cells = self.take(slot.size().min(MAX_RESIDENT_SLOT).div_ceil(CELL_BYTES));
        let mut newcomer = slot.start();
        cells.filter_map(move |number| {
            let (cell, start) = (&CELLS[number % CELLS.len()], core::mem::take(&mut newcomer));
            if start == 0 && cell.load(Relaxed) == 0 { None } else { Slot::at(cell.swap(start, AcqRel)) }
        })
    }
}
