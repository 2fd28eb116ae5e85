//! A budget that refills as the program works.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub struct Allowance {
    /// How much the budget holds when it is full, as at the start.
    pub savings: u64,
    /// It gains one in so many ticks.
    pub interval: u64,
}

/// The time at which it will be full again.
#[derive(Default)]
pub struct Budget(AtomicU64);

impl Budget {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// From zero for a full budget to `scale` for an empty one.
    pub fn emptiness(&self, Allowance { savings, interval }: Allowance, now: u64, scale: u64) -> u64 {
        (self.0.load(Relaxed).saturating_sub(now) * (scale + 1) / (savings * interval)).min(scale)
    }

    /// False if it is empty.
    pub fn spend(&self, Allowance { savings, interval }: Allowance, now: u64) -> bool {
        let later = |full_at: u64| Some(full_at.max(now) + interval).filter(|&later| later <= now + savings * interval);
        self.0.fetch_update(Relaxed, Relaxed, later).is_ok()
    }
}
