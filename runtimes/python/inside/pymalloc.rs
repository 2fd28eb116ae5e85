//! Takes the place of pymalloc, whose pools would hide every small object.

use super::interpreter::{self, Interpreter};
use crate::allocator::families::{Family, Role};
use crate::allocator::{Call, DEFAULT_ALIGN};
use crate::hooks::environment;
use crate::hooks::shims::with_caller;
use crate::runtimes::PYTHON;
use crate::stacks::{Caller, Position};
use crate::{supervisor, thread};

const RAW_DOMAIN: usize = 0;
const MEM_DOMAIN: usize = 1;
const OBJECT_DOMAIN: usize = 2;

static MEM: Family = Family::new("PyMem_Malloc", "PyMem_Free", "a block of Python's memory", Role::Object);
pub static OBJECT: Family =
    Family::new("PyObject_Malloc", "PyObject_Free", "a block of Python's object memory", Role::Object);
/// Under Python's debug hooks, which tell the two apart themselves.
static EITHER: Family =
    Family::new("Python's allocator", "Python's allocator", "a block of Python's memory", Role::Object);

#[inline(always)]
fn call(family: &'static Family, caller: Caller) -> Call {
    let frame = interpreter::get().and_then(|interpreter| interpreter.position(interpreter.running_state()));
    Call::at(family, caller, thread::current(), frame.map(|frame| Position { runtime: PYTHON, frame }))
}

/// A `PyMemAllocatorEx`: a context, then malloc, calloc, realloc and free, which each take that context first.
pub type Allocator = [usize; 5];

/// An [`Allocator`] whose functions make their [`Call`] with `$call`.
macro_rules! allocator {
    ($call:expr) => {{
        extern "C" fn on_malloc(_: usize, size: usize, caller: Caller) -> usize {
            $call(caller).allocate(size, DEFAULT_ALIGN)
        }
        extern "C" fn on_calloc(_: usize, count: usize, size: usize, caller: Caller) -> usize {
            $call(caller).allocate_zeroed(count.saturating_mul(size), DEFAULT_ALIGN)
        }
        extern "C" fn on_realloc(_: usize, address: usize, size: usize, caller: Caller) -> usize {
            if address == 0 { on_malloc(0, size, caller) } else { $call(caller).reallocate(address, size.max(1), "realloc") }
        }
        extern "C" fn on_free(_: usize, address: usize, caller: Caller) {
            if address != 0 {
                $call(caller).free(address);
            }
        }
        with_caller!(fn malloc(2) => on_malloc);
        with_caller!(fn calloc(3) => on_calloc);
        with_caller!(fn realloc(3) => on_realloc);
        with_caller!(fn free(2) => on_free);
        let functions: [unsafe extern "C" fn(); 4] = [malloc, calloc, realloc, free];
        let [malloc, calloc, realloc, free] = functions.map(|function| function as usize);
        [0, malloc, calloc, realloc, free]
    }};
}
pub(super) use allocator;

/// The interpreter must not have started.
pub fn open(interpreter: &Interpreter) {
    [&MEM, &OBJECT, &EITHER].into_iter().for_each(Family::register);
    let installed = |domain| {
        let mut allocator: Allocator = [0; 5];
        // SAFETY: the function fills in such a structure, at any time.
        unsafe { interpreter.call("PyMem_GetAllocator", [domain, allocator.as_mut_ptr() as usize]) };
        allocator
    };
    // `-X dev` and PYTHONMALLOC put pymalloc back, under the debug hooks; so its functions are diverted as well.
    let (pymalloc, either) = (installed(OBJECT_DOMAIN), allocator!(|caller| call(&EITHER, caller)));
    if pymalloc[0] == 0 && pymalloc != installed(RAW_DOMAIN) {
        // SAFETY: each of pymalloc's four functions is far longer than a jump, and none has run yet.
        (1..5).for_each(|index| _ = unsafe { interpreter.module.divert(pymalloc[index], either[index]) });
    }
    let ours: [(usize, Allocator); 2] = [
        (MEM_DOMAIN, allocator!(|caller| call(&MEM, caller))),
        (OBJECT_DOMAIN, allocator!(|caller| call(&OBJECT, caller))),
    ];
    for (domain, allocator) in ours {
        // SAFETY: the function copies the structure, and no block of the old allocator exists.
        unsafe { interpreter.call("PyMem_SetAllocator", [domain, allocator.as_ptr() as usize]) };
    }
}

/// The environment can still choose mimalloc, which stays closed.
pub fn note_if_replaced(interpreter: &Interpreter) {
    let choice = environment::value(environment::current(), "PYTHONMALLOC");
    if interpreter.layout.minor >= 13 && choice.is_some_and(|choice| choice.starts_with(b"mimalloc")) {
        supervisor::unwatched("Python's objects went unwatched, because PYTHONMALLOC chose mimalloc");
    }
}
