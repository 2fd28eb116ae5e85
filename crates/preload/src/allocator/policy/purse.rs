//! A budget that refills as the program works.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Purse {
    /// How much it holds when it is full, as at the start.
    savings: u64,
    /// It gains one in so many ticks.
    interval: u64,
    full_at: AtomicU64,
}

impl Purse {
    pub const fn new(savings: u64, interval: u64) -> Self {
        Self { savings, interval, full_at: AtomicU64::new(0) }
    }

    /// From zero for a full purse to `scale` for an empty one.
    pub fn emptiness(&self, now: u64, scale: u64) -> u64 {
        (self.full_at.load(Relaxed).saturating_sub(now) * (scale + 1) / (self.savings * self.interval)).min(scale)
    }

    /// False if it is empty.
    pub fn spend(&self, now: u64) -> bool {
        let later = |full_at: u64| Some(full_at.max(now) + self.interval);
        let limit = now + self.savings * self.interval;
        self.full_at.fetch_update(Relaxed, Relaxed, |full_at| later(full_at).filter(|&later| later <= limit)).is_ok()
    }
}
