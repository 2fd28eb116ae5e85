//! What is told while the run goes on: report files that outlast a kill, events, and growth as it is seen.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use seamsan_report::{Finding, Report};

use super::Analyst;
use crate::events::EventLog;
use crate::output;
use crate::run::Manner;
use crate::run::folder::RunFolder;

/// How often counts and growth are looked at, and how often the files are written though no error has changed.
const COUNTING: Duration = Duration::from_secs(1);
const JUDGING_GROWTH: Duration = Duration::from_secs(5);
const REFRESHING: Duration = Duration::from_secs(30);
/// Writing takes at most one part in so many of the time, however large the report is.
const WRITING_SHARE: u32 = 20;

pub struct Live {
    pub events: Option<EventLog>,
    /// The files lack an error, or a count.
    pub is_stale: bool,
    /// What each running process has been seen to gain. Its end decides whether that stands.
    growing: BTreeMap<(u32, String), Finding>,
    counted: Instant,
    judged_growth: Instant,
    written: Instant,
    writing_time: Duration,
}

impl Default for Live {
    fn default() -> Self {
        let (now, growing) = (Instant::now(), BTreeMap::new());
        Self {
            events: None,
            is_stale: false,
            growing,
            counted: now,
            judged_growth: now,
            written: now,
            writing_time: Duration::ZERO,
        }
    }
}

fn is_due(last: &mut Instant, interval: Duration) -> bool {
    let is_due = last.elapsed() >= interval;
    if is_due {
        *last = Instant::now();
    }
    is_due
}

impl Analyst<'_> {
    /// For an error that was just added to the report.
    pub(super) fn announce(&mut self, fingerprint: &str) {
        self.live.is_stale = true;
        let host = self.report.host.clone();
        if let Some((events, finding)) = self.live.events.as_mut().zip(self.index.find(self.report, fingerprint)) {
            events.add_if_due(finding, host.as_deref());
        }
    }

    pub fn publish_if_due(&mut self, folder: &RunFolder) {
        if self.manner == Manner::Silent {
            return;
        }
        if self.run.checks.growth && is_due(&mut self.live.judged_growth, JUDGING_GROWTH) {
            self.judge_running_processes();
        }
        if is_due(&mut self.live.counted, COUNTING)
            && let Ok(counters) = folder.counters()
        {
            self.add_repeats(&counters);
            if let Some(events) = &mut self.live.events {
                self.report.errors().for_each(|error| events.add_if_due(error, self.report.host.as_deref()));
            }
            // The first time, this tells a reader that the run is under way.
            self.live.is_stale |= self.live.writing_time.is_zero();
        }
        let wait = if self.live.is_stale { self.live.writing_time * WRITING_SHARE } else { REFRESHING };
        if self.output.keeps_notes() && self.live.written.elapsed() >= wait {
            self.write_files(folder);
        }
    }

    fn write_files(&mut self, folder: &RunFolder) {
        let started = Instant::now();
        let mut report = Report { failure: Some(Report::UNFINISHED.into()), ..self.report.clone() };
        report.coverage = folder.counters().map(|counters| self.run.coverage(&counters)).unwrap_or_default();
        self.live.growing.values().for_each(|finding| _ = report.add(finding.clone()));
        // The last write says so if the files can't be written.
        let _ = self.output.update(&report);
        (self.live.is_stale, self.live.written, self.live.writing_time) = (false, Instant::now(), started.elapsed());
    }

    fn judge_running_processes(&mut self) {
        let directory = Path::new(&self.report.directory).to_owned();
        for pid in self.run.watch_list.running() {
            let findings =
                self.run.growth.with_record(pid, |record| record.judge_so_far(&directory, &mut self.symbolizer));
            for mut finding in findings.into_iter().flatten() {
                self.say_where(&mut finding, pid);
                self.filter.apply(&mut finding);
                if finding.is_error() {
                    self.tell_of_growth(finding, pid);
                }
            }
        }
    }

    fn tell_of_growth(&mut self, finding: Finding, pid: u32) {
        if self.live.growing.keys().all(|(_, known)| *known != finding.fingerprint) {
            self.output.print_finding(&finding);
            self.live.is_stale = true;
        }
        if let Some(events) = &mut self.live.events {
            events.add_if_due(&finding, self.report.host.as_deref());
        }
        self.live.growing.insert((pid, finding.fingerprint.clone()), finding);
    }

    /// The process has ended, with these findings of growth.
    pub(super) fn settle_growth(&mut self, pid: u32, findings: &[Finding]) {
        let seen: Vec<_> = self.live.growing.extract_if(.., |(grower, _), _| *grower == pid).collect();
        for (_, seen) in seen.iter().filter(|(_, seen)| findings.iter().all(|it| it.fingerprint != seen.fingerprint)) {
            let line = self.own_line(seen).unwrap_or_else(|| "a library".into());
            output::say(&format!("the growth at {line} has ended while the work went on, so it is no error"));
        }
    }

    pub(super) fn errors_so_far(&self) -> impl Iterator<Item = &Finding> {
        self.report.errors().chain(self.live.growing.values())
    }

    pub(super) fn publish_last_counts(&mut self) {
        if let Some(events) = &mut self.live.events {
            self.report.errors().for_each(|error| events.add_if_changed(error, self.report.host.as_deref()));
        }
    }
}
