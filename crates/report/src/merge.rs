//! Folding equal findings into one, within a run and across runs.

use std::collections::{BTreeSet, HashMap};

use crate::{Coverage, Ending, Finding, Origin, Profile, Report, SCHEMA};

impl Report {
    /// Adds the finding, or merges it into the one with its fingerprint, which is set here if it is empty.
    ///
    /// Returns whether it is news: the first of its fingerprint, or the first error where there was only a note.
    pub fn add(&mut self, finding: Finding) -> bool {
        Index::default().add(self, finding)
    }

    /// One report for many runs, any of which may itself be merged. The first gives the command and the directory.
    pub fn merge(reports: impl IntoIterator<Item = Self>) -> Self {
        let mut merger = Merger::default();
        for report in reports {
            merger.take(report);
        }
        merger.finish()
    }
}

/// Finds the findings of a report that only grows.
#[derive(Default)]
pub struct Index(HashMap<String, usize>);

impl Index {
    pub fn find<'a>(&mut self, report: &'a mut Report, fingerprint: &str) -> Option<&'a mut Finding> {
        let unlisted = report.findings.iter().enumerate().skip(self.0.len());
        self.0.extend(unlisted.map(|(place, finding)| (finding.fingerprint.clone(), place)));
        report.findings.get_mut(*self.0.get(fingerprint)?)
    }

    /// As [`Report::add`], for many findings.
    pub fn add(&mut self, report: &mut Report, mut finding: Finding) -> bool {
        if finding.fingerprint.is_empty() {
            finding.set_fingerprint();
        }
        let Some(known) = self.find(report, &finding.fingerprint) else {
            report.findings.push(finding);
            return true;
        };
        let becomes_error = finding.is_error() && !known.is_error();
        known.absorb(finding);
        becomes_error
    }
}

#[derive(Default)]
struct Merger {
    merged: Report,
    index: Index,
    failures: BTreeSet<String>,
    unwatched: BTreeSet<String>,
}

impl Merger {
    fn take(&mut self, report: Report) {
        let merged = &mut self.merged;
        let command = Some(report.command.clone()).filter(|it| report.merged_runs.unwrap_or(1) == 1 && !it.is_empty());
        if merged.merged_runs.is_none() {
            (merged.version, merged.command, merged.directory) = (report.version, report.command, report.directory);
            merged.invocation = report.invocation;
        }
        merged.merged_runs = Some(merged.merged_runs.unwrap_or(0).saturating_add(report.merged_runs.unwrap_or(1)));
        if matches!(merged.ending, None | Some(Ending::ExitCode(0))) {
            merged.ending = report.ending.or(merged.ending);
        }

        // The processes of the other runs must not hide that this one checked none.
        if report.failure.is_none() && report.coverage.processes == 0 {
            self.unwatched.insert("in at least one run, no process ran with seamsan's heap".to_owned());
        }
        self.failures.extend(report.failure);
        self.take_coverage(report.coverage);
        self.merged.modules.extend(report.modules);

        let origin =
            Some(Origin { host: report.host, rank: report.rank, worker: None }).filter(|it| *it != Origin::default());
        for profile in report.memory {
            self.merged.memory.push(Profile { origin: profile.origin.or_else(|| origin.clone()), ..profile });
        }
        for mut finding in report.findings {
            if finding.origins.is_empty() {
                finding.origins.extend(origin.clone());
            }
            finding.commands.extend(command.clone());
            self.index.add(&mut self.merged, finding);
        }
    }

    fn take_coverage(&mut self, more: Coverage) {
        let sum = &mut self.merged.coverage;
        sum.processes = sum.processes.saturating_add(more.processes);
        sum.blocks = sum.blocks.saturating_add(more.blocks);
        sum.guarded_blocks = sum.guarded_blocks.saturating_add(more.guarded_blocks);
        sum.own_blocks = sum.own_blocks.saturating_add(more.own_blocks);
        sum.guarded_own_blocks = sum.guarded_own_blocks.saturating_add(more.guarded_own_blocks);
        sum.buffers = sum.buffers.saturating_add(more.buffers);
        sum.guarded_buffers = sum.guarded_buffers.saturating_add(more.guarded_buffers);
        sum.leak_checks = sum.leak_checks.saturating_add(more.leak_checks);
        sum.sample_interval = sum.sample_interval.max(more.sample_interval);
        sum.instrumented.extend(more.instrumented);
        let (foreign, added) = (&mut sum.foreign_functions, more.foreign_functions);
        foreign.compared = foreign.compared.saturating_add(added.compared);
        foreign.not_compared = foreign.not_compared.saturating_add(added.not_compared);
        foreign.modules.extend(added.modules);
        sum.survivors.extend(more.survivors);
        sum.unfinished_tests.extend(more.unfinished_tests);
        if sum.guard_method.is_empty() {
            sum.guard_method = more.guard_method;
        } else if !more.guard_method.is_empty() && more.guard_method != sum.guard_method {
            sum.guard_method = "mixed".to_owned();
        }
        self.unwatched.extend(more.unwatched);
    }

    fn finish(mut self) -> Report {
        self.merged.schema = SCHEMA;
        // One run's command is the report's.
        if self.merged.merged_runs == Some(1) {
            self.merged.findings.iter_mut().for_each(|finding| finding.commands.clear());
        }
        self.merged.failure = self.failures.into_iter().reduce(|all, next| format!("{all}; {next}"));
        self.merged.coverage.unwatched = self.unwatched.into_iter().collect();
        self.merged
    }
}

impl Finding {
    fn absorb(&mut self, mut other: Self) {
        if other.merit() > self.merit() {
            std::mem::swap(self, &mut other);
        }
        // What was excused is no part of the error at the same line.
        if self.is_error() && other.suppressed.is_some() {
            return;
        }
        self.count = self.count.saturating_add(other.count);
        self.possible_consequence &= other.possible_consequence;
        self.origins.extend(other.origins);
        self.labels.extend(other.labels);
        self.commands.extend(other.commands);
        // Where it was only a note, it has failed no test.
        if self.severity == other.severity {
            self.tests.extend(other.tests);
            self.routes.extend(other.routes);
        }
        if let Some(more) = other.leak {
            let leak = self.leak.get_or_insert_default();
            leak.bytes = leak.bytes.saturating_add(more.bytes);
            leak.indirect_bytes = leak.indirect_bytes.saturating_add(more.indirect_bytes);
        }
        if let Some((growth, more)) = self.growth.as_mut().zip(other.growth) {
            growth.bytes = growth.bytes.saturating_add(more.bytes);
            growth.lost_blocks = growth.lost_blocks.saturating_add(more.lost_blocks);
            growth.bytes_per_second = growth.bytes_per_second.saturating_add(more.bytes_per_second);
        }
        self.word_totals();
    }

    /// Of two sightings, the one to keep is an error, then one with whole stacks.
    fn merit(&self) -> (bool, bool) {
        (self.is_error(), self.block.as_ref().is_some_and(|block| block.guarded))
    }
}
