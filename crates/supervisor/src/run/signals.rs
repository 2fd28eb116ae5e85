//! The signals that seamsan passes on to the command.
#![expect(unsafe_code, reason = "nix has no real-time signals, and no safe way to change an action")]

use nix::libc::{self, *};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

/// All that can be caught, but for those that tell of the supervisor's own faults, pipes and limits.
const PASSED_ON: [i32; 15] = [
    SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGCONT, SIGURG, SIGVTALRM, SIGPROF,
    SIGWINCH, SIGIO, SIGPWR,
];
/// gunicorn and Sidekiq take these for commands.
const STOPPING: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

/// Also those that seamsan was started with ignored or blocked, since the command may catch or wait for them.
pub fn catch(with_stopping: bool) -> std::io::Result<SignalsInfo<WithOrigin>> {
    let stopping = STOPPING.into_iter().filter(|_| with_stopping);
    let caught: Vec<_> =
        PASSED_ON.into_iter().chain(stopping).chain(SIGRTMIN()..=SIGRTMAX()).chain([SIGCHLD]).collect();
    let signals = SignalsInfo::new(&caught)?;
    caught.into_iter().flat_map(Signal::try_from).collect::<SigSet>().thread_unblock()?;
    Ok(signals)
}

pub fn send(pid: u32, signal: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid as i32, signal) };
}

/// For a signal from the terminal. If it stops the command, the supervisor stops at once: a command whose child was
/// stopped in the middle of `vfork` never gets to stop itself, and the shell would wait for ever.
pub fn stop_with(command: u32, signal: i32) {
    let status = std::fs::read_to_string(format!("/proc/{command}/status")).unwrap_or_default();
    let is_default = !is_listed(&status, "SigCgt:", signal) && !is_listed(&status, "SigIgn:", signal);
    if let Some(signal) = Signal::try_from(signal).ok().filter(|_| STOPPING.contains(&signal) && is_default) {
        stop_by(signal);
    }
}

/// Whether a set in a process's `status` file has a signal.
pub fn is_listed(status: &str, set: &str, signal: i32) -> bool {
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(set)?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}

/// Stops the supervisor as if it had not caught the signal, until it is continued.
pub fn stop_by(signal: Signal) {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the action that is put back is the one that was there.
    unsafe {
        let caught = sigaction(signal, &default);
        let _ = raise(signal);
        let _ = caught.map(|caught| sigaction(signal, &caught));
    }
}
