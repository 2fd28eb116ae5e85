//! Keeps what each process has told of its memory.

mod clock;
mod history;
mod holders;
mod reporting;
mod searches;
mod timeline;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use seamsan_wire::memory::{Census, Held, Root, SiteFacts, Wishes};

use clock::Clock;
use history::History;
pub use reporting::Judgement;
use searches::Searches;
use timeline::LEAST_RISE;

/// The sites that are worth a stack: so many, with so many bytes. That costs a runtime time, so by default they are few.
const NOTABLE: (usize, u64) = (5, 32 << 20);
const PROFILED: (usize, u64) = (64, 64 << 10);
/// A notable site also has one part in so many of the resident memory, or else [`A_LOT`]. The first stack costs Julia
/// 0.4 s and 100 MiB for its debug information, so in a young process a site needs half.
const NOTABLE_SHARE: u64 = 8;
const YOUTH: Duration = Duration::from_secs(10);
/// Without `--growth`, a site that gains so much gets its process a note.
const A_LOT: u64 = 100 << 20;
/// Facts of sites that no longer matter are dropped beyond so many.
const MAX_FACTS: usize = 1024;

#[derive(Default)]
pub struct Growth(Mutex<HashMap<u32, Record>>);

/// One process's.
pub struct Record {
    pid: u32,
    pub clock: Clock,
    history: History,
    peak: Peak,
    facts: BTreeMap<u32, SiteFacts>,
    /// For each site of which facts were asked, its own count that found the most.
    peaks: BTreeMap<u32, Held>,
    searches: Searches,
    /// What each site held at the last snapshot.
    last_snapshot: Option<BTreeMap<u32, u64>>,
}

/// The count that found the most.
#[derive(Default)]
struct Peak {
    census: Census,
    time: Duration,
    resident_bytes: Option<u64>,
}

fn total(census: &Census) -> u64 {
    census.heap_bytes.saturating_add(census.mapped_bytes)
}

fn resident_bytes(pid: u32) -> Option<u64> {
    let sizes = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    sizes.split(' ').nth(1)?.parse::<u64>().ok()?.checked_mul(crate::arch::page_size() as u64)
}

impl Growth {
    fn records(&self) -> MutexGuard<'_, HashMap<u32, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn started(&self, pid: u32) {
        let (history, peak, facts, peaks, searches, last_snapshot) = Default::default();
        let record = Record { pid, clock: Clock::start(pid), history, peak, facts, peaks, searches, last_snapshot };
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
    /// `draws_profile` if a report is to draw a profile, and `seeks_growth` if growth is an error.
    pub fn add(&mut self, census: Census, draws_profile: bool, seeks_growth: bool) -> Wishes {
        self.clock.advance();
        let (life, resident_bytes) = (self.clock.life(), resident_bytes(self.pid));
        self.history.add(life, self.clock.own_time(), &census);
        let rising = if seeks_growth { self.rising(&census) } else { BTreeSet::new() };
        if !rising.is_empty() {
            self.clock.follow();
        }
        let mut sites = self.searches.begin(&census, &rising, life, self.history.work());
        let traced = sites.len();
        for (place, held) in census.sites.iter().enumerate() {
            // A stored report of growth may be drawn later.
            let matters = if draws_profile || seeks_growth {
                place < PROFILED.0 && held.bytes >= PROFILED.1 || rising.contains(&held.site)
            } else {
                place < NOTABLE.0 && self.is_notable(held, resident_bytes.unwrap_or(0), life)
            };
            if matters && !self.facts.contains_key(&held.site) && !sites.contains(&held.site) {
                sites.push(held.site);
            }
            if matters && self.peaks.get(&held.site).is_none_or(|peak| held.bytes > peak.bytes) {
                self.peaks.insert(held.site, *held);
            }
        }
        self.forget_sites(&census);
        if total(&census) >= total(&self.peak.census) {
            self.peak = Peak { census, time: life, resident_bytes };
        }
        if !sites.is_empty() {
            self.clock.pause();
        }
        Wishes { sites, traced, next_count: self.history.work_to_next_count() }
    }

    fn rising(&self, census: &Census) -> BTreeSet<u32> {
        let own_time = self.clock.own_time();
        let rises = |held: &&Held| held.bytes >= LEAST_RISE && self.history.sure_rise(held.site, own_time).is_some();
        census.sites.iter().filter(rises).map(|held| held.site).collect()
    }

    fn forget_sites(&mut self, census: &Census) {
        if self.facts.len().max(self.peaks.len()) > MAX_FACTS {
            let matters = |site: u32| census.sites.iter().chain(&self.peak.census.sites).any(|held| held.site == site);
            self.facts.retain(|&site, _| matters(site));
            self.peaks.retain(|&site, _| matters(site));
            self.searches.retain(matters);
        }
    }

    fn is_notable(&self, held: &Held, resident: u64, life: Duration) -> bool {
        // OpenBLAS maps 128 MiB that it hardly uses.
        let may_be_unused = held.maps && held.bytes < resident / 2 && !self.history.has_gained(held);
        let share = resident / if life < YOUTH { 2 } else { NOTABLE_SHARE };
        held.bytes >= share.clamp(NOTABLE.1, A_LOT) && !may_be_unused
    }

    /// Takes the answer to the last [`Wishes`].
    pub fn learn(&mut self, sites: Vec<SiteFacts>) {
        self.searches.finish(&sites);
        self.keep_facts(sites);
        self.clock.resume();
    }

    fn keep_facts(&mut self, sites: Vec<SiteFacts>) {
        for mut facts in sites {
            // A snapshot traces only its largest sites, and asks no runtime about its handles.
            if let Some(known) = self.facts.remove(&facts.site).and_then(|known| known.holder) {
                let roots = (&known.root, facts.holder.as_ref().map(|holder| &holder.root));
                if matches!(roots, (_, None) | (Root::Managed(_), Some(Root::Other | Root::Nothing))) {
                    facts.holder = Some(known);
                }
            }
            self.facts.insert(facts.site, facts);
        }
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
            let add = |&held: &Held| record.history.add(life, life, &Census { sites: vec![held], ..Census::default() });
            let last = counts.inspect(add).fold(Held::default(), |_, held| held);
            record.is_notable(&last, 400 << 20, life)
        };
        assert!(is_notable(&[128], false, 1) && is_notable(&[60], false, 20));
        assert!(!is_notable(&[60], false, 1) && !is_notable(&[40], false, 20));
        assert!(is_notable(&[64, 128], true, 1) && is_notable(&[256], true, 1));
        assert!(!is_notable(&[128, 128], true, 20));
    }
}
