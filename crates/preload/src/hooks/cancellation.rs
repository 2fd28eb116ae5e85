//! A thread that can be cancelled at any instruction may be in a module's copy then, and must be unwound all the same.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_checks::signals::handlers;
use seamsan_platform::{next, original};
use seamsan_process::copies;

use super::exporting::export_before;

const PTHREAD_CANCEL_ASYNCHRONOUS: c_int = 1;

static IS_POSSIBLE: AtomicBool = AtomicBool::new(false);
static IS_WRAPPED: AtomicBool = AtomicBool::new(false);

export_before! {
    pthread_setcanceltype => |call, _| {
        IS_POSSIBLE.fetch_or(call.arguments[0] as c_int == PTHREAD_CANCEL_ASYNCHRONOUS, Relaxed);
    };
    pthread_cancel => |_, _| {
        if IS_POSSIBLE.load(Relaxed) && copies::exist() && !IS_WRAPPED.swap(true, Relaxed) {
            cancel_a_spare_thread();
            handlers::wrap(handlers::SIGCANCEL);
        }
    };
}

/// The C library installs its handler in the first `pthread_cancel`, which also sends the signal.
fn cancel_a_spare_thread() {
    let mut thread = 0usize;
    // SAFETY: `pause` ignores its argument, and is a cancellation point.
    unsafe {
        if next!(pthread_create).call([&raw mut thread as usize, 0, original!(pause).address(), 0]) as c_int == 0 {
            next!(pthread_detach).call([thread]);
            next!(pthread_cancel).call([thread]);
        }
    }
}
