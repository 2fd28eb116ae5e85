//! Keeps what each process has told of its memory.

mod history;
mod reporting;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use seamsan_wire::memory::{Census, Held, SiteFacts, Wishes};

use history::{History, LEAST_RISE};

/// The sites that are worth a stack: so many, with so many bytes. That costs a runtime time, so by default they are few.
const NOTABLE: (usize, u64) = (5, 32 << 20);
const PROFILED: (usize, u64) = (64, 64 << 10);
/// A notable site also has one part in so many of the resident memory, or else [`A_LOT`]. The first stack costs Julia
/// 0.4 s and 100 MiB for its debug information, so in a young process a site needs half.
const NOTABLE_SHARE: u64 = 8;
const YOUTH: Duration = Duration::from_secs(10);
/// Without `--growth`, a site that gains so much gets its process a note.
const A_LOT: u64 = 100 << 20;
/// Eight times what a search for holders takes.
const WAIT_PER_BLOCK: Duration = Duration::from_micros(3);
/// The searches for holders may take this long, and one part in so many of the process's life.
const FIRST_SEARCHES: Duration = Duration::from_millis(100);
const LIFE_PER_SEARCH_TIME: u32 = 40;
/// Facts of sites that no longer matter are dropped beyond so many.
const MAX_FACTS: usize = 1024;

#[derive(Default)]
pub struct Growth(Mutex<HashMap<u32, Record>>);

/// One process's.
pub struct Record {
    started: Instant,
    history: History,
    /// The count that found the most, and the resident bytes then.
    peak: (Census, Option<u64>),
    facts: BTreeMap<u32, SiteFacts>,
    /// When each site was first seen to rise.
    first_rises: BTreeMap<u32, Duration>,
    /// What each site held when its holder was last looked for, and at the last snapshot.
    searched: BTreeMap<u32, u64>,
    last_snapshot: Option<BTreeMap<u32, u64>>,
    search_time: Duration,
    search_start: Option<Instant>,
}

fn total(census: &Census) -> u64 {
    census.heap_bytes.saturating_add(census.mapped_bytes)
}

fn resident_bytes(pid: u32) -> Option<u64> {
    let sizes = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    sizes.split(' ').nth(1)?.parse::<u64>().ok()?.checked_mul(crate::arch::PAGE as u64)
}

impl Growth {
    fn records(&self) -> MutexGuard<'_, HashMap<u32, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn started(&self, pid: u32) {
        let (history, peak, facts, first_rises, searched, last_snapshot, search_time, search_start) =
            Default::default();
        let started = Instant::now();
        let record =
            Record { started, history, peak, facts, first_rises, searched, last_snapshot, search_time, search_start };
        self.records().insert(pid, record);
    }

    pub fn with_record<T>(&self, pid: u32, look: impl FnOnce(&mut Record) -> T) -> Option<T> {
        self.records().get_mut(&pid).map(look)
    }

    pub fn take(&self, pid: u32) -> Option<Record> {
        self.records().remove(&pid)
    }

    /// Those that have not made their last checks.
    pub fn take_all(&self) -> BTreeMap<u32, Record> {
        self.records().drain().collect()
    }
}

