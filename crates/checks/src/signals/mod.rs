//! Stays first for the signals of a crash, while the program sees and gets the handlers that it installed.

pub(crate) mod copied_code;
pub mod cut_pointers;
mod delivery;
mod faults;
mod handled;
pub mod handlers;
mod heap_faults;
pub mod mask;
pub mod requests;

use core::ffi::c_int;
use core::sync::atomic::{
    AtomicI32, AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use seamsan_platform::signals::{Action, NEVER_BLOCKED, bit, change_kernel_mask, kernel_action, swap_kernel_action};

use crate::thread;

pub use faults::report_exit_from_fault;

pub const WATCHED: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];
struct SharedAction {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

static PROGRAM_ACTIONS: [SharedAction; 12] =
    [const { SharedAction { handler: AtomicUsize::new(0), flags: AtomicI32::new(0), mask: AtomicU64::new(0) } }; _];

/// What the program believes to be installed for a watched signal.
pub fn program_action(signal: c_int) -> Action {
    let action = &PROGRAM_ACTIONS[signal as usize];
    Action { handler: action.handler.load(Acquire), flags: action.flags.load(Relaxed), mask: action.mask.load(Relaxed) }
}

/// # Safety
/// The program must have asked for this action.
pub unsafe fn set_program_action(signal: c_int, action: Action) {
    let shared = &PROGRAM_ACTIONS[signal as usize];
    shared.flags.store(action.flags, Relaxed);
    shared.mask.store(action.mask, Relaxed);
    shared.handler.store(action.handler, Release);
    let never_deferred = if bit(signal) & NEVER_BLOCKED != 0 { libc::SA_NODEFER } else { 0 };
    // The program's handler is called from ours, so ours runs on the stack and with the mask that it asked for.
    let flags = match action.handler {
        // An ignored signal stays ignored across `exec`.
        libc::SIG_IGN if never_deferred == 0 => {
            // SAFETY: it has no handler.
            unsafe { swap_kernel_action(signal, Some(action)) };
            return;
        }
        libc::SIG_DFL | libc::SIG_IGN => libc::SA_ONSTACK | libc::SA_RESTART,
        _ => action.flags & (libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER),
    };
    let (handler, mask) = (faults::on_signal as *const () as usize, action.mask & !NEVER_BLOCKED);
    // SAFETY: this handler takes all three arguments.
    unsafe {
        swap_kernel_action(signal, Some(Action { handler, flags: flags | never_deferred | libc::SA_SIGINFO, mask }))
    };
}

pub fn install() {
    for signal in WATCHED {
        // SAFETY: the action is installed already.
        unsafe { set_program_action(signal, kernel_action(signal)) };
    }
}

/// Runs a call that starts a program, with the faults blocked and ignored as this program believes them to be.
pub fn handing_over<T>(start: impl FnOnce() -> T) -> T {
    let is_ignored = |&signal: &c_int| {
        program_action(signal).handler == libc::SIG_IGN
            && kernel_action(signal).handler == faults::on_signal as *const () as usize
    };
    // SAFETY: that action has no handler.
    let ignore = |signal| (signal, unsafe { swap_kernel_action(signal, Some(program_action(signal))) });
    let replaced = [libc::SIGSEGV, libc::SIGBUS].map(|signal| Some(signal).filter(is_ignored).map(ignore));
    let mask = Some(mask::believed()).filter(|&blocked| blocked != 0).map(|it| change_kernel_mask(libc::SIG_BLOCK, it));
    let result = start();
    mask.map(|mask| change_kernel_mask(libc::SIG_SETMASK, mask));
    // SAFETY: these were installed before.
    replaced.into_iter().flatten().for_each(|(signal, action)| _ = unsafe { swap_kernel_action(signal, Some(action)) });
    result
}

/// Takes the faults back from a handler that was installed by a raw system call.
pub fn reclaim_faults() {
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        let installed = kernel_action(signal);
        if installed.handler != faults::on_signal as *const () as usize {
            // SAFETY: the action is installed already.
            unsafe { set_program_action(signal, installed) };
        }
    }
    change_kernel_mask(libc::SIG_UNBLOCK, NEVER_BLOCKED);
}

/// Runs work that needs more room than a small signal stack has.
#[inline(never)]
pub fn with_room(work: &mut dyn FnMut()) {
    if thread::is_on_small_stack() {
        thread::current().signals.stack.on_own(work)
    } else {
        core::hint::black_box(work)()
    }
}
