//! Measures a program's work. A tick is one allocation, by any thread.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_wire::counter;

use crate::stacks::{self, Class};
use crate::supervisor;

/// Sites that were busy are looked at afresh after this many ticks, a few milliseconds of an interpreter's work.
pub const ERA: u64 = 1 << 16;
/// What a test counts for. It earns each of the main purses 16 or 32 guards, which cost a fraction of the least test.
const TEST: u64 = 2 * ERA;
/// On average a thread tells the clock of its work, and samples a block, after this many.
const SAMPLE_INTERVAL: u64 = 256;

static TICKS: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn now() -> u64 {
    TICKS.load(Relaxed)
}

fn pass(ticks: u64) -> u64 {
    let before = TICKS.fetch_add(ticks, Relaxed);
    if before / ERA != (before + ticks) / ERA {
        stacks::forget_busy_sites();
    }
    before + ticks
}

pub fn begin_test() {
    pass(TEST);
}

/// One thread's share of the clock. All zeros is valid.
pub struct Sampler {
    /// How many more blocks of busy sites need no thought.
    countdown: Cell<u32>,
    /// What that was when the clock was last told.
    told_at: Cell<u32>,
    random: Cell<u64>,
    /// How many more calls of `__lsan_disable` there were than of `__lsan_enable`.
    ignoring: Cell<u32>,
    /// The blocks of each [`Class`] that the run's counters lack.
    blocks: [Cell<u64>; 4],
}

impl Sampler {
    pub fn start(&self, seed: u64) {
        self.random.set(stacks::depot::hash(seed) | 1);
        self.ignoring.set(0);
        self.rewind();
    }

    /// The intervals vary, or they would fall in step with the program's loops.
    fn rewind(&self) {
        let random = self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.random.set(random);
        self.countdown.set(if self.is_ignoring() { 0 } else { ((random >> 33) % (2 * SAMPLE_INTERVAL)) as u32 });
        self.told_at.set(self.countdown.get());
    }

    /// True for most blocks of a busy site: they need no further thought.
    #[inline(always)]
    pub fn would_skip(&self) -> bool {
        self.countdown.get() > 0
    }

    /// Only if it would.
    #[inline(always)]
    pub fn skip(&self) {
        self.countdown.set(self.countdown.get().wrapping_sub(1));
    }

    /// Tells the clock of a block and those that were skipped before it, and returns the time.
    pub(super) fn advance(&self) -> u64 {
        let skipped = self.told_at.replace(self.countdown.get()).saturating_sub(self.countdown.get());
        if !self.would_skip() {
            self.rewind();
        }
        pass(u64::from(skipped) + 1)
    }

    pub fn change_ignoring(&self, change: i32) {
        self.ignoring.set(self.ignoring.get().saturating_add_signed(change));
        self.rewind();
    }

    pub fn is_ignoring(&self) -> bool {
        self.ignoring.get() > 0
    }

    #[inline(always)]
    pub fn count(&self, class: Class) {
        self.blocks[class as usize].update(|count| count + 1);
    }

    /// Adds the thread's blocks to the run's counters.
    pub fn report_blocks(&self) {
        let [routine, other, own, buffers] = self.blocks.each_ref().map(Cell::take);
        let counts = [
            (counter::BLOCKS, routine + other + own + buffers),
            (counter::OWN_BLOCKS, own),
            (counter::BUFFERS, buffers),
        ];
        counts
            .into_iter()
            .filter(|&(_, count)| count > 0)
            .for_each(|(counter, count)| supervisor::count(counter, count));
    }

    /// The parent counts what was allocated before a fork.
    pub fn forget_blocks(&self) {
        self.blocks.iter().for_each(|count| count.set(0));
    }
}
