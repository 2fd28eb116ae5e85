//! Which tests each process runs and has run, and which errors those tests have yet to be told of.

mod journal;
pub mod losses;
mod names;
mod process_tests;
mod statuses;
mod stripped;

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use seamsan_report::{Finding, Frame, Report, Severity, Suppressed, Suppressor};
use seamsan_wire::{RunnerRole, TEST_VARIABLE, TestEvent, TestHint};

use super::family::{self, Identity};
use journal::Journal;
use losses::Losses;
use names::is_named_in;

#[derive(Default)]
pub struct TestLog {
    /// The processes that have an adapter.
    runners: BTreeMap<u32, Runner>,
    /// The reason for each test and kind.
    waivers: HashMap<(String, String), String>,
    /// By session and test.
    failures: HashMap<String, BTreeMap<String, Failure>>,
    unfinished: Vec<String>,
    /// The processes whose status must show an error, each with those that it is to print as it ends.
    debts: HashMap<Identity, Report>,
}

#[derive(Default)]
struct Runner {
    session: String,
    role: RunnerRole,
    journal: Option<Journal>,
    /// The name of each test that has begun.
    names: Vec<String>,
    /// Indexes of `names`.
    running: Vec<usize>,
    /// The test that each is part of, if any.
    parents: HashMap<usize, usize>,
    /// What `running` was from each epoch on.
    history: BTreeMap<u32, Vec<usize>>,
    losses: Losses,
    /// The test whose verdict the next scan is for, if that is to judge no other.
    judged: Option<usize>,
}

/// What a test has yet to be told of.
#[derive(Default)]
pub struct Failure {
    pub errors: Report,
    /// How its process died.
    pub death: Option<String>,
}

impl Runner {
    fn running_tests(&self) -> impl Iterator<Item = &String> {
        self.running.iter().map(|&index| &self.names[index])
    }

    /// The innermost test. Of several that ran side by side, the one whose function is on the stack.
    fn choose(&self, tests: &[usize], stack: &[Frame]) -> Option<String> {
        let is_on_stack = |name: &&String| {
            let mut functions = stack.iter().filter(|frame| frame.own).filter_map(|frame| frame.function.as_deref());
            functions.any(|function| is_named_in(function, name))
        };
        let has_no_part = |&&index: &&usize| tests.iter().all(|test| self.parents.get(test) != Some(&index));
        let names: Vec<_> = tests.iter().filter(has_no_part).map(|&index| &self.names[index]).collect();
        match names.iter().copied().filter(|name| names.len() == 1 || is_on_stack(name)).collect::<Vec<_>>()[..] {
            [only] => Some(only.clone()),
            _ => None,
        }
    }
}

impl TestLog {
    /// Returns the name of the process's journal, which is empty if it must do without.
    pub fn join(&mut self, pid: u32, session: String, role: RunnerRole, folder: &Path, epoch: u32) -> String {
        let runner = self.runners.entry(pid).or_default();
        self.unfinished.extend(runner.running_tests().cloned());
        // After `exec`, epochs and sites are counted afresh.
        if runner.history.last_key_value().is_some_and(|(&last, _)| epoch < last) {
            *runner = Runner::default();
        }
        (runner.running, runner.journal) = (Vec::new(), Journal::create(folder).ok());
        (runner.role, runner.judged) = (role, None);
        runner.session.clone_from(&session);
        let file_name = runner.journal.as_ref().map(Journal::file_name);
        self.announce(&session);
        file_name.unwrap_or_default()
    }

    pub fn read_journals(&mut self) {
        let journals = self.runners.iter_mut().filter_map(|(&pid, runner)| Some((pid, runner.journal.as_mut()?)));
        for (pid, events) in journals.map(|(pid, journal)| (pid, journal.new_events())).collect::<Vec<_>>() {
            for event in events {
                self.note(pid, event);
            }
        }
    }

    /// For a process that is ending.
    pub fn close_journal(&mut self, pid: u32) {
        self.runners.entry(pid).and_modify(|runner| runner.journal = None);
    }

    /// Follows the events that need no answer.
    pub fn note(&mut self, pid: u32, event: TestEvent) {
        let runner = self.runners.entry(pid).or_default();
        match event {
            TestEvent::Began { name, epoch } => {
                runner.running.push(runner.names.len());
                runner.names.push(name);
                runner.history.insert(epoch, runner.running.clone());
            }
            TestEvent::Ended { name, epoch } => {
                let position = runner.running_tests().position(|running| *running == name);
                position.map(|position| runner.running.remove(position));
                runner.history.insert(epoch, runner.running.clone());
            }
            TestEvent::PartOf(parent) => {
                let parent = runner.running.iter().copied().find(|&index| runner.names[index] == parent);
                runner.parents.extend(runner.running.last().copied().zip(parent));
            }
            TestEvent::Waives { kind, reason } => {
                self.waivers.extend(runner.running_tests().last().map(|test| ((test.clone(), kind), reason)));
            }
            TestEvent::Judges(epoch) => runner.judged = runner.history.get(&epoch).and_then(|it| it.last().copied()),
            _ => {}
        }
    }

    /// Returns whether the process is to start again. One that a test has started is part of that test, which may well
    /// expect its death.
    pub fn dying(&mut self, pid: u32, how: &str, outer: &TestHint) -> bool {
        let Some(runner) = self.runners.get(&pid).filter(|_| hinted_test(outer).is_none()) else { return false };
        let failures = self.failures.entry(runner.session.clone()).or_default();
        runner.running_tests().for_each(|test| failures.entry(test.clone()).or_default().death = Some(how.into()));
        true
    }

