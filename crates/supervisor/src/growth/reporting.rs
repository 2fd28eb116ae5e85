//! Turns a process's record into findings and a profile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use seamsan_report::{Finding, HeldSite, Kind, Occasion, Process, Profile, Severity, own_line, size};
use seamsan_wire::memory::{Census, Held, SiteFacts};

use super::timeline::Rise;
use super::{A_LOT, PROFILED, Record, holders, resident_bytes};
use crate::findings::block_of;
use crate::symbols::{Detail, Symbolizer};

/// More sentences about one process would bury the summary.
const MAX_DOUBTS: usize = 3;

#[derive(Default)]
pub struct Judgement {
    /// One for each line, which often makes several blocks for one purpose.
    pub findings: Vec<Finding>,
    /// The finding of each site that has one.
    pub fingerprints: BTreeMap<u32, String>,
    /// Sentences about gains that the rule could not judge.
    pub doubts: Vec<String>,
}

fn totals(census: &Census) -> Profile {
    Profile { heap_bytes: census.heap_bytes, mapped_bytes: census.mapped_bytes, ..Profile::default() }
}

impl Record {
    pub fn has_grown_a_lot(&self) -> bool {
        let rise_of = |&site| self.history.rise(site, self.clock.own_time());
        self.facts.keys().filter_map(rise_of).any(|rise| rise.gained >= A_LOT)
    }

    pub fn is_long_enough(&self) -> bool {
        self.history.is_long_enough()
    }

    /// For a process that runs on. Only a long rise is told before its end.
    pub fn judge_so_far(&self, directory: &Path, symbolizer: &mut Symbolizer) -> Vec<Finding> {
        let rise_of = |&site| self.history.sure_rise(site, self.clock.own_time());
        let is_long = self.facts.keys().filter_map(rise_of).any(|rise| rise.is_long());
        if is_long { self.judge(directory, symbolizer).findings } else { Vec::new() }
    }

    pub fn judge(&self, directory: &Path, symbolizer: &mut Symbolizer) -> Judgement {
        let rise_of = |(&site, facts)| Some((self.history.sure_rise(site, self.clock.own_time())?, facts));
        let mut rising: Vec<(_, &SiteFacts)> = self.facts.iter().filter_map(rise_of).collect();
        // A line's first site gives its finding the stack and the severity.
        rising.sort_by_key(|(rise, facts)| (self.searches.limit_of(facts.site).is_some(), Reverse(rise.bytes)));
        let (mut by_line, mut fingerprints) = (BTreeMap::new(), BTreeMap::new());
        for (rise, facts) in rising {
            let stack = symbolizer.stack(&facts.sample.alloc.frames, Detail::Full);
            let finding = by_line.entry(own_line(&stack, directory).ok_or(facts.site)).or_insert_with(|| {
                let mut finding = Finding { count: 0, ..Finding::new(Kind::Growth, String::new()) };
                (finding.stacks.alloc, finding.block) = (stack, Some(block_of(&facts.sample)));
                if let Some(limit) = self.searches.limit_of(facts.site) {
                    (finding.severity, finding.help) = (Severity::Note, vec![holders::help_for_limit(limit)]);
                } else {
                    finding.help = holders::help(facts.holder.as_ref(), directory, symbolizer);
                }
                finding.set_fingerprint();
                finding
            });
            self.add_rise(finding, &rise, facts);
            fingerprints.insert(facts.site, finding.fingerprint.clone());
        }
        let mut doubts = self.doubtful_lines(directory, symbolizer);
        doubts.retain(|(line, _)| !by_line.contains_key(&Ok(line.clone())));
        let word = |(line, bytes)| {
            let doubt = format!("--growth can't tell whether {line} keeps growing or has loaded its {}", size(bytes));
            doubt + "; repeat the work for longer, up to the run's end"
        };
        let doubts = doubts.into_iter().take(MAX_DOUBTS).map(word).collect();
        Judgement { findings: by_line.into_values().collect(), fingerprints, doubts }
    }

    fn add_rise(&self, finding: &mut Finding, rise: &Rise, facts: &SiteFacts) {
        let growth = finding.growth.get_or_insert_default();
        growth.bytes = growth.bytes.saturating_add(rise.bytes);
        let rate = (rise.gained as f64 / rise.time.as_secs_f64()) as u64;
        growth.bytes_per_second = growth.bytes_per_second.saturating_add(rate);
        let blocks = self.peaks.get(&facts.site).map_or(rise.bytes / facts.sample.size.max(1), |held| held.blocks);
        finding.count = finding.count.saturating_add(blocks.max(1));
        finding.word_totals();
    }

