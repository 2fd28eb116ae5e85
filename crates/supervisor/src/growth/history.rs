//! The rule for which sites keep growing. It measures a life both by the program's work, which is the same on every
//! machine, and by its own time, which shows a slow leak after a heavy start.

use std::collections::BTreeSet;
use std::time::Duration;

use seamsan_wire::memory::{Census, Held};

use super::timeline::{Rise, Timeline};

/// For so long, what imports and compilers hold is a warm-up, even if it rises to the end.
const SET_UP_TIME: Duration = Duration::from_secs(30);
/// Imports mostly keep far more than this for each allocation, so what they have gained tells of their work.
const SET_UP_BYTES_PER_WORK: u64 = 4;
/// Even a small program may take this long to end.
const TIME_TO_END: Duration = Duration::from_millis(100);
/// The rule judges eighths of the work, and each should have a few counts.
const COUNTS_PER_WORK: u64 = 32;
/// Only a rise of many steps is an error: a few large blocks may be waiting for the next collection of garbage.
const FEWEST_STEPS: usize = 8;
/// What doubles as it fills takes fewer allocations for them.
const FEWEST_ALLOCATING_STEPS: usize = 4;
/// A late gain of any shape is worth a sentence from this size on.
const DOUBTFUL_GAIN: u64 = 16 << 20;

#[derive(Default)]
pub struct History {
    /// By the process's own time, in microseconds.
    pub by_time: Timeline,
    by_work: Timeline,
    /// The work so far without that of imports and compilers, and with it.
    work: u64,
    all_work: u64,
    set_up_sites: BTreeSet<u32>,
    /// The most that those have held together.
    set_up_bytes: u64,
}

fn microseconds(time: Duration) -> u64 {
    time.as_micros() as u64
}

fn is_sure(rise: &Rise) -> bool {
    rise.steps >= FEWEST_STEPS && rise.allocating_steps >= FEWEST_ALLOCATING_STEPS
}

impl History {
    /// `life` is the time on the wall since the process began, and `own_time` what it had of that.
    pub fn add(&mut self, life: Duration, own_time: Duration, census: &Census) {
        let set_up = || census.sites.iter().filter(|held| held.sets_up);
        if own_time < SET_UP_TIME {
            self.set_up_sites.extend(set_up().map(|held| held.site));
        }
        let set_up_bytes = set_up().map(|held| held.bytes).fold(0, u64::saturating_add).max(self.set_up_bytes);
        let set_up_work = (set_up_bytes - self.set_up_bytes) / SET_UP_BYTES_PER_WORK;
        // Where the process stands at a count is a fair sample of what it did since the last one.
        if !census.is_setting_up || own_time >= SET_UP_TIME {
            self.work += census.work.saturating_sub(self.all_work).saturating_sub(set_up_work);
        }
        (self.all_work, self.set_up_bytes) = (self.all_work.max(census.work), set_up_bytes);
        self.by_time.add(microseconds(own_time), life, census);
        self.by_work.add(self.work, life, census);
    }

    pub fn work(&self) -> u64 {
        self.work
    }

    pub fn work_to_next_count(&self) -> u64 {
        self.work / COUNTS_PER_WORK
    }

    /// Whether it was counted often enough for the rule to say anything.
    pub fn is_long_enough(&self) -> bool {
        self.by_time.times().count() >= FEWEST_STEPS
    }

    /// Whether it holds more than when it was first counted.
    pub fn has_gained(&self, held: &Held) -> bool {
        self.by_time.bytes_of(held.site).find(|&bytes| bytes > 0).is_some_and(|first| held.bytes > first)
    }

    fn is_warming_up(&self, site: u32, own_time: Duration) -> bool {
        own_time < SET_UP_TIME && self.set_up_sites.contains(&site)
    }

