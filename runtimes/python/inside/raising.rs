//! `--on-error raise`. A thread can be sent only a class, of which it makes an instance as its native call returns. This
//! one makes a plain `RuntimeError`, which a process without seamsan can unpickle.

use alloc::collections::BTreeMap;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_host::memory::peek;
use seamsan_host::os::{self, Lock};
use seamsan_host::{run, thread};

use super::interpreter::{self, Interpreter};
use super::snippets::Method;

static CLASS: AtomicUsize = AtomicUsize::new(0);
static MESSAGES: Lock<BTreeMap<usize, &'static [u8]>> = Lock::new(BTreeMap::new());
static NEW: Method = Method::taking_one_object(c"__new__", instantiate);

/// For each code object as it is first seen. This may be inside `malloc`.
pub fn prepare() {
    static IS_ASKED: AtomicBool = AtomicBool::new(false);
    if let Some(interpreter) = interpreter::get().filter(|_| run::settings().raises && !IS_ASKED.swap(true, Relaxed)) {
        // SAFETY: the function only lists the callback, and needs no GIL.
        unsafe { interpreter.call("Py_AddPendingCall", [make_class as *const () as usize, 0]) };
    }
}

fn runtime_error(interpreter: &Interpreter) -> Option<usize> {
    interpreter.module.export("PyExc_RuntimeError").map(peek)
}

extern "C" fn make_class() -> i32 {
    // SAFETY: a pending call has the GIL, and the definition lasts. The few references are kept for good.
    let make = |interpreter: &Interpreter| unsafe {
        let object = |name, arguments: [usize; 3]| interpreter.call(name, arguments).filter(|&object| object != 0);
        let (members, new) =
            (object("PyDict_New", [0; 3])?, object("PyCFunction_NewEx", [&raw const NEW as usize, 0, 0])?);
        interpreter.call("PyDict_SetItemString", [members, c"__new__".as_ptr() as usize, new]);
        object("PyErr_NewException", [c"builtins.RuntimeError".as_ptr() as usize, runtime_error(interpreter)?, members])
    };
    CLASS.store(interpreter::get().and_then(make).unwrap_or(0), Relaxed);
    0
}

extern "C" fn instantiate(_: usize, _class: usize) -> usize {
    let message = MESSAGES.lock().and_then(|mut messages| messages.remove(&thread::identity()));
    let message = os::terminated(message.unwrap_or_default().trim_ascii_end());
    // SAFETY: Python calls this with the GIL. The format takes one string, which is UTF-8.
    let make = |interpreter: &Interpreter| unsafe {
        interpreter.call(
            "PyObject_CallFunction",
            [runtime_error(interpreter)?, c"s".as_ptr() as usize, message.as_ptr() as usize],
        )
    };
    interpreter::get().and_then(make).unwrap_or(0)
}

pub fn raise(message: &'static [u8]) {
    let is_in_python = |it: &&Interpreter| it.is_initialised() && it.position(it.own_state()).is_some();
    let (Some(interpreter), class @ 1..) = (interpreter::get().filter(is_in_python), CLASS.load(Relaxed)) else {
        return;
    };
    if let Some(mut messages) = MESSAGES.lock() {
        messages.entry(thread::identity()).or_insert(message);
    }
    // SAFETY: the thread has a state, and holds the GIL between the first call and the last. None runs Python code.
    unsafe {
        let Some(before) = interpreter.call("PyGILState_Ensure", []) else { return };
        interpreter.call("PyThreadState_SetAsyncExc", [thread::identity(), class]);
        interpreter.call("PyGILState_Release", [before]);
    }
}
