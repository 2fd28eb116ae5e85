//! Turns each incident into a finding in the report, and gives its process the verdict.

use seamsan_report::{Finding, Kind, Report};
use seamsan_wire::{Cause, Incident, Place, Reply, Verdict, counter};

use super::Run;
use super::server::{Job, Work};
use crate::findings::{self, Filter};
use crate::output::Output;
use crate::runtimes;
use crate::symbols::Symbolizer;

pub struct Analyst<'a> {
    run: &'a Run<'a>,
    root: u32,
    output: &'a Output,
    filter: &'a mut Filter,
    report: &'a mut Report,
    symbolizer: Symbolizer<'a>,
    /// The fingerprint that each ticket stands for.
    tickets: Vec<String>,
    root_crashed: bool,
}

impl<'a> Analyst<'a> {
    pub fn new(
        run: &'a Run<'a>,
        root: u32,
        output: &'a Output,
        filter: &'a mut Filter,
        report: &'a mut Report,
    ) -> Self {
        let symbolizer = Symbolizer::new(&run.modules, &run.settings);
        Self { run, root, output, filter, report, symbolizer, tickets: Vec::new(), root_crashed: false }
    }

    pub fn handle(&mut self, Job { pid, work }: Job) -> Reply {
        match work {
            Work::Incident(incident) => Reply::Verdict(self.judge(&incident, pid)),
            Work::Leaks { lost, abrupt } => {
                self.run.watch_list.leaks_checked(pid);
                let rules = findings::LeakRules {
                    which: self.run.checks.leaks,
                    abrupt,
                    keeps_notes: self.output.keeps_notes(),
                };
                // Each is printed once, with all its blocks.
                let mut merged = Report::default();
                for mut finding in findings::from_leaks(&lost, rules, &mut self.symbolizer) {
                    finding.set_fingerprint();
                    merged.add(finding);
                }
                for mut finding in merged.findings {
                    findings::word_leak(&mut finding);
                    self.record(finding, pid);
                }
                Reply::Done
            }
        }
    }

    fn judge(&mut self, incident: &Incident, pid: u32) -> Verdict {
        let finding = findings::from_incident(incident, pid == self.root, self.run.checks, &mut self.symbolizer);
        // A process that crashes dies of its signal, as it would unwatched.
        let is_crash = matches!(&incident.cause, Cause::Signal(signal) if !matches!(signal.place, Place::Block | Place::Forgotten));
        self.root_crashed |= pid == self.root && (is_crash || finding.kind == Kind::Crash);
        let (fingerprint, is_error) = self.record(finding, pid);
        let ticket = self.tickets.iter().position(|known| *known == fingerprint).or_else(|| {
            (self.tickets.len() < counter::MAX_TICKETS).then(|| {
                self.tickets.push(fingerprint);
                self.tickets.len() - 1
            })
        });
        Verdict {
            stop: is_error && !is_crash && !self.run.checks.keep_going,
            is_error,
            ticket: ticket.map(|ticket| ticket as u32),
        }
    }

    /// Adds a finding, and prints it if it is a new error. Returns its fingerprint, and whether it is an error.
    pub fn record(&mut self, mut finding: Finding, pid: u32) -> (String, bool) {
        runtimes::ALL.iter().for_each(|runtime| runtime.explain(&mut finding, self.run.checks));
        finding.process = Some(self.run.watch_list.process(pid));
        finding.set_fingerprint();
        self.filter.apply(&mut finding);
        if self.report.add(finding.clone()) && finding.is_error() {
            self.output.print_finding(&finding);
        }
        let is_error = finding.is_error();
        (finding.fingerprint, is_error)
    }

    pub fn add_repeats(&mut self, counters: &[u64]) {
        for (fingerprint, &repeats) in self.tickets.iter().zip(&counters[counter::REPEATS..]) {
            if let Some(finding) = self.report.findings.iter_mut().find(|finding| finding.fingerprint == *fingerprint) {
                finding.count = finding.count.saturating_add(repeats);
            }
        }
    }

    pub fn root_crashed(&self) -> bool {
        self.root_crashed
    }
}
