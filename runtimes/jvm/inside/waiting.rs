//! Finds the Java caller on whose behalf a native worker thread runs.

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::ffi::c_void;
use core::ptr::null_mut;

use once_cell::race::OnceBox;

use super::classes::Frame;
use super::jvmti::Jvmti;
use super::{collector, hotspot, trace};
use crate::hooks::next::next;
use crate::{os, thread};

const DEPTH: usize = 512;
const PATIENCE_MILLISECONDS: u32 = 10_000;

type Answer = OnceBox<Vec<Frame>>;

/// The caller may be in a signal handler, where it can't join the JVM, so a new thread asks for it.
pub fn frames() -> Vec<Frame> {
    if !hotspot::is_running() || hotspot::JavaThread::current().is_some_and(|thread| !thread.is_in_native()) {
        return Vec::new();
    }
    let (answer, mut helper) = (Arc::new(Answer::new()), 0usize);
    // SAFETY: the new thread takes over the second reference, and nothing joins it.
    unsafe {
        let start =
            [&raw mut helper as usize, 0, ask_jvm as *const () as usize, Arc::into_raw(answer.clone()) as usize];
        if next!(pthread_create).call(start) as i32 != 0 {
            return Vec::new();
        }
        next!(pthread_detach).call([helper]);
    }
    (0..PATIENCE_MILLISECONDS).take_while(|_| answer.get().is_none()).for_each(|_| os::sleep(1000));
    answer.get().cloned().unwrap_or_default()
}

extern "C" fn ask_jvm(answer: *mut c_void) -> *mut c_void {
    // SAFETY: `frames` passed this reference on.
    let answer = unsafe { Arc::from_raw(answer as *const Answer) };
    let frames = thread::current().in_checker(|| Jvmti::get().vm.attached(|_| only_caller()));
    let _ = answer.set(Box::new(frames.flatten().unwrap_or_default()));
    null_mut()
}

/// If threads are in native calls from different lines, any choice could blame the wrong one.
fn only_caller() -> Option<Vec<Frame>> {
    let in_native = Jvmti::get().all_stacks(DEPTH).into_iter().filter(|stack| stack.is_in_native);
    let stacks = in_native.map(|stack| trace::frames_of(&stack.frames));
    let mut callers = stacks.filter(|frames| trace::is_in_program_call(frames) && !collector::runs_cleaners(frames));
    let first = callers.next()?;
    callers.all(|other| trace::responsible(&other) == trace::responsible(&first)).then_some(first)
}