    /// Each with its bytes, the largest first.
    fn doubtful_lines(&self, directory: &Path, symbolizer: &mut Symbolizer) -> Vec<(String, u64)> {
        let mut by_line = BTreeMap::<_, u64>::new();
        for (&site, facts) in self.facts.iter().filter(|&(&site, _)| self.searches.limit_of(site).is_none()) {
            let Some(bytes) = self.history.doubtful_bytes(site, self.clock.own_time()) else { continue };
            let line = own_line(&symbolizer.stack(&facts.sample.alloc.frames, Detail::Full), directory);
            let sum = by_line.entry(line.unwrap_or_else(|| "a library".into())).or_default();
            *sum = sum.saturating_add(bytes);
        }
        let mut lines = Vec::from_iter(by_line);
        lines.sort_by_key(|&(_, bytes)| Reverse(bytes));
        lines
    }

    /// At the count that found the most. None if no site is known. Without a symbolizer it has only the totals.
    pub fn profile(
        &self,
        fingerprints: &BTreeMap<u32, String>,
        directory: &Path,
        symbolizer: Option<&mut Symbolizer>,
    ) -> Option<Profile> {
        let census = &self.peak.census;
        if fingerprints.is_empty() && !census.sites.iter().any(|held| self.facts.contains_key(&held.site)) {
            return None;
        }
        let mut profile = Profile { resident_bytes: self.peak.resident_bytes, ..totals(census) };
        profile.time = Some(self.peak.time.as_millis() as u64);
        let Some(symbolizer) = symbolizer else { return Some(profile) };
        // A chart also needs the sites that were large only at other times, and all that have findings.
        let mut others: Vec<_> = self.peaks.values().collect();
        others.sort_by_key(|held| Reverse(held.bytes));
        let others = others.into_iter().enumerate().filter_map(|(place, &Held { site, .. })| {
            let matters = place < PROFILED.0 || fingerprints.contains_key(&site);
            (matters && census.sites.iter().all(|held| held.site != site)).then(|| Held { site, ..Held::default() })
        });
        for held in census.sites.iter().copied().chain(others) {
            let finding = fingerprints.get(&held.site).cloned();
            profile.sites.extend(self.describe(held, directory, symbolizer).map(|site| HeldSite { finding, ..site }));
        }
        Some(self.with_history(profile))
    }

    pub fn snapshot(
        &mut self,
        process: Process,
        census: &Census,
        facts: Vec<SiteFacts>,
        directory: &Path,
        symbolizer: &mut Symbolizer,
    ) -> Profile {
        let life = self.clock.life();
        self.history.add(life, self.clock.own_time(), census);
        self.keep_facts(facts);
        let sites = census.sites.iter().filter_map(|&held| self.describe(held, directory, symbolizer)).collect();
        self.last_snapshot = Some(census.sites.iter().map(|held| (held.site, held.bytes)).collect());
        let (resident_bytes, time) = (resident_bytes(process.pid), Some(life.as_millis() as u64));
        let occasion = Occasion::Snapshot;
        self.with_history(Profile { process, occasion, resident_bytes, time, sites, ..totals(census) })
    }

    fn with_history(&self, profile: Profile) -> Profile {
        let times = self.history.by_time.times().map(|time| time.as_millis() as u64).collect();
        Profile { times, history: self.history.by_time.totals().collect(), ..profile }
    }

    fn describe(&self, held: Held, directory: &Path, symbolizer: &mut Symbolizer) -> Option<HeldSite> {
        let facts = self.facts.get(&held.site)?;
        let before = self.last_snapshot.as_ref().map(|sites| sites.get(&held.site).copied().unwrap_or(0));
        Some(HeldSite {
            description: facts.sample.description.clone(),
            stack: symbolizer.stack(&facts.sample.alloc.frames, Detail::Full),
            bytes: held.bytes,
            blocks: held.blocks,
            grown_bytes: before.map(|before| held.bytes.wrapping_sub(before) as i64),
            holder: facts.holder.as_ref().map(|holder| holders::held_by(holder, directory, symbolizer)),
            history: self.history.by_time.bytes_of(held.site).collect(),
            finding: None,
        })
    }
}
