//! Keeps what each process has told of its memory.

mod history;
mod reporting;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use seamsan_wire::memory::{Census, Held, SiteFacts, Wishes};

use history::{History, LEAST_RISE};

/// The sites that are worth a stack: so many, with so many bytes. That costs a runtime time, so by default they are few.
const NOTABLE: (usize, u64) = (5, 32 << 20);
const PROFILED: (usize, u64) = (64, 64 << 10);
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
        let (history, peak, facts, searched, last_snapshot, search_time, search_start) = Default::default();
        let started = Instant::now();
        let record = Record { started, history, peak, facts, searched, last_snapshot, search_time, search_start };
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
        let has_time = seeks_growth && self.search_time < FIRST_SEARCHES + life / LIFE_PER_SEARCH_TIME;
        let rises =
            |held: &Held| seeks_growth && held.bytes >= LEAST_RISE && self.history.rise(held.site, life).is_some();
        let has_doubled = |held: &Held| held.bytes / 2 >= self.searched.get(&held.site).copied().unwrap_or(0);
        let (due, others): (Vec<&Held>, Vec<&Held>) =
            census.sites.iter().partition(|it| has_time && has_doubled(it) && rises(it));
        let rising: Vec<_> = due.iter().map(|held| (held.site, held.bytes)).collect();
        let (count, least) = if profiles { PROFILED } else { NOTABLE };
        let is_wanted = |&(place, held): &(usize, &Held)| {
            !self.facts.contains_key(&held.site) && (place < count && held.bytes >= least || rises(held))
        };
        let unknown = others.into_iter().enumerate().filter(is_wanted).map(|(_, held)| held);
        let sites = due.into_iter().chain(unknown).map(|held| held.site).collect();
        self.search_start = (!rising.is_empty()).then(Instant::now);
        self.searched.extend(rising);
        if self.facts.len() > MAX_FACTS {
            let matters = |site: &u32| census.sites.iter().chain(&self.peak.0.sites).any(|held| held.site == *site);
            self.facts.retain(|site, _| matters(site));
            self.searched.retain(|site, _| matters(site));
        }
        if total(&census) >= total(&self.peak.0) {
            self.peak = (census, resident_bytes(pid));
        }
        Wishes { sites, with_holders: self.search_start.is_some() }
    }

    pub fn learn(&mut self, sites: Vec<SiteFacts>) {
        self.search_time += self.search_start.take().map_or(Duration::ZERO, |start| start.elapsed());
        self.facts.extend(sites.into_iter().map(|facts| (facts.site, facts)));
    }
}
