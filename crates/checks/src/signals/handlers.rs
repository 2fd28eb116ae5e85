//! Once a module has a copy, the program's handlers for all other signals are called by way of this library, which shows
//! them the module's addresses.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_platform::arch::{SignalFrame, call_address};
use seamsan_platform::signals::{Action, kernel_action, swap_kernel_action};
use seamsan_platform::{holding, loader};
use seamsan_process::copies;

use super::{WATCHED, copied_code};

const SIGNALS: usize = 65;
/// The C library's, by which it cancels a thread. The next is its other one, which never unwinds.
pub const SIGCANCEL: c_int = 32;

static HANDLERS: [AtomicUsize; SIGNALS] = [const { AtomicUsize::new(0) }; _];
static WAS_IN_COPY: [AtomicBool; SIGNALS] = [const { AtomicBool::new(false) }; _];

// Until a signal has come inside a copy, no frame of ours stays on the stack. From then on any handler may go back there.
holding!(fn forward => |call| {
    call.complete_signal_arguments();
    let [signal, info, context, ..] = call.arguments;
    // SAFETY: it is this handler's own.
    let is_in_copy = || copies::at(unsafe { SignalFrame::new(context) }.pc()).is_some();
    let was_in_copy = &WAS_IN_COPY[signal as u8 as usize % SIGNALS];
    if SignalFrame::is_genuine(info, context) && (was_in_copy.load(Relaxed) || is_in_copy()) {
        was_in_copy.store(true, Relaxed);
        return forward_from_copy as *const () as usize;
    }
    HANDLERS[signal as u8 as usize % SIGNALS].load(Relaxed)
});

extern "C" fn forward_from_copy(signal: c_int, info: usize, context: usize) {
    let handler = HANDLERS[signal as usize].load(Relaxed);
    // SAFETY: the frame is this handler's own, and the program installed the function for this signal.
    unsafe {
        copied_code::as_in_module(SignalFrame::new(context), || {
            core::hint::black_box(call_address(handler, [signal as usize, info, context]));
        })
    };
}

/// The handler that the program is to see in place of one that the kernel has. Ask before [`wrap`] changes it.
pub fn unwrapped(signal: c_int, handler: usize) -> usize {
    let own = HANDLERS.get(signal as usize).filter(|_| handler == forward as *const () as usize);
    own.map_or(handler, |own| own.load(Relaxed))
}

/// Call this after the program has installed a handler.
pub fn wrap(signal: c_int) {
    if !copies::exist() || WATCHED.contains(&signal) || signal == SIGCANCEL + 1 {
        return;
    }
    let (action, handler) = (kernel_action(signal), forward as *const () as usize);
    if let Some(own) = HANDLERS.get(signal as usize)
        && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.handler)
        && !loader::is_own(action.handler)
    {
        own.store(action.handler, Relaxed);
        // SAFETY: it passes its arguments on.
        unsafe { swap_kernel_action(signal, Some(Action { handler, ..action })) };
    }
}

pub fn wrap_all() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Relaxed) {
        (1..SIGNALS as c_int).for_each(wrap);
    }
}
