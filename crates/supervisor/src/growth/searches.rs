//! When to look for what holds a site's blocks, and whether that holder sets the site a limit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use seamsan_wire::memory::{Census, Held, Limit, SiteFacts};

use super::timeline::LEAST_RISE;

/// One search serves many sites. So it also takes up to so many that may be the next to rise.
const BYSTANDERS: usize = 32;
/// Searches that only freshen an answer may take this long, and one part in so many of the process's life.
const FIRST_SEARCHES: Duration = Duration::from_millis(100);
const LIFE_PER_SEARCH_TIME: u32 = 40;
/// One on which a verdict hangs is made all the same, once the work has grown by one part in so many.
const WORK_PER_SEARCH: u64 = 8;

#[derive(Default)]
pub struct Searches {
    sites: BTreeMap<u32, Searched>,
    time: Duration,
    /// That of the search under way.
    start: Option<Instant>,
    /// The program's work at the last one.
    work: u64,
}

#[derive(Default)]
struct Searched {
    /// What the site held at its last search.
    bytes: u64,
    /// Its container's limit, and the site's bytes, when that last had gained entries.
    filling: Option<(Limit, u64)>,
    /// It has gained half as much again with no more entries. So those grow, and the limit won't stop it.
    has_outgrown: bool,
}

impl Searches {
    /// The sites to trace now. A rising one is due when it has doubled, or has gained enough to have outgrown its limit.
    pub fn begin(&mut self, census: &Census, rising: &BTreeSet<u32>, life: Duration, work: u64) -> Vec<u32> {
        let has_time = self.time < FIRST_SEARCHES + life / LIFE_PER_SEARCH_TIME;
        let has_worked = work >= self.work.saturating_add(self.work / WORK_PER_SEARCH);
        let is_due = |held: &Held| match self.sites.get(&held.site) {
            None => has_time || has_worked,
            Some(known) if known.limit().is_some() => {
                held.bytes >= known.bytes + known.bytes / 2 && (has_time || has_worked)
            }
            Some(known) => held.bytes / 2 >= known.bytes && (has_time || has_worked && known.filling.is_some()),
        };
        if !census.sites.iter().any(|held| rising.contains(&held.site) && is_due(held)) {
            return Vec::new();
        }
        let mut traced = Vec::new();
        for (place, held) in census.sites.iter().enumerate() {
            if rising.contains(&held.site) || place < BYSTANDERS && held.bytes >= LEAST_RISE / 2 {
                self.sites.entry(held.site).or_default().bytes = held.bytes;
                traced.push(held.site);
            }
        }
        (self.start, self.work) = (Some(Instant::now()), work);
        traced
    }

    pub fn finish(&mut self, sites: &[SiteFacts]) {
        let Some(start) = self.start.take() else { return };
        self.time += start.elapsed();
        for facts in sites {
            if let (Some(searched), Some(holder)) = (self.sites.get_mut(&facts.site), &facts.holder) {
                searched.learn(holder.limit.as_ref());
            }
        }
    }

    /// The limit at which the site will level off.
    pub fn limit_of(&self, site: u32) -> Option<&Limit> {
        self.sites.get(&site)?.limit()
    }

    pub fn retain(&mut self, matters: impl Fn(u32) -> bool) {
        self.sites.retain(|&site, _| matters(site));
    }
}

impl Searched {
    fn learn(&mut self, limit: Option<&Limit>) {
        match (limit, &self.filling) {
            (Some(limit), Some((known, bytes))) if limit.entries <= known.entries => {
                self.has_outgrown = self.bytes.saturating_sub(*bytes) >= bytes / 2;
            }
            _ => (self.filling, self.has_outgrown) = (limit.map(|limit| (limit.clone(), self.bytes)), false),
        }
    }

    fn limit(&self) -> Option<&Limit> {
        self.filling.as_ref().filter(|_| !self.has_outgrown).map(|(limit, _)| limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_excuses_more_entries_but_not_larger_ones() {
        let is_limited = |searches: &[(u64, u64)]| {
            let mut searched = Searched::default();
            for &(entries, bytes) in searches {
                searched.bytes = bytes;
                searched.learn(Some(&Limit { container: String::new(), entries, max_entries: 100 }));
            }
            searched.limit().is_some()
        };
        assert!(is_limited(&[(10, 1000), (20, 2000), (40, 4000)]));
        assert!(is_limited(&[(50, 1000), (100, 2000), (100, 2100)]));
        assert!(!is_limited(&[(5, 1000), (5, 2000)]));
        assert!(!is_limited(&[(50, 1000), (100, 2000), (100, 2600), (100, 4000)]));
    }

    #[test]
    fn a_slow_machine_still_gets_a_sites_first_search() {
        let mut searches = Searches { time: Duration::from_secs(60), ..Searches::default() };
        let mut begin = |site, bytes, work| {
            let census = Census { sites: vec![Held { site, bytes, ..Held::default() }], ..Census::default() };
            searches.begin(&census, &[site].into(), Duration::from_secs(61), work)
        };
        assert_eq!(begin(1, 2 << 20, 1000), [1]);
        assert!(begin(1, 8 << 20, 4000).is_empty());
        assert_eq!(begin(2, 2 << 20, 4000), [2]);
        assert!(begin(3, 2 << 20, 4001).is_empty());
    }
}