impl Record {
    /// `profiles` if a report is to draw a profile, and `seeks_growth` if growth is an error.
    pub fn add(&mut self, pid: u32, census: Census, profiles: bool, seeks_growth: bool) -> Wishes {
        let life = self.started.elapsed();
        self.history.add(life, &census);
        let rising = if seeks_growth { self.rising(&census, life) } else { BTreeSet::new() };
        rising.iter().for_each(|&site| _ = self.first_rises.entry(site).or_insert(life));
        let is_due = |held: &&Held| rising.contains(&held.site) && self.is_search_due(held, &census, life);
        let due: Vec<_> = census.sites.iter().filter(is_due).collect();
        let resident = resident_bytes(pid);
        let matters = |place: usize, held: &Held| match profiles {
            true => place < PROFILED.0 && held.bytes >= PROFILED.1,
            false => place < NOTABLE.0 && self.is_notable(held, resident.unwrap_or(0), life),
        };
        let sites = census.sites.iter().enumerate();
        let sites = sites.filter(|&(place, held)| matters(place, held) || rising.contains(&held.site));
        let undescribed = sites.map(|(_, held)| held).filter(|held| !self.facts.contains_key(&held.site));
        // Holders are found for the first sites.
        let sites = due.iter().copied().chain(undescribed.filter(|held| due.iter().all(|due| due.site != held.site)));
        let wishes = Wishes { sites: sites.map(|held| held.site).collect(), with_holders: !due.is_empty() };
        self.search_start = wishes.with_holders.then(Instant::now);
        self.searched.extend(due.iter().map(|held| (held.site, held.bytes)));
        if self.facts.len() > MAX_FACTS {
            let matters = |site: &u32| census.sites.iter().chain(&self.peak.0.sites).any(|held| held.site == *site);
            self.facts.retain(|site, _| matters(site));
            self.searched.retain(|site, _| matters(site));
            self.first_rises.retain(|site, _| matters(site));
        }
        if total(&census) >= total(&self.peak.0) {
            self.peak = (census, resident);
        }
        wishes
    }

    fn rising(&self, census: &Census, life: Duration) -> BTreeSet<u32> {
        let rises = |held: &&Held| held.bytes >= LEAST_RISE && self.history.sure_rise(held.site, life).is_some();
        census.sites.iter().filter(rises).map(|held| held.site).collect()
    }

    /// Many correct programs have a site that rises for a while. So a search waits, unless the site has most of the heap.
    fn is_search_due(&self, held: &Held, census: &Census, life: Duration) -> bool {
        let blocks = census.sites.iter().fold(0u32, |sum, held| sum.saturating_add(held.blocks as u32));
        let has_waited = |&first: &Duration| life - first >= WAIT_PER_BLOCK * blocks || held.bytes >= total(census) / 2;
        self.first_rises.get(&held.site).is_some_and(has_waited)
            && held.bytes / 2 >= self.searched.get(&held.site).copied().unwrap_or(0)
            && self.search_time < FIRST_SEARCHES + life / LIFE_PER_SEARCH_TIME
    }

    fn is_notable(&self, held: &Held, resident: u64, life: Duration) -> bool {
        // OpenBLAS maps 128 MiB that it hardly uses.
        let may_be_unused = held.maps && held.bytes < resident / 2 && !self.history.has_gained(held);
        let share = resident / if life < YOUTH { 2 } else { NOTABLE_SHARE };
        held.bytes >= share.clamp(NOTABLE.1, A_LOT) && !may_be_unused
    }

    pub fn learn(&mut self, sites: Vec<SiteFacts>) {
        self.search_time += self.search_start.take().map_or(Duration::ZERO, |start| start.elapsed());
        self.facts.extend(sites.into_iter().map(|facts| (facts.site, facts)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_run_wants_the_stacks_of_large_sites_but_not_of_an_idle_mapping() {
        let is_notable = |sizes: &[u64], maps, seconds| {
            let (growth, life) = (Growth::default(), Duration::from_secs(seconds));
            growth.started(1);
            let mut record = growth.take(1).unwrap();
            let counts = sizes.iter().map(|size| Held { bytes: size << 20, maps, ..Held::default() });
            let add = |&held: &Held| record.history.add(life, &Census { sites: vec![held], ..Census::default() });
            let last = counts.inspect(add).fold(Held::default(), |_, held| held);
            record.is_notable(&last, 400 << 20, life)
        };
        assert!(is_notable(&[128], false, 1) && is_notable(&[60], false, 20));
        assert!(!is_notable(&[60], false, 1) && !is_notable(&[40], false, 20));
        assert!(is_notable(&[64, 128], true, 1) && is_notable(&[256], true, 1));
        assert!(!is_notable(&[128, 128], true, 20));
    }
}
