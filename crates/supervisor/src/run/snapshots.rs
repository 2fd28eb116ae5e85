//! Has a running process take a snapshot of itself, and waits for the analyst's report of it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use seamsan_platform::blocked_call::{BlockedCall, Harm};

use seamsan_report::Report;
use seamsan_wire::memory::SNAPSHOT_REQUEST;

use super::{WatchList, requests};
use crate::growth::Growth;

/// A thread in the middle of an allocation does not answer, and is asked again.
const STEP: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Snapshots {
    /// Askers take turns.
    turn: Mutex<()>,
    requests: Mutex<HashMap<u32, Request>>,
}

enum Request {
    /// With the system call that the thread was waiting in.
    Sent(Vec<u8>),
    Begun,
    Done(Box<Report>),
}

impl Snapshots {
    fn requests(&self) -> MutexGuard<'_, HashMap<u32, Request>> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Of one process, or of all.
    pub fn take(&self, wanted: Option<u32>, watch_list: &WatchList) -> Result<Report, String> {
        let _turn = self.turn.lock();
        let pids = watch_list.running().into_iter().filter(|&pid| wanted.is_none_or(|wanted| wanted == pid));
        let (mut reports, mut failures) = (Vec::new(), Vec::new());
        for pid in pids {
            match self.take_of(pid, watch_list) {
                Ok(report) => reports.push(report),
                Err(reason) => failures.push(format!("process {pid} {reason}")),
            }
        }
        if reports.is_empty() {
            return Err(failures.pop().unwrap_or_else(|| "the run has no such process that is still watched".into()));
        }
        let mut report = Report { merged_runs: None, ..Report::merge(reports) };
        report.findings.iter_mut().for_each(|finding| finding.commands.clear());
        report.coverage.unwatched.extend(failures);
        Ok(report)
    }

    fn take_of(&self, pid: u32, watch_list: &WatchList) -> Result<Report, &'static str> {
        let start = Instant::now();
        loop {
            let is_running = watch_list.running().contains(&pid);
            let mut requests = self.requests();
            match requests.remove(&pid) {
                Some(Request::Done(report)) => return Ok(*report),
                _ if !is_running => return Err("ended before its snapshot was taken"),
                Some(Request::Begun) => _ = requests.insert(pid, Request::Begun),
                _ if start.elapsed() > PATIENCE => return Err("did not answer; it may be stopped"),
                _ => requests.extend(ask(pid).map(|call| (pid, Request::Sent(call)))),
            }
            drop(requests);
            std::thread::sleep(STEP);
        }
    }

    /// None if nobody waits for it.
    pub fn begin(&self, pid: u32, growth: &Growth) -> Option<Vec<u8>> {
        let mut requests = self.requests();
        let Request::Sent(call) = requests.get_mut(&pid)? else { return None };
        let call = std::mem::take(call);
        requests.insert(pid, Request::Begun);
        drop(requests);
        growth.with_record(pid, |record| record.clock.pause());
        Some(call)
    }

    pub fn finish(&self, pid: u32, report: Report) {
        self.requests().entry(pid).and_modify(|request| *request = Request::Done(Box::new(report)));
    }
}

/// Signals the thread that will notice it least, and returns the system call that it is in.
fn ask(pid: u32) -> Option<Vec<u8>> {
    let describe = |thread: std::fs::DirEntry| {
        let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
        let call = std::fs::read(thread.path().join("syscall")).unwrap_or_default();
        let harm = BlockedCall::parse(&call).map_or(Harm::Possible, BlockedCall::harm);
        requests::would_be_answered(&status).then_some((harm, thread.file_name().to_str()?.parse().ok()?, call))
    };
    let (_, tid, call) = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().filter_map(describe).min()?;
    requests::send(pid, tid, SNAPSHOT_REQUEST).then_some(call)
}
