//! Starts the adapter for unittest. No hook on imports is needed, which a program would see: the first frame of a
//! `TestSuite` that allocates gives it away.

use seamsan_host::test_runs::{Concurrency, Script};
use seamsan_host::{memory, os};

use super::interpreter;
use super::snippets::{self, Method};

const SOURCE: &str = include_str!("snippets/follow_unittest.py");
static SCRIPT: Script = Script::new("unittest", Concurrency::Threads);

static ASK: Method = Method::taking_one_object(c"ask", ask);

/// For each code object as it is first seen. This may be inside `malloc`.
pub fn notice(file: &[u8], function: &[u8]) {
    // From 3.11 on, a method's name starts with its class.
    let is_of_suite = [&b"__init__"[..], b"addTests", b"run"].iter().any(|method| function.ends_with(method));
    if let Some(interpreter) = interpreter::get().filter(|_| is_of_suite && file.ends_with(b"/unittest/suite.py")) {
        // SAFETY: the function only lists the callback, and needs no GIL.
        unsafe { interpreter.call("Py_AddPendingCall", [start as *const () as usize, 0]) };
    }
}

extern "C" fn start() -> i32 {
    let has_run = interpreter::get().is_some_and(|interpreter| {
        // SAFETY: a pending call has the GIL, and the definition lasts.
        let ask = unsafe { interpreter.call("PyCFunction_NewEx", [&raw const ASK as usize, 0, 0]) }.unwrap_or(0);
        // A frame of this file is hidden, and is not taken for one that only sets something up.
        let has_run = ask != 0
            && snippets::execute_as(interpreter, c"<frozen seamsan>", &[SOURCE, "follow(ask)"], Some((c"ask", ask)));
        // SAFETY: the reference is new, or null.
        unsafe { interpreter.call("Py_DecRef", [ask]) };
        has_run
    });
    if !has_run {
        SCRIPT.note_not_followed();
    }
    0
}

/// From bytes to bytes.
extern "C" fn ask(_: usize, request: usize) -> usize {
    let Some(interpreter) = interpreter::get() else { return 0 };
    // SAFETY: Python calls this with the GIL. The first function sets an exception where it returns null.
    unsafe {
        let Some(request @ 1..) = interpreter.call("PyBytes_AsString", [request]) else { return 0 };
        let answer = os::terminated(SCRIPT.answer(&memory::string_at(request)).as_bytes());
        interpreter.call("PyBytes_FromString", [answer.as_ptr() as usize]).unwrap_or(0)
    }
}
