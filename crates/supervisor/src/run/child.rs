//! The command's own process: starting it, passing signals on to it, and ending as it did.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{Pid, getpgid, getppid, getsid};
use seamsan_report::Ending;
use seamsan_wire::RUN_VARIABLE;
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::program::Refusal;
use super::{Attached, WatchList, inherited, library, signals};

/// The limits on open files that seamsan was started with.
static GIVEN_FILE_LIMITS: LazyLock<Option<(u64, u64)>> = LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).ok());

/// The supervisor holds every module open. The command keeps the limit that it was given.
pub fn limit_files(choose: fn(u64, u64) -> u64) {
    GIVEN_FILE_LIMITS.map(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, choose(soft, hard), hard));
}

/// How the command is started. By default it has seamsan's own streams, and all the time it wants.
#[derive(Default)]
pub struct Launch {
    pub input: Option<Stdio>,
    /// For its output and its errors.
    pub output: Option<[Stdio; 2]>,
    pub deadline: Option<Instant>,
    /// The command is running already, and waits to be let in.
    pub attached: Option<Attached>,
}

pub struct Child {
    deadline: Option<Instant>,
    process: std::process::Child,
    signals: SignalsInfo<WithOrigin>,
}

impl Child {
    pub fn spawn(command: &[OsString], library: &Path, run_folder: &Path, launch: Launch) -> Result<Self> {
        // A deadline must pass even while the command is stopped.
        let signals = signals::catch(launch.deadline.is_none()).context("can't catch signals")?;
        limit_files(u64::min);
        let [output, errors] = launch.output.unwrap_or_else(|| [Stdio::inherit(), Stdio::inherit()]);
        let process = inherited::pass_on(&mut Command::new(&command[0]))
            .args(&command[1..])
            .env("LD_PRELOAD", preload_list(library))
            .env(RUN_VARIABLE, run_folder)
            .envs(crate::ipython::environment(command, run_folder)?)
            .stdin(launch.input.unwrap_or_else(Stdio::inherit))
            .stdout(output)
            .stderr(errors)
            .spawn()
            .map_err(|error| Refusal::to_spawn(&command[0], error))?;
        limit_files(u64::max);
        Ok(Self { process, signals, deadline: launch.deadline })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Returns how the command ended, and whether that was because its deadline had passed.
    pub fn wait(&mut self, watch_list: &WatchList) -> Result<(Ending, bool)> {
        let Some(deadline) = self.deadline else { return Ok((self.wait_for_end(watch_list)?, false)) };
        let (pid, (ended, has_ended)) = (Pid::from_raw(self.pid() as i32), mpsc::channel::<()>());
        let timer = std::thread::spawn(move || {
            let left = deadline.saturating_duration_since(Instant::now());
            let is_late = has_ended.recv_timeout(left) == Err(RecvTimeoutError::Timeout);
            is_late.then(|| kill_tree(pid)).is_some()
        });
        let ending = self.wait_for_end(watch_list);
        drop(ended);
        Ok((ending?, timer.join().expect("the timer does not panic")))
    }

    /// For the time after the command has ended: whether seamsan was told to stop, or the deadline has passed.
    pub fn is_interrupted(&mut self) -> bool {
        let stops = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.signals.pending().any(|origin| inherited::catchable(&stops).any(|stop| stop == origin.signal))
    }

    fn wait_for_end(&mut self, watch_list: &WatchList) -> Result<Ending> {
        loop {
            if let Some(status) = self.process.try_wait().context("can't wait for the command")? {
                return Ok(status.signal().map_or(Ending::ExitCode(status.code().unwrap_or(0)), Ending::Signal));
            }
            // A deadline stops the command only to kill it.
            if self.deadline.is_none() {
                share_stop(Pid::from_raw(self.pid() as i32));
            }
            let origins: Vec<_> = self.signals.wait().collect();
            let is_continued = origins.iter().any(|origin| origin.signal == SIGCONT);
            for origin in origins {
                // A signal from the terminal, or from the program to its own group, has reached the command already.
                let is_for_us_alone = match origin.process {
                    Some(sender) => !watch_list.knows(sender.pid as u32),
                    None => matches!(origin.signal, SIGHUP | SIGALRM),
                };
                if origin.signal != SIGCHLD && is_for_us_alone {
                    signals::send(self.pid(), origin.signal);
                } else if origin.process.is_none() && !is_continued {
                    signals::stop_with(self.pid(), origin.signal);
                }
            }
            if std::process::id() == 1 {
                reap_orphans(self.pid(), watch_list);
            }
        }
    }
}

/// A program that reads Ctrl-Z as a key may stop only itself. The shell watches seamsan, and would never take the
/// terminal back. Without such a shell, nobody would continue seamsan.
fn share_stop(command: Pid) {
    if let Ok(WaitStatus::Stopped(_, signal)) = waitid(Id::Pid(command), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG)
        && is_job_of_a_shell()
    {
        signals::stop_by(signal);
        let _ = kill(command, Signal::SIGCONT);
    }
}

/// A container's first process inherits them.
fn reap_orphans(command: u32, watch_list: &WatchList) {
    /// A child that the supervisor has started for itself is reaped by its own thread long before.
    const GRACE: Duration = Duration::from_millis(100);
    let ended = || waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT).ok()?.pid();
    while let Some(pid) = ended().filter(|pid| pid.as_raw() as u32 != command) {
        if !watch_list.knows(pid.as_raw() as u32) {
            std::thread::sleep(GRACE);
        }
        let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
    }
}

fn is_job_of_a_shell() -> bool {
    let parent = Some(getppid());
    getsid(parent) == getsid(None) && getpgid(parent) != getpgid(None) && std::fs::File::open("/dev/tty").is_ok()
}

/// Each process is stopped first, so that it starts no further child.
fn kill_tree(pid: Pid) {
    let _ = kill(pid, Signal::SIGSTOP);
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    for children in threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()) {
        children.split_whitespace().filter_map(|child| child.parse().ok()).map(Pid::from_raw).for_each(kill_tree);
    }
    let _ = kill(pid, Signal::SIGKILL);
}

/// The library first, then the user's own, less the library of a seamsan that is watching this one.
fn preload_list(library: &Path) -> OsString {
    let inherited = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = inherited.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    let others = others.filter(|entry| !entry.is_empty() && !Path::new(entry).ends_with(library::FILE_NAME));
    [library.as_os_str()].into_iter().chain(others).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// Exits with the command's status, or dies of its signal.
pub fn end_like(ending: Ending) -> ExitCode {
    match ending {
        Ending::ExitCode(code) => ExitCode::from(code as u8),
        Ending::Signal(signal) => {
            // A core dump of the supervisor would overwrite the command's.
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            if signal_hook::low_level::emulate_default_handler(signal).is_err() {
                let _ = signal_hook::low_level::raise(signal);
            }
            ExitCode::from(128 + signal as u8)
        }
    }
}
