//! Turns each incident into a finding in the report, and gives its process the verdict.

mod live;
mod memory;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use seamsan_report::{Finding, Index, Kind, Report};
use seamsan_wire::{Cause, Incident, LostBlocks, Place, Reply, TestEvent, TestHint, Verdict, counter};

use super::server::{Job, Work};
use super::test_log::{TestLog, losses};
use super::{Manner, Run, origins, settings};
use crate::cli::OnError;
use crate::declarations::Declarations;
use crate::explainers::Explainers;
use crate::findings::{self, Filter, LeakRules};
use crate::output::{self, Output};
use crate::symbols::Symbolizer;

pub struct Analyst<'a> {
    run: &'a Run<'a>,
    root: u32,
    manner: Manner,
    output: &'a Output,
    filter: &'a mut Filter,
    report: &'a mut Report,
    symbolizer: Symbolizer<'a>,
    declarations: Declarations<'a>,
    explainers: Explainers,
    index: Index,
    /// For each fingerprint, the counter of its repeats and how many of those the report has.
    counted: HashMap<String, (u32, u64)>,
    pub live: live::Live,
    root_crashed: bool,
    tests: TestLog,
    /// The fingerprints of errors that were left for a test runner to show, and that it has not asked for.
    unshown: HashSet<String>,
    /// The sites that a hunt's fill has chosen.
    pub filled: BTreeMap<u32, Finding>,
}

struct Recorded {
    fingerprint: String,
    is_error: bool,
    is_news: bool,
    /// Only if errors become exceptions.
    text: Option<String>,
}

impl<'a> Analyst<'a> {
    pub fn new(
        run: &'a Run<'a>,
        root: u32,
        manner: Manner,
        output: &'a Output,
        filter: &'a mut Filter,
        report: &'a mut Report,
    ) -> Self {
        let symbolizer = Symbolizer::new(&run.modules, &run.settings);
        let declarations = Declarations::new(&run.modules, &run.settings);
        let (explainers, index, counted, live, tests, unshown, filled) = Default::default();
        let root_crashed = false;
        Self {
            run,
            root,
            manner,
            output,
            filter,
            report,
            symbolizer,
            declarations,
            explainers,
            index,
            counted,
            live,
            root_crashed,
            tests,
            unshown,
            filled,
        }
    }

    pub fn handle(&mut self, Job { pid, work }: Job) -> Reply {
        self.tests.read_journals();
        match work {
            Work::Incident(incident) => Reply::Verdict(self.judge(&incident, pid)),
            Work::LeakRules(rules) => {
                self.filter.add_declared(&self.run.watch_list.process(pid).program, rules);
                Reply::Done
            }
            Work::Leaks { mut lost, abrupt, test } => {
                self.run.watch_list.leaks_checked(pid);
                self.tests.close_journal(pid);
                if let Some(losses) = self.tests.losses(pid) {
                    losses::lend_whole_stacks(&mut lost);
                    lost.retain(|lost| !losses.is_charged(lost));
                }
                let mut leaks = self
                    .leaks(&lost, LeakRules { abrupt, keeps_notes: self.output.keeps_notes(), ..self.leak_rules() });
                self.judge_memory_at_end(pid, &mut leaks);
                self.record_leaks(leaks, pid, &test);
                Reply::Done
            }
            Work::Filled { site, block } => {
                self.filled.entry(site).or_insert_with(|| findings::unset::from_filled(&block, &mut self.symbolizer));
                Reply::Done
            }
            Work::Snapshot(snapshot) => {
                let report = self.report_of_snapshot(*snapshot, pid);
                self.run.snapshots.finish(pid, report);
                Reply::Done
            }
            Work::Foreign(request) => {
                let (answer, note) = self.declarations.answer(*request, pid, &mut self.symbolizer);
                note.map(|note| self.record(note, pid));
                Reply::Foreign(answer)
            }
            Work::Linkage(linkage) => {
                for finding in self.explainers.check(&linkage, &mut self.symbolizer) {
                    self.record(finding, pid);
                }
                Reply::Done
            }
            Work::Test(event) => Reply::Text(self.follow_test(event, pid).unwrap_or_default()),
        }
    }

