//! Which test each process is running, and which errors that test has yet to be told of.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStringExt;

use seamsan_report::{Finding, Report, Severity, Suppressed, Suppressor};
use seamsan_wire::{TEST_VARIABLE, TestHint};

#[derive(Default)]
pub struct TestLog {
    /// For each process with the plug-in, its tests by their epochs.
    history: HashMap<u32, HashMap<u32, String>>,
    running: BTreeMap<u32, RunningTest>,
    /// The reason for each test and kind.
    waivers: HashMap<(String, String), String>,
}

struct RunningTest {
    name: String,
    errors: Report,
}

impl TestLog {
    pub fn begin(&mut self, pid: u32, name: String, epoch: u32) {
        self.history.entry(pid).or_default().insert(epoch, name.clone());
        self.running.insert(pid, RunningTest { name, errors: Report::default() });
    }

    pub fn waive(&mut self, pid: u32, kind: String, reason: String) {
        if let Some(test) = self.running.get(&pid) {
            self.waivers.insert((test.name.clone(), kind), reason);
        }
    }

    pub fn end(&mut self, pid: u32) {
        self.running.remove(&pid);
    }

    pub fn has_plug_in(&self, pid: u32) -> bool {
        self.history.contains_key(&pid)
    }

    pub fn is_in_test(&self, pid: u32) -> bool {
        self.running.contains_key(&pid)
    }

    pub fn current_test(&self, pid: u32, hint: &TestHint) -> Option<String> {
        self.running.get(&pid).map(|test| test.name.clone()).or_else(|| hinted_test(hint))
    }

    /// The test that allocated a block.
    pub fn test_in_epoch(&self, pid: u32, epoch: u32, hint: &TestHint) -> Option<String> {
        self.history.get(&pid).map_or_else(|| hinted_test(hint), |tests| tests.get(&epoch).cloned())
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

    /// Returns whether any of the finding's tests is still running.
    pub fn fail_running_tests(&mut self, finding: &Finding) -> bool {
        let tests = self.running.values_mut().filter(|test| finding.tests.contains(&test.name));
        tests.map(|test| test.errors.add(finding.clone())).count() > 0
    }

    pub fn take_errors(&mut self, pid: u32) -> Vec<Finding> {
        self.running.get_mut(&pid).map(|test| std::mem::take(&mut test.errors.findings)).unwrap_or_default()
    }

    pub fn unfinished(self) -> Vec<String> {
        self.running.into_values().map(|test| test.name).collect()
    }
}

/// The variable reads "NAME (PHASE)". If seamsan has it too, a test has started seamsan, and that says nothing new.
fn hinted_test(hint: &TestHint) -> Option<String> {
    let inherited = std::env::var_os(TEST_VARIABLE).map(OsStringExt::into_vec);
    let value = String::from_utf8_lossy(hint.as_ref().filter(|_| *hint != inherited)?);
    Some(value.rsplit_once(" (")?.0.to_owned())
}
