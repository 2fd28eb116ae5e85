//! The calling thread's Java frames, innermost first.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst, fence};

use seamsan_host::stacks::Cursor;
use seamsan_host::{os, thread};

use super::classes::Frame;
use super::hotspot::{self, JavaThread};
use super::jni::Object;
use super::jvmti::{Jvmti, RawFrame};

/// What `AsyncGetCallTrace` has in place of a native method's bytecode index.
const NATIVE_METHOD: i32 = -3;

static CALLS_INTO_JVM: AtomicU32 = AtomicU32::new(0);

/// Safe anywhere. It fails during a collection, and lacks the frames that a virtual thread had when it last yielded.
pub fn without_waiting(thread: JavaThread, top: Option<Cursor>, depth: usize) -> Option<Vec<Frame>> {
    let mut raw = alloc::vec![[0; 2]; depth];
    let count = thread.call_trace(top, &mut raw)?;
    let frame =
        |&[index, method]: &[usize; 2]| Frame::new(method, (index as i32).into(), index as i32 == NATIVE_METHOD);
    Some(raw[..count].iter().filter_map(frame).collect())
}

/// Has neither gap, but may wait for the JVM. The thread must be in native code that is free to call JNI.
pub fn whole(thread: JavaThread, depth: usize) -> Vec<Frame> {
    let quick = (!thread.carries_virtual_thread()).then(|| without_waiting(thread, None, depth)).flatten();
    quick.unwrap_or_else(|| {
        CALLS_INTO_JVM.fetch_add(1, SeqCst);
        let ask = || frames_of(&Jvmti::get().stack(Object::default(), depth));
        let frames = if hotspot::is_running() { thread::in_checker(ask) } else { Vec::new() };
        CALLS_INTO_JVM.fetch_sub(1, SeqCst);
        frames
    })
}

/// A thread that enters the JVM after its end never comes back. Inside `malloc` it may hold a lock that a destructor
/// is going to need.
pub fn wait_for_calls_into_jvm() {
    fence(SeqCst);
    (0..10_000).take_while(|_| CALLS_INTO_JVM.load(SeqCst) != 0).for_each(|_| os::sleep(100));
}

pub fn frames_of(raw: &[RawFrame]) -> Vec<Frame> {
    raw.iter().filter_map(|frame| Frame::new(frame.method.number(), frame.location, frame.location == -1)).collect()
}

/// Whether a thread in native code is in the program's, by JNI or the Foreign Function API, and not in the JDK's.
pub fn is_in_program_call(frames: &[Frame]) -> bool {
    frames.first().is_some_and(|top| !(top.is_native() && top.class().is_jdk))
}

/// Takes a short trace, and a longer one only if that has no own frame.
pub fn up_to_own_code(trace: impl Fn(usize) -> Option<Vec<Frame>>) -> Option<Vec<Frame>> {
    /// Enough to get past JNA's or the Foreign Function API's frames, and past most libraries' after that.
    const DEPTHS: [usize; 2] = [16, 96];
    let frames = trace(DEPTHS[0])?;
    let is_enough = frames.len() < DEPTHS[0] || frames.iter().any(|frame| frame.class().is_own());
    if is_enough { Some(frames) } else { trace(DEPTHS[1]) }
}

/// The lines to which a call is put down: the own ones, or else the innermost outside the JDK.
pub fn responsible_lines(frames: &[Frame]) -> impl Iterator<Item = Frame> {
    let callers = frames.iter().copied().filter(|frame| !frame.is_native() && !frame.class().is_jdk);
    let has_own = callers.clone().any(|frame| frame.class().is_own());
    callers.filter(move |frame| !has_own || frame.class().is_own()).take(if has_own { usize::MAX } else { 1 })
}

pub fn responsible(frames: &[Frame]) -> Option<Frame> {
    responsible_lines(frames).next()
}