    fn follow_test(&mut self, event: TestEvent, pid: u32) -> Option<String> {
        match event {
            TestEvent::OuterTest(hint) => return self.tests.outer_test(pid, &hint),
            TestEvent::Ending { is_success } => {
                return self.tests.last_words(pid, is_success, |finding| self.output.plain_text(finding));
            }
            TestEvent::Joined { session, role, folder, epoch } => {
                return Some(self.tests.join(pid, session, role, Path::new(OsStr::from_bytes(&folder)), epoch));
            }
            TestEvent::Lost(mut lost) => {
                losses::lend_whole_stacks(&mut lost);
                // A note may yet grow into an error. The scan at exit reports those that do not.
                let mut leaks = self.leaks(&lost, self.leak_rules());
                leaks.retain(|(finding, lost)| self.tests.is_due(pid, lost.epoch, &finding.stacks.alloc));
                let losses = self.tests.losses(pid)?;
                leaks.retain(|(finding, lost)| finding.is_error() && !losses.is_charged(lost));
                leaks.iter().for_each(|(_, lost)| losses.charge(lost));
                self.record_leaks(leaks, pid, &None);
            }
            TestEvent::ErrorsOf(test) => return self.take_errors(pid, &test),
            TestEvent::Errors => {
                let test = self.tests.late_failure(pid)?;
                return Some(format!("{test}\0{}", self.take_errors(pid, &test)?));
            }
            TestEvent::Dying { how, outer } => {
                // Under a debugger, the death is what the user came for.
                if self.manner != Manner::PrintAndHold && self.tests.dying(pid, &how, &outer) {
                    self.root_crashed &= pid != self.root;
                    if self.run.settings.check_leaks && !self.run.watch_list.was_leak_checked(pid) {
                        self.run.watch_list.unwatched("leaks of the last tests before a crash may be missed".into());
                    }
                    return Some("start again".into());
                }
            }
            event => self.tests.note(pid, event),
        }
        None
    }

    fn take_errors(&mut self, pid: u32, test: &str) -> Option<String> {
        let failure = self.tests.take_failure(pid, test)?;
        let errors = failure.errors.findings.iter();
        if self.tests.shows_errors(pid) {
            errors.clone().for_each(|finding| _ = self.unshown.remove(&finding.fingerprint));
        }
        let death = failure.death.map(|how| format!("The process {how} during this test.\n"));
        Some(errors.map(|finding| self.output.plain_text(finding)).chain(death).collect())
    }

    /// Those for a scan of a process that goes on.
    fn leak_rules(&self) -> LeakRules {
        LeakRules { which: self.run.checks.leaks, abrupt: false, keeps_notes: false }
    }