    pub fn has_plug_in(&self, pid: u32) -> bool {
        self.runners.contains_key(&pid)
    }

    /// Whether the process's abort is an error, even if it is deliberate.
    pub fn must_live(&self, pid: u32) -> bool {
        self.runners.get(&pid).is_some_and(|runner| runner.role != RunnerRole::Program)
    }

    /// Whether the user sees the errors that the process takes.
    pub fn shows_errors(&self, pid: u32) -> bool {
        self.runners.get(&pid).is_some_and(|runner| runner.role == RunnerRole::Reporter)
    }

    pub fn losses(&mut self, pid: u32) -> Option<&mut Losses> {
        self.runners.get_mut(&pid).map(|runner| &mut runner.losses)
    }

    /// The test in which something with this stack has just happened.
    pub fn current_test(&self, pid: u32, hint: &TestHint, stack: &[Frame]) -> Option<String> {
        let hinted = hinted_test(hint);
        match self.runners.get(&pid).filter(|runner| !runner.running.is_empty()) {
            Some(runner) if !runner.running_tests().any(|test| Some(test) == hinted.as_ref()) => {
                runner.choose(&runner.running, stack)
            }
            _ => hinted,
        }
    }

    /// The test that allocated a block.
    pub fn test_in_epoch(&self, pid: u32, epoch: u32, hint: &TestHint, stack: &[Frame]) -> Option<String> {
        let Some(runner) = self.runners.get(&pid) else { return hinted_test(hint) };
        runner.choose(runner.history.range(..=epoch).next_back()?.1, stack)
    }

    /// Whether a block that a scan between tests has found lost is to be reported now. A test that still runs may have
    /// left its address with the kernel, and one that has passed is as well served by the scan at exit.
    pub fn is_due(&self, pid: u32, epoch: u32, stack: &[Frame]) -> bool {
        let judged = self.runners.get(&pid).and_then(|runner| runner.names.get(runner.judged?));
        judged.is_none_or(|judged| self.test_in_epoch(pid, epoch, &None, stack).as_ref() == Some(judged))
    }

    /// Names the test in the finding, which becomes a note if the test has waived its kind.
    pub fn charge(&self, finding: &mut Finding, test: Option<String>) {
        let Some(test) = test else { return };
        if let Some(reason) = self.waivers.get(&(test.clone(), finding.kind.name().into()))
            && finding.is_error()
        {
            finding.severity = Severity::Note;
            finding.suppressed = Some(Suppressed { by: Suppressor::Rule, rule: reason.clone(), source: test.clone() });
        }
        finding.tests.insert(test);
    }

    /// Keeps an error of this process for its tests, and returns whether a runner may come for it. A test's child
    /// fails the test only while that runs.
    pub fn fail_tests(&mut self, pid: u32, finding: &Finding) -> bool {
        let mut is_kept = false;
        for test in &finding.tests {
            let is_running_it = |runner: &&Runner| runner.running_tests().any(|running| running == test);
            let runner = self.runners.get(&pid).or_else(|| self.runners.values().find(is_running_it));
            let Some(session) = runner.map(|runner| runner.session.clone()) else { continue };
            self.failures
                .entry(session.clone())
                .or_default()
                .entry(test.clone())
                .or_default()
                .errors
                .add(finding.clone());
            self.announce(&session);
            is_kept = true;
        }
        is_kept
    }

    pub fn take_failure(&mut self, pid: u32, test: &str) -> Option<Failure> {
        let session = self.runners.get(&pid)?.session.clone();
        let failure = self.failures.get_mut(&session)?.remove(test);
        failure.iter().for_each(|failure| self.note_printed(pid, &failure.errors));
        self.announce(&session);
        failure
    }

    /// A test of the process's session that has ended, and has errors to be told of.
    pub fn late_failure(&self, pid: u32) -> Option<String> {
        let session = &self.runners.get(&pid)?.session;
        let runners = || self.runners.values().filter(|runner| runner.session == *session);
        let has_ended = |test: &&String| runners().flat_map(Runner::running_tests).all(|running| running != *test);
        self.failures.get(session)?.keys().find(has_ended).cloned()
    }

    /// Tells a session's processes whether it is worth asking for errors.
    fn announce(&self, session: &str) {
        let has_errors = self.failures.get(session).is_some_and(|failures| !failures.is_empty());
        let runners = self.runners.values().filter(|runner| runner.session == session);
        runners.flat_map(|runner| &runner.journal).for_each(|journal| journal.set_has_errors(has_errors));
    }

    pub fn unfinished(mut self) -> Vec<String> {
        self.read_journals();
        self.unfinished.extend(self.runners.values().flat_map(Runner::running_tests).cloned());
        self.unfinished
    }
}

/// The variable reads "NAME (PHASE)". If seamsan has it too, a test has started seamsan, and that says nothing new.
fn hinted_test(hint: &TestHint) -> Option<String> {
    let inherited = std::env::var_os(TEST_VARIABLE).map(OsStringExt::into_vec);
    let value = String::from_utf8_lossy(hint.as_ref().filter(|_| *hint != inherited)?);
    Some(value.rsplit_once(" (")?.0.to_owned())
}
