//! A run whose first process has started the supervisor, and so is not its child.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use seamsan_report::Ending;
use seamsan_wire::counter;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::WatchList;
use super::folder::RunFolder;
use super::life::Life;
use super::stragglers::FORK_WAIT;

/// How soon the end of a process that says no word is noticed.
const POLL: Duration = Duration::from_millis(250);

pub struct Attached {
    pub pid: u32,
    pub library: PathBuf,
}

/// The status of each process that is about to exit.
#[derive(Default)]
pub struct Departures {
    statuses: Mutex<HashMap<u32, i32>>,
    changed: Condvar,
}

impl Departures {
    /// The last process waits until the supervisor has ended, since its container or its job may end with it.
    pub fn note(&self, pid: u32, status: i32, connection: UnixStream, watch_list: &WatchList) {
        let (mut statuses, running) =
            (self.statuses.lock().unwrap_or_else(PoisonError::into_inner), watch_list.alive());
        statuses.retain(|pid, _| running.contains(pid));
        statuses.insert(pid, status);
        // One that comes by the mailbox has a thread that waits for the answer.
        let is_direct = connection.local_addr().is_ok_and(|address| !address.is_unnamed());
        if is_direct && running.iter().all(|pid| statuses.contains_key(pid)) {
            let _ = std::thread::Builder::new().spawn(move || {
                std::thread::sleep(Self::LONGEST_HOLD);
                drop(connection);
            });
        }
        self.changed.notify_all();
    }

    /// It has not been the last, if it was forking.
    const LONGEST_HOLD: Duration = Duration::from_secs(2);
}

impl Attached {
    /// Lets the process start.
    pub fn admit(&self, folder: &RunFolder, watch_list: &WatchList) -> Result<Life> {
        // A service manager sends these to every process, and the others have yet to make their last checks.
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::new(AtomicBool::new(false))).context("can't catch signals")?;
        }
        watch_list.started(self.pid, &std::fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default());
        let (life, mut output) = (Life::of(self.pid), std::io::stdout());
        output.write_all(folder.path().as_os_str().as_bytes()).and_then(|()| output.flush())?;
        nix::unistd::dup2_stdout(std::fs::File::options().write(true).open("/dev/null")?)?;
        Ok(life)
    }

    /// Waits for all processes of the run, since the first may leave a daemon behind. Returns how that one ended, if known.
    pub fn wait(
        &self,
        life: &Life,
        folder: &RunFolder,
        watch_list: &WatchList,
        departures: &Departures,
    ) -> Option<Ending> {
        let mut statuses = departures.statuses.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut status, mut last_seen) = (None, Instant::now());
        loop {
            status = status.or(statuses.get(&self.pid).copied());
            let is_forking = folder.counters().is_ok_and(|it| it[counter::FORKS_BEGUN] > it[counter::FORKS_ENDED]);
            if watch_list.alive().iter().any(|pid| !statuses.contains_key(pid)) {
                last_seen = Instant::now();
            } else if !is_forking || last_seen.elapsed() > FORK_WAIT {
                let signal = || life.fatal_signal().map(Ending::Signal);
                return status.map(|status| Ending::ExitCode(status & 0xFF)).or_else(signal);
            }
            statuses = departures.changed.wait_timeout(statuses, POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
