//! Chooses which blocks get a guard page and which a whole stack. It goes by counts alone, so a run is repeatable.
//!
//! A site is cold for its first blocks: those get whole stacks, and the very first are guarded. After that its blocks
//! are only sampled, by a countdown that each thread keeps, so that a busy site's counter is seldom written.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::families::Role;
use crate::modules::{self, Whose};
use crate::stacks::{self, Path};
use crate::supervisor;

/// A site's value: this bit once it is no longer cold, its [`Whose`] in the next two, and a count below them.
const HOT: u32 = 1 << 31;
const WHOSE_SHIFT: u32 = 29;
const COUNT: u32 = (1 << WHOSE_SHIFT) - 1;
const HOT_MACHINERY: u32 = HOT | (Whose::Machinery as u32) << WHOSE_SHIFT;

/// On average one in this many of a hot site's blocks is sampled.
const SAMPLE_INTERVAL: i32 = 256;
/// A thread earns one spare guard for this many samples, and can save up some.
const SAMPLES_PER_GUARD: u32 = 8;
const MAX_CREDIT: u32 = 1024 * SAMPLES_PER_GUARD;

struct Tier {
    /// How many of a site's first blocks are guarded. That halves each time the tier has guarded `halving` more.
    first: u32,
    halving: u32,
    /// It never falls below this.
    floor: u32,
    /// At least so many get a whole stack.
    whole: u32,
    /// How many come before those. Most sites of an interpreter's own are passed once or twice, as a module loads.
    ignored: u32,
    spent: AtomicU32,
}

static TIERS: [Tier; 3] = [
    Tier { first: 256, halving: 2000, floor: 2, whole: 64, ignored: 0, spent: AtomicU32::new(0) },
    Tier { first: 16, halving: 1000, floor: 1, whole: 4, ignored: 0, spent: AtomicU32::new(0) },
    Tier { first: 1, halving: 500, floor: 0, whole: 1, ignored: 3, spent: AtomicU32::new(0) },
];

impl Tier {
    fn guarded(&self) -> u32 {
        self.first.checked_shr(self.spent.load(Relaxed) / self.halving).unwrap_or(0).max(self.floor)
    }

    fn cold(&self) -> u32 {
        self.guarded().max(self.whole)
    }
}

fn tier(whose: Whose) -> &'static Tier {
    &TIERS[whose as usize - Whose::Own as usize]
}

pub struct Sampler {
    countdown: Cell<i32>,
    random: Cell<u64>,
    credit: Cell<u32>,
    ignoring: Cell<u32>,
}

impl Sampler {
    pub fn start(&self, seed: u64) {
        self.random.set(stacks::depot::hash(seed) | 1);
        self.credit.set(0);
        self.rewind();
    }

    /// The intervals vary, or they would fall in step with the program's loops.
    fn rewind(&self) {
        let random = self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.random.set(random);
        self.countdown.set(if self.is_ignoring() { 0 } else { (random >> 33) as i32 % (2 * SAMPLE_INTERVAL) });
    }

    pub fn change_ignoring(&self, change: i32) {
        self.ignoring.set(self.ignoring.get().saturating_add_signed(change));
        self.rewind();
    }

    pub fn is_ignoring(&self) -> bool {
        self.ignoring.get() > 0
    }

    /// True for most blocks of a hot site: they need no further thought.
    #[inline(always)]
    pub fn would_skip(&self) -> bool {
        self.countdown.get() > 0
    }

    /// Only if it would.
    #[inline(always)]
    pub fn skip(&self) {
        self.countdown.set(self.countdown.get() - 1);
    }
}

#[inline(always)]
pub fn is_hot(site: Path) -> bool {
    site == Path::ROOT || site.node().value.load(Relaxed) & HOT != 0
}

pub fn is_busy_machinery(site: Path) -> bool {
    site != Path::ROOT && site.node().value.load(Relaxed) & !COUNT == HOT_MACHINERY
}

