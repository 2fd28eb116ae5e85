//! One process's counts over time, in bounded memory, and the rule for which sites keep growing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use seamsan_wire::memory::{Census, Held};

/// Beyond so many, neighbours are joined.
const MAX_SPANS: usize = 256;
/// The second half of a life is judged in so many parts.
const PARTS: u32 = 4;
/// A site must gain this much in that half.
pub const LEAST_RISE: u64 = 1 << 20;
/// For so long, what imports and compilers hold is a warm-up, even if it rises to the end.
const SET_UP_TIME: Duration = Duration::from_secs(30);

/// The counts of a stretch of time.
#[derive(Clone)]
struct Span {
    start: Duration,
    end: Duration,
    /// The least and the most bytes of each site. One that a count did not have had none then.
    sites: BTreeMap<u32, (u64, u64)>,
}

impl Span {
    fn join(&mut self, later: &Self) {
        self.end = later.end;
        self.sites.iter_mut().for_each(|(site, (least, _))| *least = later.bounds(*site).0.min(*least));
        for (&site, &(_, most)) in &later.sites {
            let known = self.sites.entry(site).or_default();
            known.1 = known.1.max(most);
        }
        // Sites come and go, and the span must not grow with them.
        const MAX_SITES: usize = 256;
        if self.sites.len() > MAX_SITES {
            let mut peaks: Vec<_> = self.sites.values().map(|&(_, most)| most).collect();
            let (_, &mut middle, _) = peaks.select_nth_unstable(self.sites.len() - MAX_SITES / 2);
            self.sites.retain(|_, &mut (_, most)| most > middle);
        }
    }

