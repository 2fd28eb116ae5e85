//! Finds the Java caller on whose behalf a native worker thread runs.
//!
//! The worker may be in a signal handler, where it can neither join the JVM nor start a thread. So a helper thread
//! stands by from the time that the program has native code, and joins the JVM only while it answers.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use seamsan_host::os::{self, Lock};
use seamsan_host::{next, thread};

use super::classes::Frame;
use super::jvmti::Jvmti;
use super::{collector, hotspot, trace};

const DEPTH: usize = 512;
/// The JVM may never answer, if it waits for the thread that asks.
const PATIENCE_MILLISECONDS: u32 = 10_000;

// The helper's states.
const UNSTARTED: u32 = 0;
const IDLE: u32 = 1;
const ASKED: u32 = 2;
const ENDED: u32 = 3;

static STATE: AtomicU32 = AtomicU32::new(UNSTARTED);
static ANSWER: Lock<Vec<Frame>> = Lock::new(Vec::new());

fn change_state(from: u32, to: u32) -> bool {
    STATE.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
}

pub fn start_helper() {
    if !change_state(UNSTARTED, IDLE) {
        return;
    }
    let mut helper = 0usize;
    // SAFETY: the function is a thread's start routine, which ignores its argument, and nothing joins the thread.
    thread::in_checker(|| unsafe {
        match next!(pthread_create).call([&raw mut helper as usize, 0, answer as *const () as usize, 0]) as i32 {
            0 => _ = next!(pthread_detach).call([helper]),
            _ => STATE.store(ENDED, SeqCst),
        }
    });
}

/// It must not keep a process alive whose own threads have all ended.
pub fn end_helper() {
    STATE.store(ENDED, SeqCst);
    os::wake_all(&STATE);
}

pub fn frames() -> Vec<Frame> {
    let is_in_jvm = hotspot::JavaThread::current().is_some_and(|thread| !thread.is_in_native());
    if !hotspot::is_running() || is_in_jvm || !change_state(IDLE, ASKED) {
        return Vec::new();
    }
    os::wake_all(&STATE);
    (0..PATIENCE_MILLISECONDS).take_while(|_| STATE.load(SeqCst) == ASKED).for_each(|_| os::sleep(1000));
    let answer = ANSWER.lock().filter(|_| STATE.load(SeqCst) == IDLE);
    answer.map(|frames| frames.clone()).unwrap_or_default()
}

extern "C" fn answer(_: usize) -> usize {
    loop {
        match STATE.load(SeqCst) {
            IDLE => os::wait_while(&STATE, IDLE),
            ASKED => {
                let frames = thread::in_checker(|| Jvmti::get().vm.attached(|_| only_caller()));
                if let Some(mut answer) = ANSWER.lock() {
                    *answer = frames.flatten().unwrap_or_default();
                }
                change_state(ASKED, IDLE);
            }
            _ => return 0,
        }
    }
}

/// If threads are in native calls from different lines, any choice could blame the wrong one.
fn only_caller() -> Option<Vec<Frame>> {
    let in_native = Jvmti::get().all_stacks(DEPTH).into_iter().filter(|stack| stack.is_in_native);
    let stacks = in_native.map(|stack| trace::frames_of(&stack.frames));
    let mut callers = stacks.filter(|frames| trace::is_in_program_call(frames) && !collector::runs_cleaners(frames));
    let first = callers.next()?;
    callers.all(|other| trace::responsible(&other) == trace::responsible(&first)).then_some(first)
}
