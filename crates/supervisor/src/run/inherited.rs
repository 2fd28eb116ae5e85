//! The signals and streams that seamsan was started with, which the command gets as they were.
#![expect(unsafe_code, reason = "only a constructor runs before Rust's start-up, and only `pre_exec` in the child")]

use std::fs::File;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use nix::libc;
use nix::sys::signal::{SigSet, Signal};

struct Signals {
    ignored: Vec<i32>,
    blocked: SigSet,
}

static SIGNALS: OnceLock<Signals> = OnceLock::new();

/// Rust's start-up ignores SIGPIPE, and opens /dev/null for each standard stream that is closed.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        signals();
        // These fill the gaps as well, but close again when the command starts.
        let open = || File::options().read(true).write(true).open("/dev/null").ok();
        while let Some(null) = open().filter(|null| null.as_raw_fd() <= libc::STDERR_FILENO) {
            _ = null.into_raw_fd();
        }
    }
    before_main
};

fn signals() -> &'static Signals {
    let is_ignored = |&signal: &i32| {
        let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: the call only fills in the structure, for which zeros are valid.
        unsafe {
            libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
            action.assume_init().sa_sigaction == libc::SIG_IGN
        }
    };
    SIGNALS.get_or_init(|| Signals {
        ignored: Signal::iterator().map(|signal| signal as i32).filter(is_ignored).collect(),
        blocked: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
    })
}

/// Those of the signals that were not ignored, as under nohup.
pub fn catchable(wanted: &[i32]) -> impl Iterator<Item = i32> {
    wanted.iter().copied().filter(|signal| !signals().ignored.contains(signal))
}

/// Undoes in the child what seamsan has changed for itself.
pub fn pass_on(command: &mut Command) -> &mut Command {
    let Signals { ignored, blocked } = signals();
    // A child starts faster without this step.
    if ignored.is_empty() && blocked.iter().next().is_none() {
        return command;
    }
    // SAFETY: the closure allocates nothing, and both calls are safe between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            ignored.iter().for_each(|&signal| _ = libc::signal(signal, libc::SIG_IGN));
            Ok(blocked.thread_set_mask()?)
        })
    }
}
