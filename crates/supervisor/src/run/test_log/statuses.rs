//! Which test a process is, or is part of, and whether its exit status must show an error.

use seamsan_report::{Finding, Report};
use seamsan_wire::{ERROR_STATUS, RunnerRole, TestHint};

use super::family::{self, Process};
use super::{TestLog, hinted_test, process_tests, stripped};

impl TestLog {
    /// The running test of a followed runner that has started the process, or one of its ancestors.
    pub fn outer_test(&self, pid: u32, hint: &TestHint) -> Option<String> {
        let running = |process: &Process| self.runners.get(&process.pid)?.running_tests().last().cloned();
        hinted_test(hint).or_else(|| family::lineage(pid).iter().skip(1).find_map(running))
    }

    /// Names the test of an error that has none yet, by the process's ancestors. Also notes whose status must show it.
    pub fn charge_to_processes(&mut self, finding: &mut Finding, pid: u32) {
        if !finding.is_error() {
            return;
        }
        let (lineage, role) = (family::lineage(pid), self.runners.get(&pid).map(|runner| runner.role));
        let Some(own) = lineage.first() else { return };
        let as_test = lineage.array_windows().find_map(|[it, parent]| Some((it, process_tests::name(it, parent)?)));
        // pytest would look for such a name among its own tests.
        if finding.tests.is_empty() && role != Some(RunnerRole::Reporter) {
            let in_runner = lineage[1..].iter().find_map(|ancestor| self.only_test_of(ancestor));
            finding.tests.extend(in_runner.or_else(|| as_test.as_ref().map(|(_, name)| name.clone())));
        }
        if role.is_none() {
            finding.help.extend(stripped::advice(own));
        }
        // The status of the command's own process gives way to seamsan's.
        if as_test.is_some() || role == Some(RunnerRole::Program) && lineage.len() > 1 {
            self.debts.entry(own.identity()).or_default();
        }
        // The test's own process prints it, since a child's output may be thrown away.
        if let Some((test, _)) = as_test {
            self.debts.entry(test.identity()).or_default().add(finding.clone());
        }
    }

    /// pytest names its tests in the environment, so a child that has no such name is not a test's.
    fn only_test_of(&self, process: &Process) -> Option<String> {
        let runner = self.runners.get(&process.pid).filter(|runner| runner.role != RunnerRole::Reporter)?;
        runner.choose(&runner.running, &[])
    }

    /// The process has taken these errors for its own runner to print.
    pub(super) fn note_printed(&mut self, pid: u32, errors: &Report) {
        let is_printed = |error: &Finding| errors.findings.iter().any(|it| it.fingerprint == error.fingerprint);
        let debts = self.debts.iter_mut().filter(|(identity, _)| identity.pid == pid);
        debts.for_each(|(_, unprinted)| unprinted.findings.retain(|error| !is_printed(error)));
    }

    /// What a process that is ending is to print, if its status must show an error.
    pub fn last_words(&mut self, pid: u32, is_success: bool, render: impl Fn(&Finding) -> String) -> Option<String> {
        if !self.debts.keys().any(|identity| identity.pid == pid) {
            return None;
        }
        let unprinted = self.debts.remove(&Process::read(pid)?.identity())?;
        let reason = format!("seamsan: this process or a child had an error, so it exits with status {ERROR_STATUS}\n");
        Some(unprinted.findings.iter().map(render).chain(is_success.then_some(reason)).collect())
    }
}
