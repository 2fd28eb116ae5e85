//! Takes the place of pymalloc, whose pools would hide every small object.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::interpreter::{self, Interpreter};
use crate::allocator::families::{Family, Role};
use crate::allocator::{Call, DEFAULT_ALIGN};
use crate::hooks::environment;
use crate::hooks::next::call_address;
use crate::hooks::shims::with_caller;
use crate::stacks::Caller;
use crate::supervisor;

const MEM_DOMAIN: usize = 1;
const OBJECT_DOMAIN: usize = 2;

static MEM: Family = Family::new("PyMem_Malloc", "PyMem_Free", "a block of Python's memory", Role::Object);
pub static OBJECT: Family =
    Family::new("PyObject_Malloc", "PyObject_Free", "a block of Python's object memory", Role::Object);

/// The interpreter's own function that maps arenas, and the chunks of its frame stack.
static MAP_ARENA: AtomicUsize = AtomicUsize::new(0);
static OWN_MALLOC: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn call(family: &'static Family, caller: Caller) -> Call {
    Call::with_token(
        family,
        caller,
        interpreter::get().map_or(
            0,
            #[inline(always)]
            |interpreter| interpreter.token(interpreter.running_state()),
        ),
    )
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
    [&MEM, &OBJECT].into_iter().for_each(Family::register);
    let ours: [(usize, Allocator); 2] = [
        (MEM_DOMAIN, allocator!(|caller| call(&MEM, caller))),
        (OBJECT_DOMAIN, allocator!(|caller| call(&OBJECT, caller))),
    ];
    OWN_MALLOC.store(ours[1].1[1], Relaxed);
    for (domain, allocator) in ours {
        // SAFETY: the function copies the structure, and no block of the old allocator exists.
        unsafe { interpreter.call("PyMem_SetAllocator", [domain, allocator.as_ptr() as usize]) };
    }
    // A context, a function that maps and one that unmaps.
    let mut arenas = [0usize; 3];
    // SAFETY: the first function fills in such a structure, and the second copies it.
    unsafe {
        interpreter.call("PyObject_GetArenaAllocator", [arenas.as_mut_ptr() as usize]);
        MAP_ARENA.store(core::mem::replace(&mut arenas[1], refuse_arenas as *const () as usize), Relaxed);
        interpreter.call("PyObject_SetArenaAllocator", [arenas.as_ptr() as usize]);
    }
}

/// `-X dev` and PYTHONMALLOC put pymalloc back. When it gets no arena, it passes every request on to `malloc`.
extern "C" fn refuse_arenas(context: usize, size: usize) -> usize {
    static IS_BACK: AtomicBool = AtomicBool::new(false);
    let is_back = |interpreter: &Interpreter| {
        let mut installed: Allocator = [0; 5];
        // SAFETY: the function fills in such a structure.
        unsafe { interpreter.call("PyMem_GetAllocator", [OBJECT_DOMAIN, installed.as_mut_ptr() as usize]) };
        IS_BACK.store(installed[1] != OWN_MALLOC.load(Relaxed), Relaxed);
        IS_BACK.load(Relaxed)
    };
    let interpreter = interpreter::get().filter(|interpreter| size == interpreter.layout.arena_size);
    if interpreter.is_some_and(|interpreter| IS_BACK.load(Relaxed) || is_back(interpreter)) {
        return 0;
    }
    // SAFETY: the interpreter's own call is passed on.
    unsafe { call_address(MAP_ARENA.load(Relaxed), [context, size]) }
}

/// The environment can still choose mimalloc, which stays closed.
pub fn note_if_replaced(interpreter: &Interpreter) {
    let choice = environment::value(environment::current(), "PYTHONMALLOC");
    if interpreter.layout.minor >= 13 && choice.is_some_and(|choice| choice.starts_with(b"mimalloc")) {
        supervisor::unwatched("Python's objects went unwatched, because PYTHONMALLOC chose mimalloc");
    }
}