    /// Each finding with the blocks that it shows.
    fn leaks<'l>(&mut self, lost: &'l [LostBlocks], rules: LeakRules) -> Vec<(Finding, &'l LostBlocks)> {
        let by_sample: HashMap<_, _> = lost.iter().map(|lost| (lost.sample.address, lost)).collect();
        let with_blocks = |finding: Finding| {
            let lost = *by_sample.get(&finding.block.as_ref()?.address)?;
            Some((finding, lost))
        };
        findings::from_leaks(lost, rules, &mut self.symbolizer).into_iter().filter_map(with_blocks).collect()
    }

    /// Each is printed once with all its blocks, or shown by each of its tests with that test's blocks.
    fn record_leaks(&mut self, leaks: Vec<(Finding, &LostBlocks)>, pid: u32, hint: &TestHint) {
        let mut by_test = BTreeMap::<_, Report>::new();
        for (mut finding, lost) in leaks {
            let test = self.tests.test_in_epoch(pid, lost.epoch, hint, &finding.stacks.alloc);
            self.tests.charge(&mut finding, test.clone());
            // A rule or a baseline may excuse only some of the routes that are merged here.
            self.filter.apply(&mut finding);
            by_test.entry(test).or_default().add(finding);
        }
        for finding in by_test.into_values().flat_map(|merged| merged.findings) {
            self.record(findings::word_leak(finding, self.run.checks), pid);
        }
    }

    pub fn judge(&mut self, incident: &Incident, pid: u32) -> Verdict {
        let has_plug_in = self.tests.has_plug_in(pid);
        // Only a test's child may be meant to die, and not a process that runs the tests.
        let must_live = pid == self.root || self.tests.must_live(pid);
        let explained = self.declarations.explain(incident, pid, &mut self.symbolizer).or_else(|| {
            let failure = findings::from_incident(incident, must_live, self.run.checks, &mut self.symbolizer)?;
            Some(self.explainers.explain(failure, incident, &mut self.symbolizer))
        });
        let Some(mut finding) = explained else {
            return Verdict::default();
        };
        self.admit_instrumenting(&mut finding);
        let test = match incident.cause {
            // Of tests that run side by side, the one that meets damage may be innocent.
            Cause::Damage { .. } if has_plug_in => self.tests.current_test(pid, &None, &finding.stacks.alloc),
            _ => self.tests.current_test(pid, &incident.test, &finding.stacks.access),
        };
        self.tests.charge(&mut finding, test);
        // A process that crashes dies of its signal, as it would unwatched.
        let is_crash = matches!(&incident.cause, Cause::Signal(signal) if !matches!(signal.place, Place::Block | Place::Forgotten | Place::Poison | Place::Junk | Place::ClosedFile(_)));
        self.root_crashed |= pid == self.root && (is_crash || finding.kind == Kind::Crash);
        let Recorded { fingerprint, is_error, is_news, text } = self.record(finding, pid);
        let hold = self.manner == Manner::PrintAndHold && is_error && is_news;
        if hold {
            output::say(&format!("process {pid} waits for a debugger: gdb -p {pid} -ex continue"));
        }
        let stop = is_error && !is_crash && self.run.checks.on_error() == OnError::Stop && !has_plug_in;
        let exception = text.filter(|_| is_error && !is_crash && !has_plug_in);
        Verdict { stop, is_error, hold, repeats: self.repeat_counter(fingerprint), exception }
    }

    fn admit_instrumenting(&self, finding: &mut Finding) {
        let has_copy = |module: &str| self.run.instrumenter.has_instrumented(Path::new(module), &self.run.modules);
        let innermost = finding.stacks.access.iter().find(|frame| !frame.internal);
        if finding.kind == Kind::Crash && innermost.is_some_and(|frame| frame.module.as_deref().is_some_and(has_copy)) {
            finding
                .help
                .push("if it does not crash without seamsan, try --instrument none, and please report that.".into());
        }
    }

    fn repeat_counter(&mut self, fingerprint: String) -> Option<u32> {
        let next = self.counted.len();
        if next < counter::MAX_REPEATS {
            self.counted.entry(fingerprint.clone()).or_insert((next as u32, 0));
        }
        self.counted.get(&fingerprint).map(|&(counter, _)| counter)
    }

    fn say_where(&self, finding: &mut Finding, pid: u32) {
        finding.process = Some(self.run.watch_list.process(pid));
        finding.labels.extend(self.output.labels());
        if finding.is_error() {
            finding.origins.extend(origins::of(pid, self.report.host.as_deref()));
        }
        if self.run.checks.production && matches!(finding.kind, Kind::Leak | Kind::Growth) {
            let meaning =
                if finding.kind == Kind::Leak { "these are only the samples" } else { "the sizes are estimates" };
            finding.help.push(format!("{meaning}, since --production watches few of the blocks."));
        }
    }

    /// Adds a finding, and prints it if it is a new error that no test will show.
    fn record(&mut self, mut finding: Finding, pid: u32) -> Recorded {
        self.say_where(&mut finding, pid);
        finding.set_fingerprint();
        self.filter.apply(&mut finding);
        self.tests.charge_to_processes(&mut finding, pid);
        let (is_error, is_news) = (finding.is_error(), self.index.add(self.report, finding.clone()));
        if is_error {
            self.announce(&finding.fingerprint);
        }
        let fails_test = is_error && self.tests.fail_tests(pid, &finding);
        match self.manner {
            _ if !is_error || !is_news => {}
            Manner::Silent => {}
            Manner::Print if fails_test => _ = self.unshown.insert(finding.fingerprint.clone()),
            Manner::Print | Manner::PrintAndHold => self.output.print_finding(&finding),
        }
        let text = self.run.settings.raises.then(|| self.output.plain_text(&finding));
        Recorded { fingerprint: finding.fingerprint, is_error, is_news, text }
    }

    /// For a crash that its process could not report.
    pub fn record_death(&mut self, mut finding: Finding, pid: u32) {
        self.tests.read_journals();
        self.tests.charge(&mut finding, self.tests.current_test(pid, &None, &[]));
        self.record(finding, pid);
    }

    pub fn add_repeats(&mut self, counters: &[u64]) {
        for (fingerprint, (counter, added)) in &mut self.counted {
            let repeats = counters[counter::REPEATS + *counter as usize];
            if let Some(finding) = self.index.find(self.report, fingerprint).filter(|_| repeats > *added) {
                finding.count = finding.count.saturating_add(repeats - std::mem::replace(added, repeats));
                self.live.is_stale = true;
            }
        }
    }

    pub fn foreign_functions(&self) -> seamsan_report::ForeignFunctions {
        self.declarations.coverage()
    }

    pub fn root_crashed(&self) -> bool {
        self.root_crashed
    }

    /// Prints the errors that no test has shown, and returns the tests that never ended.
    pub fn finish(mut self) -> Vec<String> {
        self.publish_last_counts();
        settings::check_project(self.run);
        // Their blocks were added up test by test.
        self.report.findings.iter_mut().filter(|finding| finding.tests.len() > 1).for_each(Finding::word_totals);
        let unshown = self.report.errors().filter(|finding| self.unshown.contains(&finding.fingerprint));
        unshown.for_each(|finding| self.output.print_finding(finding));
        self.tests.unfinished()
    }
}
