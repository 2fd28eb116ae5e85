//! Chooses which blocks get a guard page, a whole stack or a long rest. It goes by counts alone, so a run is repeatable.
//!
//! A site's first blocks are guarded. After that each guard costs it a price, in ticks of the [`clock`]. So a site that
//! allocates less often than that is always guarded, and a busier one in inverse proportion to its rate. The price rises as its tier's purse empties.

pub mod clock;
mod purse;
mod tiers;

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_heap::guarded;
use seamsan_heap::pooled::Rest;

use super::families::Role;
use crate::stacks::{Authors, Class, Path};
use crate::{modules, supervisor};
pub use clock::Sampler;
pub use purse::Purse;
pub use tiers::Tier;

/// The price for a returning site: a loop that does a little besides allocating can pay it.
const LEAST_PRICE: u64 = 64;
/// The least price for an old site, at which it costs a few percent of the time.
const OLD_PRICE: u64 = 1024;
/// How far ahead a site may spend. At the least price that is a burst of 256 blocks.
const CREDIT: u64 = 256 * LEAST_PRICE;
/// An empty purse has doubled the price so many times, to about a second of an interpreter's work.
const MAX_DOUBLINGS: u64 = 12;
/// A site that has overdrawn is busy, and is left alone for this long.
const BUSY_PAUSE: u64 = 2 * clock::ERA;
/// The price of a long rest, whose cost is a few misses of the processor's cache.
const REST_PRICE: u64 = 512;
/// The first block of a new line is free while fewer guarded blocks than this are live, which hold 32 MiB.
const MAX_LIVE_FOR_NEW_LINES: usize = 8192;

/// For a random sample of the blocks of busy sites, which finds a bug that many of them have.
static SAMPLES: Purse = Purse::new(256, 8192);
/// For the whole stacks of blocks that are not guarded, at 2 microseconds each.
static WHOLE_STACKS: Purse = Purse::new(8192, 8192);

/// What a site remembers. Threads that race may lose an update, which only changes the sample.
#[derive(Clone, Copy)]
pub struct History {
    /// Its tier, if that is known, above how many visits it has had.
    visits: &'static AtomicU32,
    /// The time up to which it has paid, in units of [`LEAST_PRICE`]. It wraps around.
    paid_until: &'static AtomicU32,
}

const TIER_SHIFT: u32 = 16;
const MAX_VISITS: u32 = (1 << TIER_SHIFT) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Guard,
    WholeStack,
    Site,
}

impl History {
    pub fn new([visits, paid_until]: &'static [AtomicU32; 2]) -> Self {
        Self { visits, paid_until }
    }

    fn known_tier(self) -> Option<Tier> {
        Tier::from_number(self.visits.load(Relaxed) >> TIER_SHIFT)
    }

    pub fn visits(self) -> u32 {
        self.visits.load(Relaxed) & MAX_VISITS
    }

    /// Returns how many came before.
    fn visit(self, tier: Tier) -> u32 {
        let before = self.visits();
        if before < MAX_VISITS {
            self.visits.store((tier as u32) << TIER_SHIFT | (before + 1), Relaxed);
        }
        before
    }

    /// How far the site has paid ahead.
    #[inline(always)]
    fn debt(self, now: u64) -> u64 {
        let ahead = u64::from(self.paid_until.load(Relaxed).wrapping_sub((now / LEAST_PRICE) as u32)) * LEAST_PRICE;
        if ahead <= CREDIT + BUSY_PAUSE + (OLD_PRICE << MAX_DOUBLINGS) { ahead } else { 0 }
    }

    fn set_debt(self, now: u64, debt: u64) {
        self.paid_until.store(((now + debt) / LEAST_PRICE) as u32, Relaxed);
    }

    #[inline(always)]
    pub fn is_busy(self, now: u64) -> bool {
        self.debt(now) > CREDIT
    }

    /// False if the site has no credit left.
    fn pay(self, now: u64, price: u64) -> bool {
        let debt = self.debt(now);
        if debt <= CREDIT {
            self.set_debt(now, if debt + price > CREDIT { debt + price + BUSY_PAUSE } else { debt + price });
        }
        debt <= CREDIT
    }

