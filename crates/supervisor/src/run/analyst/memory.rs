//! The analyst's part in growth, profiles and snapshots.

use std::path::Path;

use nix::libc;
use seamsan_report::{Coverage, Finding, Occasion, Report, SCHEMA};
use seamsan_wire::memory::Snapshot;

use super::Analyst;
use crate::findings;
use crate::growth::Record;

/// Of a run's many processes, the report has the profiles of so many that held the most.
const MAX_PROFILES: usize = 64;

impl Analyst<'_> {
    pub(super) fn own_line(&self, finding: &Finding) -> Option<String> {
        seamsan_report::own_line(&finding.stacks.alloc, Path::new(&self.report.directory))
    }

    /// Returns the lines that keep growing.
    pub(super) fn judge_memory_at_end(&mut self, pid: u32) -> Vec<String> {
        self.run.growth.take(pid).map(|record| self.judge_memory(pid, &record, true, false)).unwrap_or_default()
    }

    /// For the processes that have not made their last checks. `deaths` has the signals of those that died of one.
    pub fn judge_remaining_memory(&mut self, deaths: &[(u32, i32)]) {
        for (pid, record) in self.run.growth.take_all() {
            self.judge_memory(pid, &record, false, deaths.contains(&(pid, libc::SIGKILL)));
        }
    }

    fn judge_memory(&mut self, pid: u32, record: &Record, is_ending: bool, was_killed: bool) -> Vec<String> {
        let (directory, mut growing) = (Path::new(&self.report.directory).to_owned(), Vec::new());
        let occasion = match self.run.settings.profiles {
            _ if was_killed => Occasion::Killed,
            _ if !self.run.checks.growth && record.has_grown_a_lot(is_ending) => Occasion::Grown,
            true => Occasion::Asked,
            false => return growing,
        };
        if self.run.checks.growth {
            for finding in record.findings(is_ending, &directory, &mut self.symbolizer) {
                growing.extend(self.own_line(&finding));
                self.record(finding, pid);
            }
            if pid == self.root && !record.is_long_enough() {
                let sentence =
                    "--growth says nothing of the command's own process, which allocated for too short a time";
                self.run.watch_list.unwatched(sentence.into());
            }
        }
        // The terminal shows only the totals of such a profile, and symbols take a while to read.
        let has_sites = occasion != Occasion::Asked || self.output.keeps_notes();
        let symbolizer = has_sites.then_some(&mut self.symbolizer);
        self.report.memory.extend(record.profile(self.run.watch_list.process(pid), occasion, &directory, symbolizer));
        self.report.memory.sort_by_key(|it| std::cmp::Reverse(it.heap_bytes.saturating_add(it.mapped_bytes)));
        self.report.memory.truncate(MAX_PROFILES);
        growing
    }

    /// It adds nothing to the run's own report, which gets the leaks when the process ends.
    pub(super) fn report_of_snapshot(&mut self, Snapshot { census, sites, lost }: Snapshot, pid: u32) -> Report {
        let Report { version, command, directory, .. } = &*self.report;
        let (version, command, directory) = (version.clone(), command.clone(), directory.clone());
        let coverage = Coverage { processes: 1, leak_checks: lost.is_ok().into(), ..Coverage::default() };
        let mut report = Report { schema: SCHEMA, version, command, directory, coverage, ..Report::default() };
        let process = self.run.watch_list.process(pid);
        report.memory.extend(self.run.growth.with_record(pid, |record| {
            record.learn(sites);
            record.snapshot(process.clone(), &census, Path::new(&report.directory), &mut self.symbolizer)
        }));
        match lost {
            Ok(_) if !self.run.settings.check_leaks => {}
            Ok(lost) => {
                for (leak, _) in self.leaks(&lost, false, true) {
                    let mut leak =
                        Finding { process: Some(process.clone()), ..findings::word_leak(leak, self.run.checks) };
                    self.filter.apply(&mut leak);
                    report.add(leak);
                }
            }
            Err(reason) => report.coverage.unwatched.push(format!("leaks went unchecked in process {pid}: {reason}")),
        }
        report
    }
}
