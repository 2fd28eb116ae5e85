//! One thread's share of the clock, and of the counts.

use core::cell::Cell;

use crate::tiers::Class;

/// On average a thread tells the clock of its work, and samples a block, after this many.
const SAMPLE_INTERVAL: u64 = 256;

/// All zeros is valid.
#[derive(Default)]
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
        self.random.set(seed);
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

    /// Counts a block that was not skipped, and returns the ticks since the last such.
    pub(crate) fn advance(&self) -> u64 {
        let skipped = self.told_at.replace(self.countdown.get()).saturating_sub(self.countdown.get());
        if !self.would_skip() {
            self.rewind();
        }
        u64::from(skipped) + 1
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

    /// The blocks of each [`Class`] since the last time.
    pub fn take_counts(&self) -> [u64; 4] {
        self.blocks.each_ref().map(Cell::take)
    }
}