/// Whether `--guard-site` names one of the site's calls. Such a site is never visited, so it stays cold.
/// A call at the same offset in another module matches too, which only guards a few blocks more.
pub fn is_always_guarded(site: Path) -> bool {
    let calls = &supervisor::settings().guarded_calls;
    let is_named =
        |pc: usize| modules::at(pc - 1).is_some_and(|module| calls.contains(&((pc - 1 - module.bias) as u64)));
    !calls.is_empty() && site.nodes().filter_map(|node| node.key().return_address()).any(is_named)
}

/// Whether the free of a pooled block at a site that is not hot gets a whole stack.
pub fn wants_whole_free_stack(
    site: Path,
    role: Role,
    birthplace: impl FnOnce() -> Path,
    is_setting_up: impl FnOnce() -> bool,
) -> bool {
    match Visit::new(site, Role::General).whose {
        Whose::Own => true,
        Whose::Machinery if role == Role::Object => {
            // No later visit would want one either.
            site.node().value.store(HOT_MACHINERY, Relaxed);
            false
        }
        // A compiler has very many such sites.
        Whose::Machinery if is_busy_machinery(birthplace()) => false,
        _ => !is_setting_up(),
    }
}

/// One block that was not skipped.
pub struct Visit {
    whose: Whose,
    /// How many visits the site had before, since it was new or became hot.
    count: u32,
    is_sample: bool,
}

impl Visit {
    pub fn new(site: Path, role: Role) -> Self {
        if site == Path::ROOT {
            return Self { whose: Whose::Machinery, count: COUNT, is_sample: true };
        }
        let value = site.node().value.load(Relaxed);
        let whose = match value >> WHOSE_SHIFT & 3 {
            0 if role == Role::Buffer => Whose::Own,
            0 => stacks::whose_site(site),
            1 => Whose::Own,
            2 => Whose::Library,
            _ => Whose::Machinery,
        };
        let (count, is_sample) = (value & COUNT, value & HOT != 0);
        let next = match is_sample {
            true => HOT | (count + 1).min(COUNT),
            false if count + 1 >= tier(whose).ignored + tier(whose).cold() => HOT,
            false => count + 1,
        };
        site.node().value.store(next | (whose as u32) << WHOSE_SHIFT, Relaxed);
        Self { whose, count, is_sample }
    }

    /// Whether a block that is not guarded gets a whole stack. Some samples do, which tells where a leak that starts
    /// late comes from. A library's set-up has very many sites, and what it loses is only a note.
    pub fn wants_whole_stack(&self, is_setting_up: impl FnOnce() -> bool) -> bool {
        let is_due = match self.is_sample {
            true => self.count < tier(self.whose).first.clamp(4, 32) || self.count.is_multiple_of(32),
            false => self.count >= tier(self.whose).ignored,
        };
        is_due && (self.whose == Whose::Own || !is_setting_up())
    }

    /// Whether the block is guarded. `is_once` is for one-time initialisation; `is_setting_up` is asked only if it matters.
    pub fn wants_guard(&self, sampler: &Sampler, is_once: bool, is_setting_up: impl FnOnce() -> bool) -> bool {
        if self.is_sample {
            return self.guards_sample(sampler);
        }
        let allows = |tier: &Tier| self.count.wrapping_sub(tier.ignored) < tier.guarded();
        let mut tier = tier(self.whose);
        let is_once_too_often = is_once && tier.spent.load(Relaxed) >= 2 * tier.halving;
        if self.whose == Whose::Library && allows(tier) && (is_once_too_often || is_setting_up()) {
            tier = self::tier(Whose::Machinery);
        }
        let guarded = allows(tier);
        if guarded {
            tier.spent.fetch_add(1, Relaxed);
        }
        guarded
    }

    fn guards_sample(&self, sampler: &Sampler) -> bool {
        sampler.rewind();
        let credit = (sampler.credit.get() + 1).min(MAX_CREDIT);
        // Libraries leave half of the savings to own code.
        let needed = match self.whose {
            Whose::Own => SAMPLES_PER_GUARD,
            Whose::Library => MAX_CREDIT / 2,
            Whose::Machinery => u32::MAX,
        };
        let spare = credit >= needed;
        sampler.credit.set(if spare { credit - SAMPLES_PER_GUARD } else { credit });
        spare || self.whose != Whose::Machinery && (self.count + 1).is_power_of_two()
    }
}
