//! `--gc-stress`: collects as a call of C starts, and lets the finalizers run. An object that only that call's
//! arguments were taken from is dead by then, which shows a missing `runtime.KeepAlive`.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::os::{self, Lock};
use seamsan_host::{run, stress, thread};

use super::program::{self, Program};
use super::{arch, frames, names};

/// The runtime's own calls set and clear these, since its variables have no names in a stripped program.
static IS_MARKING: AtomicBool = AtomicBool::new(false);
static HAS_FINALIZERS: AtomicBool = AtomicBool::new(false);
static HAS_CLEANUPS: AtomicBool = AtomicBool::new(false);

/// A caller, its callee, and what that call says. A version or a program lacks some.
const SIGNS: [(&str, &str, &AtomicBool, bool); 5] = [
    ("runtime.freeSpecial", "runtime.queuefinalizer", &HAS_FINALIZERS, true),
    ("runtime.runfinq", "runtime.gopark", &HAS_FINALIZERS, false),
    ("runtime.runFinalizers", "runtime.gopark", &HAS_FINALIZERS, false),
    ("runtime.freeSpecial", "runtime.(*cleanupQueue).enqueue", &HAS_CLEANUPS, true),
    ("runtime.runCleanups", "runtime.(*cleanupQueue).dequeue", &HAS_CLEANUPS, false),
];

/// A kind of `gcTrigger` that has no condition. `runtime.GC` is left out of a program that does not call it.
const UNCONDITIONAL: usize = 3;
/// The first queues finalizers as it sweeps, and the second waits for that sweep.
const CYCLES: usize = 2;
/// In microseconds. A finalizer may wait for a lock that the caller holds.
const MARKING_PATIENCE: u32 = 5_000_000;
const FINALIZER_PATIENCE: u32 = 200_000;
const POLL: u32 = 100;

pub fn start(program: &Program) {
    // A plug-in's calls go through its program's runtime.
    if follow(program).is_none() && program.module.index == 0 {
        run::unwatched("--gc-stress had no effect on a Go program: its runtime is not as expected");
    }
}

fn follow(program: &Program) -> Option<()> {
    let note = |caller, callee, flag, value| {
        let (caller, callee) = (program.function(caller)?, program.function(callee)?.start);
        // SAFETY: the code sets the flag and jumps on.
        unsafe { program.redirect(caller, callee, &arch::setting(flag, value, callee)) }
    };
    note("runtime.gcMarkDone", "runtime.gcMarkTermination", &IS_MARKING, false)?;
    for (caller, callee, flag, value) in SIGNS {
        _ = note(caller, callee, flag, value);
    }
    let (switch, pad) = (program.assembly("runtime.asmcgocall")?, program.assembly("runtime.asmcgocall_landingpad")?);
    // SAFETY: the first such call is made on the thread's own stack, as C's are.
    unsafe { program.redirect(switch, pad.start, &arch::before_c_function(before_call)) }
}

/// Is given the address of the call's arguments, and returns where they lie afterwards.
extern "C" fn before_call(arguments: usize) -> usize {
    /// `runtime.cgocall`, cgo's wrapper, and its caller.
    const INNERMOST: usize = 3;
    let Some((program, before)) = program::calling() else { return arguments };
    let site = (frames::of_call().take(INNERMOST).last(), frames::of_call().find(|&frame| frames::is_own(frame)));
    if !stress::is_due(site) || thread::in_checker(|| may_collect(program)).is_none() {
        return arguments;
    }
    collect(program);
    match program::calling() {
        Some((_, after)) if before.stack.contains(&arguments) => after.stack.end - (before.stack.end - arguments),
        _ => arguments,
    }
}

/// Only cgo's own wrappers are ready for a stack that moves, and not those of functions marked `#cgo nocallback`.
fn may_collect(program: &Program) -> Option<()> {
    if os::variable("GOGC").is_some_and(|percent| percent == b"off") {
        run::unwatched("--gc-stress had no effect on a Go program: GOGC is off");
        return None;
    }
    let wrapper = frames::of_call().nth(1)?;
    frames::describe(wrapper).last().filter(|frame| names::calls_c(&frame.function))?;
    let code = program::at(wrapper)?.table.function_at(wrapper - 1)?.code;
    let forbids_callbacks =
        program.function("runtime.cgoNoCallback").is_some_and(|forbid| arch::find_call(code, forbid.start).is_some());
    let is_finalizer = frames::of_call().flat_map(frames::describe).any(|it| names::runs_finalizers(&it.function));
    (!forbids_callbacks && !is_finalizer).then_some(())
}

fn collect(program: &Program) {
    static COLLECTING: Lock<()> = Lock::new(());
    let (Some(_guard), Some(start)) = (COLLECTING.lock(), program.function("runtime.gcStart")) else { return };
    for _ in 0..CYCLES {
        IS_MARKING.store(true, Relaxed);
        // SAFETY: the function takes a `gcTrigger`, and the wrapper allows callbacks.
        unsafe { program.call_back(start.start, [UNCONDITIONAL, 0, 0]) };
        wait_while(&IS_MARKING, MARKING_PATIENCE);
    }
    wait_while(&HAS_FINALIZERS, FINALIZER_PATIENCE);
    wait_while(&HAS_CLEANUPS, FINALIZER_PATIENCE);
}

fn wait_while(flag: &AtomicBool, patience: u32) {
    (0..patience / POLL).take_while(|_| flag.load(Relaxed)).for_each(|_| os::sleep(POLL));
    flag.store(false, Relaxed);
}
