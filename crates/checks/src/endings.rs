//! Makes the last checks when a signal ends the process that the program has no handler for, as Ctrl-C does.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use seamsan_platform::arch::SignalFrame;
use seamsan_platform::signals::{Action, bit, change_kernel_mask, kernel_action, swap_kernel_action};
use seamsan_platform::{os, signal_handler};
use seamsan_process::run;

use crate::{leaks, life, signals, thread};

const SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// The handler needs these. A second signal must get through, and ends the process at once.
pub const FLAGS: c_int = libc::SA_ONSTACK | libc::SA_NODEFER;
/// A thread that is in the middle of an allocation is asked again so often, so much later.
const TRIES: u32 = 200;
const RETRY: Duration = Duration::from_micros(200);
/// The process ends after this long, whatever has become of the checks.
const PATIENCE: Duration = Duration::from_secs(20);

signal_handler!(fn on_ending => end);

pub fn start() {
    SIGNALS.into_iter().for_each(watch);
}

/// Call this after the program has changed a signal's action.
pub fn watch(signal: c_int) {
    // The first process of a namespace ignores what it has no handler for.
    if SIGNALS.contains(&signal) && run::settings().check_leaks && life::owns_memory() && os::pid() != 1 {
        let action = kernel_action(signal);
        if action.handler == libc::SIG_DFL {
            let (handler, flags) = (on_ending as *const () as usize, action.flags | FLAGS);
            // SAFETY: the handler finds all three arguments, whatever the flags say.
            unsafe { swap_kernel_action(signal, Some(Action { handler, flags, ..action })) };
        }
    }
}

/// Whether a handler stands for the default action.
pub fn is_ours(handler: usize) -> bool {
    handler == on_ending as *const () as usize
}

extern "C" fn end(signal: c_int, info: usize, context: usize) {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    if SignalFrame::is_genuine(info, context) && life::owns_memory() {
        let is_busy = thread::existing().is_some_and(|thread| thread.is_in_pool() || thread.is_in_checker());
        if is_busy && TRIED.fetch_add(1, Relaxed) < TRIES && os::signal_later(signal, RETRY) {
            return;
        }
        // SAFETY: the action has no handler.
        SIGNALS.into_iter().filter(|&it| is_ours(kernel_action(it).handler)).for_each(|it| unsafe {
            swap_kernel_action(it, Some(Action::default()));
        });
        if os::signal_later(signal, PATIENCE) {
            // SAFETY: it is this handler's own.
            let frame = unsafe { SignalFrame::new(context) };
            signals::with_room(&mut || leaks::check_at_signal(frame));
        }
    }
    os::raise_with_default_action(signal);
    // A signal that was let in only for the time of a call, such as `sigsuspend`, is blocked again after the handler.
    change_kernel_mask(libc::SIG_UNBLOCK, bit(signal));
}
