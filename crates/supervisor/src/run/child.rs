//! The command's own process: starting it, passing signals on to it, and ending as it did.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use seamsan_report::Ending;
use seamsan_wire::RUN_VARIABLE;
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::program::Refusal;
use super::{WatchList, library};

const PASSED_ON: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

pub struct Child {
    process: std::process::Child,
    signals: SignalsInfo<WithOrigin>,
}

impl Child {
    pub fn spawn(command: &[OsString], library: &Path, run_folder: &Path) -> Result<Self> {
        // A signal that is ignored, as under nohup, must stay so for the command; catching it would undo that.
        let ignored = ignored_signals();
        let caught = PASSED_ON.into_iter().filter(|signal| ignored & 1 << (signal - 1) == 0).chain([SIGCHLD]);
        let signals = SignalsInfo::new(caught).context("can't catch signals")?;
        let process = Command::new(&command[0])
            .args(&command[1..])
            .env("LD_PRELOAD", preload_list(library))
            .env(RUN_VARIABLE, run_folder)
            .spawn()
            .map_err(|error| Refusal::to_spawn(&command[0], error))?;
        // The supervisor holds every module open. The command keeps the limit that it was given.
        if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        }
        Ok(Self { process, signals })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn wait(mut self, watch_list: &WatchList) -> Result<Ending> {
        loop {
            if let Some(status) = self.process.try_wait().context("can't wait for the command")? {
                return Ok(status.signal().map_or(Ending::ExitCode(status.code().unwrap_or(0)), Ending::Signal));
            }
            for origin in self.signals.wait() {
                // A signal from the terminal, or from the program to its own group, has reached the command already.
                let is_for_us_alone = match origin.process {
                    Some(sender) => !watch_list.knows(sender.pid as u32),
                    None => matches!(origin.signal, SIGHUP | SIGALRM),
                };
                if origin.signal != SIGCHLD && is_for_us_alone {
                    let _ = kill(Pid::from_raw(self.process.id() as i32), Signal::try_from(origin.signal).ok());
                }
            }
        }
    }
}

fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok()).unwrap_or(0)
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