    /// For a block that was not skipped.
    pub fn choose(self, tier: Tier, sampler: &Sampler) -> Choice {
        let is_sample = !sampler.would_skip();
        let (now, terms, visit) = (sampler.advance(), tier.terms(), self.visit(tier));
        let has_room = guarded::live_small_blocks() < terms.max_live;
        // As a purse runs low, a site's later blocks leave the rest to the first blocks of other sites.
        let affords = |purse: &Purse, place: u32, most: u32| {
            let halvings =
                purse.emptiness(now, 4 * u64::from(most.ilog2())).saturating_sub(3 * u64::from(most.ilog2()));
            place < most >> halvings && purse.spend(now)
        };
        let is_due = || match self.is_busy(now) {
            true => false,
            false if affords(&terms.returning_sites, visit, terms.returning) => self.pay(now, LEAST_PRICE),
            false => {
                self.pay(now, OLD_PRICE << terms.old_sites.emptiness(now, MAX_DOUBLINGS)) && terms.old_sites.spend(now)
            }
        };
        // Libraries leave half of the savings to own code.
        let may_sample = || tier <= Tier::OwnObject || SAMPLES.emptiness(now, 1) == 0;
        let is_sampled =
            || is_sample && if tier.recurs() { may_sample() && SAMPLES.spend(now) } else { terms.old_sites.spend(now) };
        let is_guarded = match visit.checked_sub(terms.ignored) {
            None => false,
            Some(0) if terms.starts_free && guarded::live_small_blocks() < MAX_LIVE_FOR_NEW_LINES => true,
            Some(place) if place < terms.first => has_room && affords(&terms.new_sites, place, terms.first),
            Some(_) if !has_room => {
                self.set_debt(now, CREDIT + BUSY_PAUSE);
                false
            }
            Some(_) => tier.recurs() && is_due() || is_sampled(),
        };
        if is_guarded {
            Choice::Guard
        } else if is_whole(tier, visit, now)
            || is_sample && !matches!(tier, Tier::Library | Tier::Churn) && WHOLE_STACKS.spend(now)
        {
            Choice::WholeStack
        } else {
            Choice::Site
        }
    }
}

fn is_whole(tier: Tier, visit: u32, now: u64) -> bool {
    let terms = tier.terms();
    let Some(place) = visit.checked_sub(terms.ignored).filter(|&place| place < terms.whole) else { return false };
    place == 0 && tier <= Tier::OwnObject || WHOLE_STACKS.spend(now)
}

/// The root stands for the sites that a full depot has no room for.
fn history(site: Path) -> Option<History> {
    (site != Path::ROOT).then(|| History::new(&site.node().words))
}

/// A site's class, if its blocks need no thought for now.
#[inline(always)]
pub fn class_if_busy(site: Path) -> Option<Class> {
    let Some(history) = history(site) else { return Some(Class::Routine) };
    let tier = history.known_tier()?;
    let is_busy = match tier.recurs() {
        true => history.is_busy(clock::now()),
        false => history.visits() >= tier.terms().ignored + tier.terms().first,
    };
    is_busy.then(|| tier.class())
}

/// The tier of a site that has been visited.
pub fn tier_of(site: Path) -> Tier {
    history(site).and_then(History::known_tier).unwrap_or(Tier::Churn)
}

/// Whether a guarded block can do without the native frames beyond the interpreter, which are most of its stack's cost.
pub fn is_routine(site: Path) -> bool {
    let terms = tier_of(site).terms();
    !is_new(site, terms.ignored + terms.first) && !Authors::of(site).own_native
}

pub fn choose(site: Path, role: Role, size: usize, sampler: &Sampler) -> (Choice, Tier) {
    let Some(history) = history(site) else {
        sampler.advance();
        return (Choice::Site, Tier::Churn);
    };
    let tier = history.known_tier().unwrap_or_else(|| Tier::of(site, role, size));
    let choice = history.choose(tier, sampler);
    (if is_always_guarded(site) { Choice::Guard } else { choice }, tier)
}

pub fn is_new(site: Path, visits: u32) -> bool {
    history(site).is_some_and(|history| history.visits() <= visits)
}

/// Whether `--guard-site` names one of the site's calls.
/// A call at the same offset in another module matches too, which only guards a few blocks more.
pub fn is_always_guarded(site: Path) -> bool {
    let calls = &supervisor::settings().guarded_calls;
    let is_named =
        |pc: usize| modules::at(pc - 1).is_some_and(|module| calls.contains(&((pc - 1 - module.bias) as u64)));
    !calls.is_empty() && site.nodes().filter_map(|node| node.key().return_address()).any(is_named)
}

/// For the free of a pooled block at a site that is not busy: whether it gets a whole stack, its rest and its class.
pub fn choose_for_free(site: Path, role: Role, size: usize) -> (bool, Rest, Class) {
    let Some(history) = history(site) else { return (false, Rest::Short, Class::Routine) };
    let tier = history.known_tier().unwrap_or_else(|| Tier::of(site, role, size));
    if !tier.recurs() {
        history.visits.store((tier as u32) << TIER_SHIFT | MAX_VISITS, Relaxed);
        return (false, Rest::Short, tier.class());
    }
    let now = clock::now();
    let is_whole = is_whole(tier, history.visit(tier), now);
    let is_due = history.visits() < tier.terms().whole || history.pay(now, REST_PRICE);
    (is_whole, if is_due { Rest::Long } else { Rest::Short }, tier.class())
}
