//! What a site remembers: its tier, its visits, and how far it has paid ahead.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::tiers::{NEW_VISITS, Tier};

/// Sites that were busy are looked at afresh after this many ticks, a few milliseconds of an interpreter's work.
pub const ERA: u64 = 1 << 16;
/// What a guard costs in an interpreter's allocations. A loop that does a little besides allocating can pay it.
pub const LEAST_PRICE: u64 = 64;
/// How far ahead a site may spend. At the least price that is a burst of 256 blocks.
pub const CREDIT: u64 = 256 * LEAST_PRICE;
/// An empty budget has doubled the price so many times, to about a second of an interpreter's work.
pub const MAX_DOUBLINGS: u64 = 16;
/// A site that has overdrawn is busy, and is left alone for this long.
const BUSY_PAUSE: u64 = 2 * ERA;

/// Threads that race may lose an update, which only changes the sample.
#[derive(Clone, Copy)]
pub struct History<'a> {
    /// Its tier, if that is known, above how many visits it has had.
    visits: &'a AtomicU32,
    /// The time up to which it has paid, in units of [`LEAST_PRICE`]. It wraps around.
    paid_until: &'a AtomicU32,
}

const TIER_SHIFT: u32 = 16;
const MAX_VISITS: u32 = (1 << TIER_SHIFT) - 1;

impl<'a> History<'a> {
    pub fn new([visits, paid_until]: &'a [AtomicU32; 2]) -> Self {
        Self { visits, paid_until }
    }

    pub fn known_tier(self) -> Option<Tier> {
        Tier::from_repr((self.visits.load(Relaxed) >> TIER_SHIFT) as u8)
    }

    pub fn visits(self) -> u32 {
        self.visits.load(Relaxed) & MAX_VISITS
    }

    /// Returns how many came before.
    pub(crate) fn visit(self, tier: Tier) -> u32 {
        let before = self.visits();
        if before < MAX_VISITS {
            self.visits.store((tier as u32) << TIER_SHIFT | (before + 1), Relaxed);
        }
        before
    }

    /// How far the site has paid ahead.
    #[inline(always)]
    pub(crate) fn debt(self, now: u64) -> u64 {
        let ahead = u64::from(self.paid_until.load(Relaxed).wrapping_sub((now / LEAST_PRICE) as u32)) * LEAST_PRICE;
        if ahead <= CREDIT + BUSY_PAUSE + (LEAST_PRICE << MAX_DOUBLINGS) { ahead } else { 0 }
    }

    pub(crate) fn set_debt(self, now: u64, debt: u64) {
        self.paid_until.store(((now + debt) / LEAST_PRICE) as u32, Relaxed);
    }

    #[inline(always)]
    pub fn is_busy(self, now: u64) -> bool {
        self.debt(now) > CREDIT
    }

    /// False if the site has no credit left.
    pub(crate) fn pay(self, now: u64, price: u64) -> bool {
        let debt = self.debt(now);
        if debt <= CREDIT {
            self.set_debt(now, if debt + price > CREDIT { debt + price + BUSY_PAUSE } else { debt + price });
        }
        debt <= CREDIT
    }

    /// Leaves the site alone for a while.
    pub(crate) fn pause(self, now: u64) {
        self.set_debt(now, CREDIT + BUSY_PAUSE);
    }

    /// Whether the site is still at its first blocks.
    pub fn is_new(self) -> bool {
        self.visits() <= NEW_VISITS
    }
}
