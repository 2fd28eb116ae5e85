//! Notices that the interpreter begins to drop its modules. No function on that path can be hooked in every build, and
//! a program would see an `atexit` callback. But the first allocation or free after the flag has fallen comes in time.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::leaks;

use super::interpreter::{self, Interpreter};

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// Whether the interpreter has shut down, or is so far in it that the calling thread has no state any more.
pub fn has_ended(interpreter: &Interpreter) -> bool {
    HAS_BEGUN.load(Relaxed) && !interpreter.is_initialised() && interpreter.own_state() == 0
}

/// Whether the program's objects still hold what they did.
pub fn is_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

/// For each allocation or free with no Python frame, of which the interpreter's start has some too.
#[inline(never)]
pub fn notice() {
    let Some(interpreter) = interpreter::get() else { return };
    if interpreter.is_initialised() {
        IS_RUNNING.store(true, Relaxed);
    } else if is_running() && interpreter.has_gil() {
        HAS_BEGUN.store(true, Relaxed);
        leaks::keep_reachable_blocks();
        IS_RUNNING.store(false, Relaxed);
    }
}
