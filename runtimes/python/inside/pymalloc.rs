//! Takes the place of pymalloc, whose pools would hide every small object.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBool;
use seamsan_host::calls::{Caller, call_address};
use seamsan_host::heap::{Call, DEFAULT_ALIGN, Family, Role};
use seamsan_host::memory::peek;
use seamsan_host::thread;
use seamsan_host::{os, run, with_caller};

use super::interpreter::{self, Interpreter};
use super::layout::{LAYOUTS, for_version};
use super::shutdown;

pub const MEM_DOMAIN: usize = 1;
pub const OBJECT_DOMAIN: usize = 2;
/// The interpreter keeps tags in the low bits of pointers to its objects.
const WORD: usize = 8;

pub static MEM: Family =
    Family::new("PyMem_Malloc", "PyMem_Free", "a block of Python's memory", Role::Object).aligned_to(WORD);
pub static OBJECT: Family =
    Family::new("PyObject_Malloc", "PyObject_Free", "a block of Python's object memory", Role::Object).aligned_to(WORD);

/// The interpreter's own function that maps arenas, and the chunks of its frame stack.
static MAP_ARENA: AtomicUsize = AtomicUsize::new(0);
static OWN_MALLOC: AtomicUsize = AtomicUsize::new(0);

/// The function that gives the state of the thread which holds the GIL.
static RUNNING_STATE: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn call<const VERSION: usize>(family: usize, caller: Caller) -> Call {
    let layout = const { &LAYOUTS[VERSION] };
    // SAFETY: the function only reads a variable, at any time. `open` made the context the address of a family.
    let (state, family) = unsafe { (call_address(RUNNING_STATE.load(Relaxed), []), &*(family as *const Family)) };
    // Before 3.12 the state is that of whichever thread has the GIL.
    if state == 0 || layout.thread_id.is_some_and(|at| peek(state + at) != thread::identity()) {
        check_gil(caller);
    }
    Call::for_object(
        family,
        caller,
        #[inline(always)]
        |last| layout.walker().token(state, last),
    )
}

/// Asks what the interpreter's debug hooks ask.
#[cold]
fn check_gil(caller: Caller) {
    let Some(interpreter) = interpreter::get() else { return };
    if interpreter.lacks_gil() {
        let cure = "Python's objects and PyMem blocks may be made and freed only with the GIL. Move the call behind \
                    Py_END_ALLOW_THREADS, or take the GIL with PyGILState_Ensure. PyMem_RawMalloc needs none.";
        run::invalid_call(caller, "Python's allocator", "was called without the GIL", cure);
    } else if interpreter.layout.minor >= 12 && shutdown::has_ended(interpreter) {
        // From 3.12 on, the allocator that this one stands for lies in the interpreter's state, and would crash.
        let cure = "a static or an exit handler outlives the interpreter. Release the object in an `atexit` callback \
                    of Python's, or never: test Py_IsInitialized() in the destructor.";
        run::invalid_call(caller, "Python's allocator", "was called after the interpreter had shut down", cure);
    }
}

/// A `PyMemAllocatorEx`: a context, then malloc, calloc, realloc and free, which each take that context first.
pub type Allocator = [usize; 5];

/// An [`Allocator`] whose functions make their [`Call`] with `$call`, from the context and the caller.
/// `$prepare` sees the address and size of each block from its malloc, and returns the address.
macro_rules! allocator {
    ($call:expr, $prepare:expr) => {{
        extern "C" fn on_malloc(context: usize, size: usize, caller: Caller) -> usize {
            $prepare($call(context, caller).allocate(size, DEFAULT_ALIGN), size)
        }
        extern "C" fn on_calloc(context: usize, count: usize, size: usize, caller: Caller) -> usize {
            $call(context, caller).allocate_zeroed(count.saturating_mul(size), DEFAULT_ALIGN)
        }
        extern "C" fn on_realloc(context: usize, address: usize, size: usize, caller: Caller) -> usize {
            if address == 0 { on_malloc(context, size, caller) } else { $call(context, caller).reallocate(address, size.max(1), "realloc") }
        }
        extern "C" fn on_free(context: usize, address: usize, caller: Caller) {
            if seamsan_host::heap::is_ours(address) || address != 0 && !$crate::references::report_if_static(address, caller) {
                $call(context, caller).free(address);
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
    let names = ["PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet"];
    let Some(running_state) = names.iter().find_map(|name| interpreter.module.export(name)) else {
        return run::unwatched("Python's small objects went unwatched, because it lacks a function");
    };
    RUNNING_STATE.store(running_state, Relaxed);
    let mut allocator: Allocator =
        for_version!(interpreter.layout.minor, |VERSION| allocator!(call::<VERSION>, |address, _| {
            super::references::note_new(address)
        }));
    OWN_MALLOC.store(allocator[1], Relaxed);
    for (domain, family) in [(MEM_DOMAIN, &MEM), (OBJECT_DOMAIN, &OBJECT)] {
        family.register();
        allocator[0] = core::ptr::from_ref(family) as usize;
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

with_caller!(fn refuse_arenas(2) => on_map_arena);

/// `-X dev` and PYTHONMALLOC put pymalloc back. When it gets no arena, it passes every request on to `malloc`.
///
/// The frame stack's chunks come from here too, and one for a huge frame may have an arena's size.
extern "C" fn on_map_arena(context: usize, size: usize, caller: Caller) -> usize {
    // It is settled before the first frame. Later on, tracemalloc may wrap whichever allocator it is.
    static IS_BACK: OnceBool = OnceBool::new();
    static CHUNK_CALL: AtomicUsize = AtomicUsize::new(0);
    let is_back = |interpreter: &Interpreter| {
        let mut installed: Allocator = [0; 5];
        // SAFETY: the function fills in such a structure.
        unsafe { interpreter.call("PyMem_GetAllocator", [OBJECT_DOMAIN, installed.as_mut_ptr() as usize]) };
        installed[1] != OWN_MALLOC.load(Relaxed)
    };
    if let Some(interpreter) = interpreter::get().filter(|interpreter| IS_BACK.get_or_init(|| is_back(interpreter))) {
        if size != interpreter.layout.arena_size {
            CHUNK_CALL.store(caller.cursor().pc, Relaxed);
        } else if caller.cursor().pc != CHUNK_CALL.load(Relaxed) {
            return 0;
        }
    }
    // SAFETY: the interpreter's own call is passed on.
    unsafe { call_address(MAP_ARENA.load(Relaxed), [context, size]) }
}

/// The environment can still choose mimalloc, which stays closed.
pub fn note_if_replaced(interpreter: &Interpreter) {
    let choice = os::variable("PYTHONMALLOC");
    if interpreter.layout.minor >= 13 && choice.is_some_and(|choice| choice.starts_with(b"mimalloc")) {
        run::unwatched("Python's objects went unwatched, because PYTHONMALLOC chose mimalloc");
    }
}
