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
