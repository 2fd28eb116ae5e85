//! Chooses which blocks get a guard page, a whole stack or the long quarantine. It goes by counts alone, so a run is repeatable.
//!
//! Time is counted in ticks, one for each allocation. A guard is paid from a budget that refills, and costs its site a
//! price in ticks, of which the site may owe only so many. The price doubles as the budget runs low. So a site that
//! allocates seldom is nearly always guarded, and a busy one for a first burst and then in inverse proportion to its rate.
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
use history::{CREDIT, ERA, LEAST_PRICE, MAX_DOUBLINGS};
pub use sampler::Sampler;
use strum::EnumCount;
use tiers::NEW_VISITS;
pub use tiers::{Authors, Class, Role, Tier};

/// What a test counts for. It earns each of the main budgets 16 or 32 guards, which cost a fraction of the least test.
const TEST: u64 = 2 * ERA;
/// The price of the long quarantine, whose cost is a few misses of the processor's cache.
const QUARANTINE_PRICE: u64 = 512;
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
    /// For each tier and age of a site.
    guards: [[Budget; 3]; Tier::COUNT],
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
        site.known_tier().filter(|tier| !tier.recurs() || site.is_busy(self.now())).map(Tier::class)
    }

    /// For a block that was not skipped. `live` is how many small guarded blocks are live.
    pub fn choose(&self, site: History, tier: Tier, sampler: &Sampler, live: usize) -> Choice {
        let is_sample = !sampler.would_skip();
        let (now, visit) = (self.advance(sampler), site.visit(tier));
        let (age, allowance) = tier.age_at(visit);
        let budget = &self.guards[tier.budget_number()][age];
        // The price is at its least until three quarters of the budget are spent.
        let doublings = budget.emptiness(allowance, now, 4 * MAX_DOUBLINGS).saturating_sub(3 * MAX_DOUBLINGS);
        let is_guarded = if visit == 0 && tier.starts_free() && live < MAX_LIVE_FOR_NEW_LINES {
            true
        } else if live >= tier.terms().max_live {
            site.pause(now);
            false
        } else if tier.recurs() {
            // A new site carries no debt over, or a flood of others would keep it from ever getting older.
            let price = LEAST_PRICE << doublings;
            let can_pay = if visit < NEW_VISITS { u64::from(visit) * price <= CREDIT } else { site.pay(now, price) };
            can_pay && budget.spend(allowance, now) || is_sample && self.samples.spend(SAMPLES, now)
        } else {
            is_sample && budget.spend(allowance, now)
        };
        let is_stack_sampled =
            || !matches!(tier, Tier::Library | Tier::Churn) && self.whole_stacks.spend(WHOLE_STACKS, now);
        if is_guarded {
            Choice::Guard
        } else if self.is_whole(tier, visit, now) || is_sample && is_stack_sampled() {
            Choice::WholeStack
        } else {
            Choice::Site
        }
    }

    /// For the free of a pooled block at a site that is not busy.
    pub fn choose_for_free(&self, site: History, tier: Tier) -> FreeChoice {
        let (now, visit) = (self.now(), site.visit(tier));
        let long_quarantine = tier.recurs() && (visit < tier.terms().whole || site.pay(now, QUARANTINE_PRICE));
        FreeChoice { whole_stack: self.is_whole(tier, visit, now), long_quarantine }
    }

    fn is_whole(&self, tier: Tier, visit: u32, now: u64) -> bool {
        visit == 0 && tier <= Tier::OwnObject
            || visit < tier.terms().whole && self.whole_stacks.spend(WHOLE_STACKS, now)
    }
}
