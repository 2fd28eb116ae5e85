//! `--gc-stress`: collects as a P/Invoke's function starts, and lets the finalizers run. An object that only the
//! call's arguments were taken from is dead by then, which shows a missing `GC.KeepAlive`.

use core::time::Duration;

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::{os, run, stacks, stress, thread};

use super::info::{self, Info};
use super::{helper, launch};

/// A finalizer may wait for a lock that the caller holds, and `SuppressGCTransition` keeps the collector waiting.
const PATIENCE: Duration = Duration::from_secs(1);
/// The marshalling stub, its caller, and the caller of that wrapper.
const SITE_FRAMES: usize = 3;

static BEFORE_CALL: Hook = Hook { enter: before_call, leave: None };

/// What is to be called in a function's place.
pub fn before(function: usize) -> Option<usize> {
    hooks::hooked(function, &BEFORE_CALL)
}

fn before_call(call: &mut HeldCall, function: usize) -> usize {
    let frames = stacks::frames(call.caller().cursor()).take(SITE_FRAMES);
    if stress::is_due(frames.fold(function as u64, |site, frame| stacks::mix(site, frame.pc as u64))) {
        thread::in_checker(|| !is_finalizer_thread() && helper::run(collect, PATIENCE));
    }
    function
}

fn is_finalizer_thread() -> bool {
    os::read_file(b"/proc/thread-self/comm").is_ok_and(|name| name.starts_with(b".NET Finalizer"))
}

fn collect() {
    let wait = info::get().and_then(Info::collect).and_then(|()| launch::collector_method(c"WaitForPendingFinalizers"));
    match wait {
        // SAFETY: the method takes nothing.
        Some(wait) => _ = unsafe { call_address(wait, []) },
        None => run::unwatched("--gc-stress had no effect on .NET: its collector could not be called"),
    }
}
