//! Runs a collection, and waits until the Cleaners and finalizers that it set off are done.
//!
//! It only watches the threads that run them. Calling Java to wait would use up the caller's interrupt, and would
//! never return if a Cleaner needs a lock that the caller holds.

use alloc::{format, vec::Vec};

use seamsan_host::os;

use super::classes::Frame;
use super::hotspot::JavaThread;
use super::jni::{Env, Object};
use super::jvmti::Jvmti;
use super::trace;

const DEPTH: usize = 64;
/// Enough to see `ReferenceQueue.remove` below the frames in which it waits.
const IDLE_DEPTH: usize = 12;
const POLL_MICROSECONDS: u32 = 200;
/// How many looks in a row must find all threads idle, or some waiting for something else; and how many in all.
const IDLE_POLLS: u32 = 2;
const STALLED_POLLS: u32 = 100;
const MAX_POLLS: u32 = 5000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Idle,
    Stalled,
    Busy,
}

fn awaits_garbage(frame: &Frame) -> bool {
    frame.is("java/lang/ref/ReferenceQueue", "remove")
        || frame.is("java/lang/ref/NativeReferenceQueue", "remove")
        || frame.is("java/lang/ref/Reference", "waitForReferencePendingList")
}

pub fn runs_cleaners(frames: &[Frame]) -> bool {
    frames.iter().any(|frame| {
        frame.is("java/lang/ref/Reference$ReferenceHandler", "run")
            || frame.is("java/lang/ref/Finalizer$FinalizerThread", "run")
            || frame.is("jdk/internal/ref/CleanerImpl", "run")
    })
}

pub fn collect(env: Env, java_thread: JavaThread) {
    let jvmti = Jvmti::get();
    if runs_cleaners(&trace::whole(java_thread, DEPTH)) {
        return;
    }
    env.with_locals(16, || {
        // Libraries such as JNA have threads of their own that wait on a queue.
        let is_cleaner = |frames: &[Frame]| runs_cleaners(frames) || frames.iter().any(awaits_garbage);
        let stacks = jvmti.all_stacks(DEPTH).into_iter().filter(|stack| is_cleaner(&trace::frames_of(&stack.frames)));
        let cleaners: Vec<_> = stacks.map(|stack| stack.thread).collect();
        if jvmti.collect_garbage().is_some() {
            wait_for(&cleaners, java_thread);
        }
    });
}

fn wait_for(cleaners: &[Object], java_thread: JavaThread) {
    let (mut last, mut repeats) = (Progress::Busy, 0);
    for _ in 0..MAX_POLLS {
        let backlog = if java_thread.has_pending_references() { Progress::Stalled } else { Progress::Idle };
        let now = cleaners.iter().map(|&thread| progress(thread)).fold(backlog, Progress::max);
        (last, repeats) = (now, if now == last { repeats + 1 } else { 1 });
        if matches!((now, repeats), (Progress::Idle, IDLE_POLLS) | (Progress::Stalled, STALLED_POLLS)) {
            return;
        }
        os::sleep(POLL_MICROSECONDS);
    }
}

fn progress(thread: Object) -> Progress {
    let jvmti = Jvmti::get();
    // To Java, a thread that was woken still waits until it gets a processor.
    if jvmti.tid(thread).is_some_and(is_awake) {
        return Progress::Busy;
    }
    let frames = trace::frames_of(&jvmti.stack(thread, IDLE_DEPTH));
    match frames.is_empty() || frames.iter().any(awaits_garbage) {
        true => Progress::Idle,
        false if jvmti.is_runnable(thread) => Progress::Busy,
        false => Progress::Stalled,
    }
}

fn is_awake(tid: u32) -> bool {
    let status = os::read_file(format!("/proc/self/task/{tid}/stat").as_bytes()).unwrap_or_default();
    status.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" R"))
}
