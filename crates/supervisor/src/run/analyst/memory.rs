//! The analyst's part in growth, profiles and snapshots.

use std::collections::HashSet;
use std::path::Path;

use nix::libc;
use seamsan_report::{Coverage, Finding, Occasion, Profile, Report, SCHEMA};
use seamsan_wire::LostBlocks;
use seamsan_wire::memory::Snapshot;

use super::Analyst;
use crate::findings;
use crate::growth::{Judgement, Record};

/// A leak, with the blocks that it shows.
type Leak<'a> = (Finding, &'a LostBlocks);

impl Analyst<'_> {
    pub(super) fn own_line(&self, finding: &Finding) -> Option<String> {
        seamsan_report::own_line(&finding.stacks.alloc, Path::new(&self.report.directory))
    }

    /// Takes out the leaks of the lines that keep growing.
    pub(super) fn judge_memory_at_end(&mut self, pid: u32, leaks: &mut Vec<Leak>) {
        if let Some(record) = self.run.growth.take(pid) {
            record.clock.stop();
            self.judge_memory(pid, &record, false, leaks);
        }
    }

    /// For the processes that have not made their last checks. `deaths` has the signals of those that died of one.
    pub fn judge_remaining_memory(&mut self, deaths: &[(u32, i32)]) {
        for (pid, record) in self.run.growth.take_all() {
            self.judge_memory(pid, &record, deaths.contains(&(pid, libc::SIGKILL)), &mut Vec::new());
        }
    }

    fn judge_memory(&mut self, pid: u32, record: &Record, was_killed: bool, leaks: &mut Vec<Leak>) {
        let directory = Path::new(&self.report.directory).to_owned();
        let occasion = match self.run.settings.profiles {
            _ if was_killed => Occasion::Killed,
            _ if !self.run.checks.growth && record.has_grown_a_lot() => Occasion::Grown,
            true => Occasion::Asked,
            false => return,
        };
        let Judgement { findings, fingerprints, doubts } =
            if self.run.checks.growth { record.judge(&directory, &mut self.symbolizer) } else { Judgement::default() };
        self.settle_growth(pid, &findings);
        for mut finding in findings {
            self.absorb_leaks(&mut finding, leaks);
            self.record(finding, pid);
        }
        for doubt in doubts {
            self.run.watch_list.unwatched(doubt);
        }
        if self.run.checks.growth && pid == self.root && !record.is_long_enough() {
            let sentence = "--growth says nothing of the command's own process, which allocated too little";
            self.run.watch_list.unwatched(sentence.into());
        }
        // The terminal shows only the totals of such a profile, and symbols take a while to read.
        let has_sites = occasion != Occasion::Asked || self.output.keeps_notes();
        let symbolizer = has_sites.then_some(&mut self.symbolizer);
        if let Some(mut profile) = record.profile(&fingerprints, &directory, symbolizer) {
            if !self.run.settings.profiles {
                // No chart was asked for, and a note lists only what was held.
                profile.sites.retain(|site| site.bytes > 0);
            }
            self.report.memory.push(Profile { process: self.run.watch_list.process(pid), occasion, ..profile });
            Profile::keep_foremost(&mut self.report.memory);
        }
    }

    /// A line that keeps losing blocks is one bug, and the finding of its growth says more.
    fn absorb_leaks(&self, finding: &mut Finding, leaks: &mut Vec<Leak>) {
        let Some(line) = self.own_line(finding).filter(|_| finding.is_error()) else { return };
        for (leak, _) in leaks.extract_if(.., |(leak, _)| self.own_line(leak).as_ref() == Some(&line)) {
            let (sum, more) = (finding.leak.get_or_insert_default(), leak.leak.unwrap_or_default());
            sum.bytes = sum.bytes.saturating_add(more.bytes);
            sum.indirect_bytes = sum.indirect_bytes.saturating_add(more.indirect_bytes);
            let growth = finding.growth.get_or_insert_default();
            growth.lost_blocks = growth.lost_blocks.saturating_add(leak.count);
        }
    }

    /// It adds nothing to the run's own report, which gets the leaks when the process ends.
    pub(super) fn report_of_snapshot(&mut self, Snapshot { census, sites, lost }: Snapshot, pid: u32) -> Report {
        let Report { version, command, directory, .. } = &*self.report;
        let (version, command, directory) = (version.clone(), command.clone(), directory.clone());
        let coverage = Coverage { processes: 1, leak_checks: lost.is_ok().into(), ..Coverage::default() };
        let mut report = Report { schema: SCHEMA, version, command, directory, coverage, ..Report::default() };
        let process = self.run.watch_list.process(pid);
        report.memory.extend(self.run.growth.with_record(pid, |record| {
            record.snapshot(process.clone(), &census, sites, Path::new(&report.directory), &mut self.symbolizer)
        }));
        match lost {
            Ok(_) if !self.run.settings.check_leaks => {}
            Ok(lost) => {
                for (leak, _) in
                    self.leaks(&lost, crate::findings::LeakRules { keeps_notes: true, ..self.leak_rules() })
                {
                    let mut leak =
                        Finding { process: Some(process.clone()), ..findings::word_leak(leak, self.run.checks) };
                    self.filter.apply(&mut leak);
                    report.add(leak);
                }
            }
            Err(reason) => report.coverage.unwatched.push(format!("leaks went unchecked in process {pid}: {reason}")),
        }
        // Those of the processes that have ended go with the first.
        let running = self.run.watch_list.running();
        let is_shown = |had_it: u32| had_it == pid || running.first() == Some(&pid) && !running.contains(&had_it);
        let earlier = self.errors_so_far().filter(|error| error.process.as_ref().is_some_and(|it| is_shown(it.pid)));
        let known: HashSet<_> = report.findings.iter().map(|finding| finding.fingerprint.clone()).collect();
        report.findings.extend(earlier.filter(|error| !known.contains(&error.fingerprint)).cloned());
        report.coverage.sample_interval = self.run.settings.sample_interval;
        self.run.growth.with_record(pid, |record| record.clock.resume());
        report
    }
}