    /// A rise by either measure, unless the other shows that the site then stayed level.
    pub fn rise(&self, site: u32, own_time: Duration) -> Option<Rise> {
        if self.is_warming_up(site, own_time) {
            return None;
        }
        let until_ending = microseconds(own_time.saturating_sub(TIME_TO_END));
        // A service that grew for long and then went idle has still grown.
        let has_lasted = |rise: &Rise| rise.is_long() || self.by_time.has_lasted(site, rise, until_ending);
        let by_work = self.by_work.rise(site, self.work).filter(has_lasted);
        by_work.or_else(|| {
            self.by_time.rise(site, microseconds(own_time)).filter(|it| self.by_work.has_lasted(site, it, self.work))
        })
    }

    pub fn sure_rise(&self, site: u32, own_time: Duration) -> Option<Rise> {
        self.rise(site, own_time).filter(is_sure)
    }

    /// What a site holds that gained up to the end of the program's work, though not surely for ever.
    pub fn doubtful_bytes(&self, site: u32, own_time: Duration) -> Option<u64> {
        if self.is_warming_up(site, own_time) || self.sure_rise(site, own_time).is_some() {
            return None;
        }
        if let Some(before_idleness) = self.by_work.rise(site, self.work).filter(is_sure) {
            return Some(before_idleness.bytes);
        }
        let gain = self.by_work.late_gain(site, self.work)?;
        (gain.gained >= DOUBTFUL_GAIN && gain.allocating_steps >= FEWEST_ALLOCATING_STEPS).then_some(gain.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: f64 = 1e6;

    /// A history of site 1, beside a site 2 that imports.
    #[derive(Default)]
    struct Life {
        history: History,
        seconds: f64,
        work: f64,
        imported: f64,
    }

    impl Life {
        /// `held` gives the site's bytes and their unused part, for each share of this phase.
        fn phase(mut self, counts: u32, seconds: f64, work: f64, held: impl Fn(f64) -> (f64, f64)) -> Self {
            for count in 1..=counts {
                self.seconds += seconds / f64::from(counts);
                self.work += work / f64::from(counts);
                let (bytes, unused) = held(f64::from(count) / f64::from(counts));
                let site = Held { site: 1, bytes: bytes as u64, unused: unused as u64, ..Held::default() };
                let imports = Held { site: 2, bytes: self.imported as u64, sets_up: true, ..Held::default() };
                let census = Census { sites: vec![site, imports], work: self.work as u64, ..Census::default() };
                self.history.add(self.time(), self.time(), &census);
            }
            self
        }

        fn holding(self, counts: u32, seconds: f64, work: f64, bytes: impl Fn(f64) -> f64) -> Self {
            self.phase(counts, seconds, work, |share| (bytes(share), 0.0))
        }

        fn importing(mut self, seconds: f64, work: f64) -> Self {
            for _ in 0..60 {
                self.imported += work / 60.0 * 20.0;
                self = self.holding(1, seconds / 60.0, work / 60.0, |_| 0.0);
            }
            self
        }

        fn idle(self, seconds: f64) -> Self {
            Self { seconds: self.seconds + seconds, ..self }
        }

        fn time(&self) -> Duration {
            Duration::from_secs_f64(self.seconds)
        }

        fn grows(&self) -> bool {
            self.history.sure_rise(1, self.time()).is_some()
        }

        fn is_doubtful(&self) -> bool {
            self.history.doubtful_bytes(1, self.time()).is_some()
        }
    }

    fn to_100_mb(share: f64) -> f64 {
        share * 100.0 * MB
    }

    #[test]
    fn imports_are_a_warm_up_only_at_first() {
        let mut life = Life::default();
        for _ in 1..=60 {
            life.imported += 2.0 * MB;
            life = life.holding(1, 1.0, 1e5, |_| 0.0);
            assert_eq!(life.history.rise(2, life.time()).is_some(), life.time() >= SET_UP_TIME);
        }
    }

    #[test]
    fn only_a_lasting_rise_is_growth_at_any_speed() {
        for (counts, seconds) in [(40, 0.02), (40, 40.0), (300, 1.0), (100_000, 1e5)] {
            let grows = |shape: &dyn Fn(f64) -> f64| Life::default().holding(counts, seconds, 1e7, shape).grows();
            assert!(grows(&|time| time * 60.0 * MB));
            assert!(grows(&|time| (time - 0.4).max(0.0) * 60.0 * MB), "a late start");
            assert!(grows(&|time| if time < 0.97 { time * 60.0 * MB } else { 0.0 }), "a clean-up at the end");
            assert!(grows(&|time| time.min(0.87) * 60.0 * MB), "a slow end");
            assert!(grows(&|time| (time * 100.0 + (time * 20.0).fract() * 3.0) * MB), "a rising sawtooth");

            assert!(!grows(&|time| time * MB), "too little");
            assert!(!grows(&|time| time.min(0.1) * 2000.0 * MB), "a large start");
            assert!(!grows(&|time| time.min(0.75) * 100.0 * MB), "a cache that fills");
            assert!(!grows(&|time| (1.0 - (-8.0 * time).exp()) * 100.0 * MB), "one that levels off");
            assert!(!grows(&|time| if time > 0.9 { 500.0 * MB } else { MB }), "a large end");
            assert!(!grows(&|time| ((time - 0.4).max(0.0) * 9.0).floor() * 5.0 * MB), "five large blocks");
            for teeth in [1.9, 2.9, 6.9, 7.95, 30.9] {
                assert!(!grows(&|time| (time * teeth).fract() * 60.0 * MB), "a sawtooth of {teeth}");
            }
        }
    }

    #[test]
    fn neither_a_stall_nor_imports_nor_a_heavy_start_hide_growth() {
        let first_part = Life::default().holding(30, 1.0, 6e5, |share| to_100_mb(0.6 * share));
        assert!(first_part.idle(9.0).holding(20, 0.7, 4e5, |share| to_100_mb(0.6 + 0.4 * share)).grows());
        assert!(Life::default().holding(50, 1.0, 1e6, to_100_mb).idle(0.6).grows(), "a slow shutdown");
        assert!(Life::default().importing(3.0, 5e6).holding(40, 0.1, 4e5, to_100_mb).grows());
        assert!(Life::default().holding(50, 5.0, 1e8, |_| 0.0).holding(200, 3600.0, 1e6, to_100_mb).grows());
    }

    #[test]
    fn what_the_rule_cannot_tell_from_a_load_is_a_doubt() {
        let loaded = || Life::default().importing(3.0, 5e6).holding(40, 0.2, 4e5, to_100_mb);
        let idle = loaded().idle(2.0);
        assert!(!idle.grows() && idle.is_doubtful());
        assert!(Life::default().holding(60, 60.0, 4e5, to_100_mb).idle(30_000.0).grows(), "a service at night");
        let working = loaded().holding(20, 2.0, 4e5, |_| 100.0 * MB);
        assert!(!working.grows() && !working.is_doubtful());
        let late = Life::default().holding(50, 5.0, 4e6, |_| 0.0).holding(8, 0.5, 4e5, to_100_mb);
        assert!(!late.grows() && late.is_doubtful());
    }

    #[test]
    fn an_arena_that_doubles_grows_and_a_reserve_that_fills_does_not() {
        let grows = |allocated: &dyn Fn(f64) -> f64, used: &dyn Fn(f64) -> f64| {
            Life::default().phase(60, 1.0, 1e6, |it| (allocated(used(it)), allocated(used(it)) - used(it))).grows()
        };
        let doubling = |used: f64| used.log2().ceil().exp2();
        assert!(grows(&doubling, &to_100_mb));
        assert!(!grows(&doubling, &|share| to_100_mb(share.min(0.7))));
        assert!(!grows(&|_| 128.0 * MB, &to_100_mb));
        assert!(!grows(&|used| (used * 8.0).min(128.0 * MB), &to_100_mb), "one that is reserved in steps");
    }
}
