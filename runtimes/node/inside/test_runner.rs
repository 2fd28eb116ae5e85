//! Starts the adapter for `node:test` as an add-on is loaded. A process without one has no native code to blame.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::os;
use seamsan_host::test_runs::{Concurrency, Script};

use super::v8::Isolate;

const SOURCE: &str = include_str!("follow_tests.js");
static SCRIPT: Script = Script::new("node:test", Concurrency::Tasks);
/// The script has found that the process runs tests, and need not run again for the next add-on.
static HAS_ASKED: AtomicBool = AtomicBool::new(false);

/// # Safety
/// V8 must be free to run JavaScript.
pub unsafe fn follow() {
    let Some(isolate) = Isolate::current().filter(|_| os::tid() == os::pid() && !HAS_ASKED.load(Relaxed)) else {
        return;
    };
    // SAFETY: as the caller promised, and the script catches its errors.
    unsafe { isolate.run_with(SOURCE, ask) };
}

extern "C" fn ask(call: usize) {
    HAS_ASKED.store(true, Relaxed);
    // SAFETY: only the script has this function, and calls it as it should.
    Isolate::current().and_then(|isolate| unsafe { isolate.answer(call, |request| SCRIPT.answer(request)) });
}
