//! Chooses which blocks get a guard page, a whole stack or a long rest. It goes by counts alone, so a run is repeatable.
//!
//! Time is counted in ticks, one for each allocation. A site's first blocks are guarded. After that each guard costs it
//! a price in ticks. So a site that allocates less often than that is always guarded, and a busier one in inverse
//! proportion to its rate. The price rises as its tier's budget empties.
//!
//! Nothing here allocates, takes a lock or has global state.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

mod budget;
mod history;
mod sampler;
#[cfg(test)]
mod tests;
mod tiers;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use budget::{Allowance, Budget};
pub use history::History;
use history::{ERA, LEAST_PRICE, MAX_DOUBLINGS, OLD_PRICE};
pub use sampler::Sampler;
pub use tiers::{Authors, Class, Role, Tier};

/// What a test counts for. It earns each of the main budgets 16 or 32 guards, which cost a fraction of the least test.
const TEST: u64 = 2 * ERA;
/// The price of a long rest, whose cost is a few misses of the processor's cache.
const REST_PRICE: u64 = 512;
/// The first block of a new line is free while fewer guarded blocks than this are live, which hold 32 MiB.
const MAX_LIVE_FOR_NEW_LINES: usize = 8192;

/// For a random sample of the blocks of busy sites, which finds a bug that many of them have.
const SAMPLES: Allowance = Allowance { savings: 256, interval: 8192 };
/// For the whole stacks of blocks that are not guarded, at 2 microseconds each.
const WHOLE_STACKS: Allowance = Allowance { savings: 8192, interval: 8192 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Guard,
    WholeStack,
    Site,
}

/// What the free of a pooled block gets.
#[derive(Default)]
pub struct FreeChoice {
    pub whole_stack: bool,
    pub long_quarantine: bool,
}

pub struct Policy {
    ticks: AtomicU64,
    /// For each tier: those for new, returning and old sites.
    guards: [[Budget; 3]; Tier::ALL.len()],
    samples: Budget,
    whole_stacks: Budget,
    on_new_era: fn(),
}

impl Policy {
    /// `on_new_era` is called when sites that were busy should be asked about again.
    pub const fn new(on_new_era: fn()) -> Self {
        let guards = [const { [const { Budget::new() }; _] }; _];
        Self { ticks: AtomicU64::new(0), guards, samples: Budget::new(), whole_stacks: Budget::new(), on_new_era }
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.ticks.load(Relaxed)
    }

    /// Returns the time.
    pub fn pass(&self, ticks: u64) -> u64 {
        let before = self.ticks.fetch_add(ticks, Relaxed);
        if before / ERA != (before + ticks) / ERA {
            (self.on_new_era)();
        }
        before + ticks
    }

    pub fn begin_test(&self) {
        self.pass(TEST);
    }

    /// Tells the clock of a block and of those that were skipped before it, and returns the time.
    pub fn advance(&self, sampler: &Sampler) -> u64 {
        self.pass(sampler.advance())
    }

    /// A site's class, if its blocks need no thought for now.
    #[inline(always)]
    pub fn class_if_busy(&self, site: History) -> Option<Class> {
        let tier = site.known_tier()?;
        let is_busy = match tier.recurs() {
            true => site.is_busy(self.now()),
            false => site.visits() >= tier.terms().ignored + tier.terms().first,
        };
        is_busy.then(|| tier.class())
    }

    /// For a block that was not skipped. `live` is how many small guarded blocks are live.
    pub fn choose(&self, site: History, tier: Tier, sampler: &Sampler, live: usize) -> Choice {
        let is_sample = !sampler.would_skip();
        let (now, terms, visit) = (self.advance(sampler), tier.terms(), site.visit(tier));
        let [new, returning, old] = &self.guards[tier.budget_number()];
        let has_room = live < terms.max_live;
        // As a budget runs low, a site's later blocks leave the rest to the first blocks of other sites.
        let affords = |budget: &Budget, allowance, place: u32, most: u32| {
            let bits = u64::from(most.ilog2());
            place < most >> budget.emptiness(allowance, now, 4 * bits).saturating_sub(3 * bits)
                && budget.spend(allowance, now)
        };
        let is_due = || match site.is_busy(now) {
            true => false,
            false if affords(returning, terms.returning_sites, visit, terms.returning) => site.pay(now, LEAST_PRICE),
            false => {
                site.pay(now, OLD_PRICE << old.emptiness(terms.old_sites, now, MAX_DOUBLINGS))
                    && old.spend(terms.old_sites, now)
            }
        };
        // Libraries leave half of the savings to own code.
        let may_sample = || tier <= Tier::OwnObject || self.samples.emptiness(SAMPLES, now, 1) == 0;
        let is_sampled = || match tier.recurs() {
            true => may_sample() && self.samples.spend(SAMPLES, now),
            false => old.spend(terms.old_sites, now),
        };
        let is_guarded = match visit.checked_sub(terms.ignored) {
            None => false,
            Some(0) if terms.starts_free && live < MAX_LIVE_FOR_NEW_LINES => true,
            Some(place) if place < terms.first => has_room && affords(new, terms.new_sites, place, terms.first),
            Some(_) if !has_room => {
                site.pause(now);
                false
            }
            Some(_) => tier.recurs() && is_due() || is_sample && is_sampled(),
        };
        let is_stack_sampled =
            || !matches!(tier, Tier::Library | Tier::Churn) && self.whole_stacks.spend(WHOLE_STACKS, now);
        match () {
            _ if is_guarded => Choice::Guard,
            _ if self.is_whole(tier, visit, now) || is_sample && is_stack_sampled() => Choice::WholeStack,
            _ => Choice::Site,
        }
    }

    /// For the free of a pooled block at a site that is not busy.
    pub fn choose_for_free(&self, site: History, tier: Tier) -> FreeChoice {
        if !tier.recurs() {
            site.retire(tier);
            return FreeChoice::default();
        }
        let now = self.now();
        let whole_stack = self.is_whole(tier, site.visit(tier), now);
        FreeChoice { whole_stack, long_quarantine: site.visits() < tier.terms().whole || site.pay(now, REST_PRICE) }
    }

    fn is_whole(&self, tier: Tier, visit: u32, now: u64) -> bool {
        let terms = tier.terms();
        let Some(place) = visit.checked_sub(terms.ignored).filter(|&place| place < terms.whole) else { return false };
        place == 0 && tier <= Tier::OwnObject || self.whole_stacks.spend(WHOLE_STACKS, now)
    }
}
