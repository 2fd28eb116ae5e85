//! Processes that have ended without a report of their own.

use std::collections::BTreeMap;

use nix::libc::SIGABRT;
use seamsan_report::{Ending, Finding, Kind, Severity, file_name};
use signal_hook::low_level::signal_name;

use super::Run;
use super::analyst::Analyst;
use crate::findings::crash_signal_name;

/// `ending` is that of the command's own process, the `root`.
pub fn judge(run: &Run, analyst: &mut Analyst, root: u32, ending: Option<Ending>) {
    let mut deaths = run.watch_list.unreported_deaths();
    deaths.retain(|&(dead, _)| dead != root);
    if let Some(Ending::Signal(signal)) = ending
        && !analyst.root_crashed()
    {
        deaths.push((root, signal));
    }
    analyst.judge_remaining_memory(&deaths);
    let mut signals = BTreeMap::from_iter(deaths);
    for (pid, fault) in run.watch_list.take_fatal_faults() {
        // A handler may also jump back into the program, which ends much later.
        let was_killed = signals.get(&pid).is_some_and(|&signal| crash_signal_name(signal).is_none());
        let has_succeeded = pid == root && ending == Some(Ending::ExitCode(0));
        if !was_killed && !has_succeeded {
            signals.remove(&pid);
            analyst.judge(&fault, pid);
        }
    }
    for (pid, signal) in signals {
        if let Some(finding) = unreported_crash(signal, pid == root) {
            analyst.record_death(finding, pid);
        } else if pid != root && run.settings.check_leaks && !run.watch_list.was_leak_checked(pid) {
            let (program, signal) = (run.watch_list.process(pid).program, signal_name(signal).unwrap_or("a signal"));
            run.watch_list.unwatched(format!("{signal} ended a child, {}, before its leak check", file_name(&program)));
        }
    }
}

/// None if the signal is not that of a crash.
fn unreported_crash(signal: i32, is_root: bool) -> Option<Finding> {
    let (subject, name) = (if is_root { "the program" } else { "a child" }, crash_signal_name(signal)?);
    let mut finding = Finding::new(Kind::Crash, format!("{subject} died of {name}, and its stack could not be taken"));
    finding.help.push(
        "the signal may have been blocked, as it is in a timer's callback. Or the stack overflowed on a thread that \
         pthread_create did not make, or a handler of the program's own ended it."
            .into(),
    );
    // Death tests abort on purpose.
    if !is_root && signal == SIGABRT {
        finding.severity = Severity::Note;
    }
    Some(finding)
}