    fn bounds(&self, site: u32) -> (u64, u64) {
        self.sites.get(&site).copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct History {
    spans: Vec<Span>,
    /// The last span takes further counts until it is this long.
    width: Duration,
    set_up_sites: BTreeSet<u32>,
}

pub struct Rise {
    pub bytes: u64,
    pub gained: u64,
    pub time: Duration,
    /// How many counts found more than any before.
    steps: usize,
}

impl History {
    pub fn add(&mut self, time: Duration, census: &Census) {
        self.set_up_sites.extend(census.sites.iter().filter(|it| it.sets_up && time < SET_UP_TIME).map(|it| it.site));
        let sites = census.sites.iter().map(|held| (held.site, (held.bytes, held.bytes))).collect();
        let span = Span { start: time, end: time, sites };
        match self.spans.last_mut() {
            Some(last) if time < last.start + self.width => last.join(&span),
            _ => self.spans.push(span),
        }
        if self.spans.len() == MAX_SPANS {
            let join = |pair: &mut [Span]| {
                let mut joined = pair[0].clone();
                joined.join(&pair[1]);
                joined
            };
            self.spans = self.spans.chunks_exact_mut(2).map(join).collect();
            self.width = time / (MAX_SPANS / 2) as u32;
        }
    }

    pub fn times(&self) -> impl Iterator<Item = Duration> {
        self.spans.iter().map(|span| span.end)
    }

    pub fn bytes_of(&self, site: u32) -> impl Iterator<Item = u64> {
        self.spans.iter().map(move |span| span.bounds(site).1)
    }

    /// Whether it holds more than when it was first counted.
    pub fn has_gained(&self, held: &Held) -> bool {
        self.bytes_of(held.site).find(|&bytes| bytes > 0).is_some_and(|first| held.bytes > first)
    }

    /// Only a rise of many steps is an error: a few large blocks may be waiting for the next collection of garbage.
    pub fn sure_rise(&self, site: u32, life: Duration) -> Option<Rise> {
        const FEWEST_STEPS: usize = 8;
        self.rise(site, life).filter(|rise| rise.steps >= FEWEST_STEPS)
    }

    /// `life` is how long the process has lived. A site keeps growing if its peak came at the end, if its floor rose in
    /// each part of the second half, and if that floor ended above all of the first half.
    pub fn rise(&self, site: u32, life: Duration) -> Option<Rise> {
        if life < SET_UP_TIME && self.set_up_sites.contains(&site) {
            return None;
        }
        // The first of equal ones, since a program takes time to end.
        let peak = self.spans.iter().rev().max_by_key(|span| span.bounds(site).1)?;
        let (end, bytes) = (peak.end, peak.bounds(site).1);
        // A program may clean up as it ends, and is counted only when it allocates.
        let is_late = end >= life - life / 4 && end >= self.spans.last()?.end - life / 6;
        let (half, part) = (end / 2, end / 2 / PARTS);
        let floor = |number: u32| {
            let (from, to) = (half + part * number, half + part * (number + 1));
            // A part without a count lies between two, and has the earlier's.
            let first = self.spans.partition_point(|span| span.end <= from).saturating_sub(1);
            // The span of the peak may hold the clean-up after it.
            self.spans[first..]
                .iter()
                .take_while(|span| span.start <= to && span.end < end)
                .map(|span| span.bounds(site).0)
                .min()
        };
        let floors: Vec<_> = (0..PARTS).map(floor).chain([Some(bytes)]).collect::<Option<_>>()?;
        let early_peak = self.spans.iter().take_while(|span| span.end <= half).map(|span| span.bounds(site).1).max()?;
        let gained = bytes - floors[0];
        // A quarter of an even step, so that a cache which is nearly full does not count.
        let is_steady = floors.array_windows().all(|[before, after]| *after >= before + gained / u64::from(4 * PARTS));
        let keeps_growing = is_late && is_steady && gained >= LEAST_RISE && floors[PARTS as usize - 1] > early_peak;
        let mut most = 0;
        let steps = self.bytes_of(site).filter(|&bytes| {
            let is_new_peak = bytes > most;
            most = most.max(bytes);
            is_new_peak
        });
        keeps_growing.then(|| Rise { bytes, gained, time: end - half, steps: steps.count() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: f64 = 1e6;

    /// `shape` gives the bytes for each share of the life.
    fn grows(counts: u32, shape: impl Fn(f64) -> f64) -> bool {
        let mut history = History::default();
        for count in 1..=counts {
            let held = Held { site: 1, bytes: shape(f64::from(count) / f64::from(counts)) as u64, ..Held::default() };
            history.add(Duration::from_secs(count.into()), &Census { sites: vec![held], ..Census::default() });
            assert!(history.spans.len() < MAX_SPANS);
        }
        history.sure_rise(1, Duration::from_secs(counts.into())).is_some()
    }

    #[test]
    fn imports_are_a_warm_up_only_at_first() {
        let mut history = History::default();
        for second in 1..=60 {
            let held = Held { site: 1, bytes: second << 20, sets_up: true, ..Held::default() };
            let life = Duration::from_secs(second);
            history.add(life, &Census { sites: vec![held], ..Census::default() });
            assert_eq!(history.rise(1, life).is_some(), life >= SET_UP_TIME);
        }
    }

    #[test]
    fn only_a_lasting_rise_is_growth() {
        for counts in [40, 300, 100_000] {
            assert!(grows(counts, |time| time * 60.0 * MB));
            assert!(grows(counts, |time| (time - 0.4).max(0.0) * 60.0 * MB), "a late start");
            assert!(grows(counts, |time| if time < 0.97 { time * 60.0 * MB } else { 0.0 }), "a clean-up at the end");
            assert!(grows(counts, |time| time.min(0.87) * 60.0 * MB), "a slow end");
            assert!(grows(counts, |time| (time * 100.0 + (time * 20.0).fract() * 3.0) * MB), "a rising sawtooth");

            assert!(!grows(counts, |time| time * MB), "too little");
            assert!(!grows(counts, |time| time.min(0.1) * 2000.0 * MB), "a large start");
            assert!(!grows(counts, |time| time.min(0.75) * 100.0 * MB), "a cache that fills");
            assert!(!grows(counts, |time| (1.0 - (-8.0 * time).exp()) * 100.0 * MB), "one that levels off");
            assert!(!grows(counts, |time| if time > 0.9 { 500.0 * MB } else { MB }), "a large end");
            assert!(!grows(counts, |time| ((time - 0.4).max(0.0) * 9.0).floor() * 5.0 * MB), "five large blocks");
            for teeth in [1.9, 2.9, 6.9, 7.95, 30.9] {
                assert!(!grows(counts, |time| (time * teeth).fract() * 60.0 * MB), "a sawtooth of {teeth}");
            }
        }
    }
}
