//! Finds the native function that has left a reference count wrong.
//!
//! Each call from Python into an own extension is a unit: the counts of the objects that it handles are compared before
//! and after. A difference is no error, since the function may have stored an object or taken one out of a container.
//! It is only noted. It becomes an accusation when the object is used after its death, or has more references than
//! there are pointers to it.

mod balance;
mod call;
mod containers;
mod drained;
mod ending;
mod functions;
mod ledger;
mod results;
mod small_integers;
mod verdicts;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::calls::HeldCall;
use seamsan_host::heap;
use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::peek;
use seamsan_host::modules::{self, Module, Whose};
use seamsan_host::run;

use super::interpreter::{self, Interpreter};
use call::Role;
pub use drained::{report_if_static, watch_deaths as watch_static_objects};
use ledger::{Deed, Entry};
pub use small_integers::stands_for_some as stands_for_small_integers;
pub use verdicts::{culprit, surplus};

/// Functions of the C API that give a new reference to an object that may be an old one. None takes a varying number of
/// arguments. What the others return is new, or goes unseen.
const NEW: &str = "PyObject_GetAttr PyObject_GetAttrString PyObject_GetItem PySequence_GetItem PyMapping_GetItemString \
    PyObject_GetIter PyImport_Import PyImport_ImportModule PyObject_Call PyObject_CallObject PyObject_Str \
    PyObject_CallNoArgs PyObject_CallOneArg PyObject_Vectorcall PySequence_Fast PySequence_Tuple PyNumber_Index \
    PyList_GetItemRef PyList_New PyTuple_New PyDict_New";
const BORROWED: &str = "PyTuple_GetItem PyList_GetItem PyDict_GetItem PyDict_GetItemString PyDict_GetItemWithError";
/// In a library, only these are followed, and only for guarded objects.
const TAKING: &str = "PyIter_Next PySequence_GetItem";
const PARSING: &str =
    "PyArg_ParseTuple PyArg_ParseTupleAndKeywords _PyArg_ParseTuple_SizeT _PyArg_ParseTupleAndKeywords_SizeT";
const FREEING: &str = "free _ZdlPv _ZdlPvm _ZdaPv";

static HAS_OWN_EXTENSION: AtomicBool = AtomicBool::new(false);

static GIVES_NEW: Hook = Hook { enter: balance::if_in_call, leave: Some(|call| balance::note_result(call, Role::New)) };
static ITERATES: Hook = Hook { enter: balance::before_step, leave: Some(balance::after_step) };
static GIVES_BORROWED: Hook =
    Hook { enter: balance::if_in_call, leave: Some(|call| balance::note_result(call, Role::Borrowed)) };

static LIBRARY_TAKES: Hook =
    Hook { enter: |_, function| function, leave: Some(|call| note_lead(call.result, call, Deed::Taken)) };
static LIBRARY_PARSES: Hook = Hook {
    enter: |call, function| {
        containers::items_of(call.arguments[0])
            .take(call::MAX_ARGUMENTS)
            .for_each(|item| note_lead(item, call, Deed::Given));
        function
    },
    leave: None,
};

/// A destructor that runs after the interpreter's end frees its pointers, and can't drop their references any more.
static BEFORE_FREE: Hook = Hook {
    enter: |call, function| {
        let has_ended = interpreter::get().is_some_and(|interpreter| !interpreter.is_initialised());
        if let Some(block) = has_ended.then(|| heap::live_block_at(call.arguments[0])).flatten() {
            (block.start..block.end().saturating_sub(7)).step_by(8).map(peek).for_each(ledger::forget_object);
        }
        function
    },
    leave: None,
};

fn note_lead(object: usize, call: &HeldCall, deed: Deed) {
    if let Some(block) = heap::is_guarded(object).then(|| heap::live_block_at(object)).flatten() {
        let frame = interpreter::get().and_then(|interpreter| interpreter.position(interpreter.own_state()));
        ledger::add(&block, object, Entry::new(deed, 0, call.caller().cursor().pc - 1, frame));
    }
}

fn is_among(names: &str, name: &[u8]) -> bool {
    names.split_ascii_whitespace().any(|it| it.as_bytes() == name)
}

pub fn watch(interpreter: &Interpreter, module: &'static Module) {
    let is_extension = || {
        [&b".cpython-"[..], b".abi3."].iter().any(|mark| module.file_name().windows(mark.len()).any(|it| it == *mark))
    };
    if interpreter.layout.is_free_threaded() {
        return;
    }
    if module.whose == Whose::Own && hooks::imports_from(module, interpreter.module) {
        watch_own(interpreter, module);
    } else if module.whose == Whose::Library && run::settings().check_leaks && is_extension() {
        let choose = |name: &[u8]| match name {
            [b'P', b'y', b'I' | b'S', ..] if is_among(TAKING, name) => Some(&LIBRARY_TAKES),
            [b'P', b'y', b'A', ..] | [b'_', b'P', b'y', b'A', ..] if is_among(PARSING, name) => Some(&LIBRARY_PARSES),
            _ => None,
        };
        // SAFETY: neither hook changes an argument, and those that are gone around take one or two.
        unsafe { hooks::hook_imports(module, interpreter.module, choose) };
    }
}

fn watch_own(interpreter: &Interpreter, module: &'static Module) {
    HAS_OWN_EXTENSION.store(true, Relaxed);
    super::dead_frames::start();
    functions::find_in_data(module);
    let choose = |name: &[u8]| match name {
        b"PyIter_Next" => Some(&ITERATES),
        _ if is_among(NEW, name) => Some(&GIVES_NEW),
        _ if is_among(BORROWED, name) => Some(&GIVES_BORROWED),
        _ => functions::hook_for(name),
    };
    // SAFETY: no hook changes an argument, and the functions that are gone around take at most six.
    unsafe {
        hooks::hook_imports(module, interpreter.module, choose);
        for seamsan in modules::loaded().filter(|it| modules::is_seamsan(it.range.start)) {
            hooks::hook_imports(module, seamsan, |name| is_among(FREEING, name).then_some(&BEFORE_FREE));
        }
    }
}

/// For each block of the interpreter's.
#[inline(always)]
pub fn note_new(address: usize) -> usize {
    if HAS_OWN_EXTENSION.load(Relaxed) {
        core::hint::cold_path();
        balance::note_new(address);
    }
    address
}
