//! `--production`: pymalloc stays, and a sample of its requests goes to the heap. It needs no hook for frees, since it
//! passes on to `free` every address that is not in its arenas.

use once_cell::race::OnceBox;
use seamsan_host::calls::{Caller, call_address};
use seamsan_host::heap::{Call, DEFAULT_ALIGN, Family, Role};
use seamsan_host::{production, with_caller};

use alloc::boxed::Box;

use super::interpreter::Interpreter;
use super::pymalloc::{Allocator, OBJECT_DOMAIN};
use super::shutdown;

/// pymalloc passes larger requests on to `malloc`, which samples them.
const MAX_POOLED: usize = 512;

static SAMPLES: Family =
    Family::new("PyObject_Malloc", "PyObject_Free", "a block of Python's object memory", Role::Object)
        .mixing_with_malloc();

/// The interpreter's own functions that allocate an object, that allocate it as zeros, and that unmap an arena.
static ORIGINALS: OnceBox<[usize; 3]> = OnceBox::new();

with_caller!(fn allocate(2) => on_allocate);

extern "C" fn on_allocate(context: usize, size: usize, caller: Caller) -> usize {
    #[cold]
    #[inline(never)]
    extern "C" fn sample(_: usize, size: usize, caller: Caller) -> usize {
        shutdown::notice();
        Call::new(&SAMPLES, caller).allocate(size, DEFAULT_ALIGN)
    }
    match ORIGINALS.get() {
        // SAFETY: the interpreter's own call is passed on.
        Some(&[original, ..]) if size > MAX_POOLED || production::skips(size) => unsafe {
            call_address(original, [context, size])
        },
        _ => sample(context, size, caller),
    }
}

with_caller!(fn allocate_zeroed(3) => on_allocate_zeroed);

extern "C" fn on_allocate_zeroed(context: usize, count: usize, each: usize, caller: Caller) -> usize {
    let size = count.saturating_mul(each);
    match ORIGINALS.get() {
        // SAFETY: the interpreter's own call is passed on.
        Some(&[_, original, _]) if size > MAX_POOLED || production::skips(size) => unsafe {
            call_address(original, [context, count, each])
        },
        _ => Call::new(&SAMPLES, caller).allocate_zeroed(size, DEFAULT_ALIGN),
    }
}

/// What the objects pointed to as the interpreter began to shut down is still in their arenas.
extern "C" fn unmap_arena(context: usize, address: usize, size: usize) {
    shutdown::notice();
    if let Some(&[.., original]) = ORIGINALS.get() {
        // SAFETY: the interpreter's own call is passed on.
        unsafe { call_address(original, [context, address, size]) };
    }
}

pub fn start(interpreter: &Interpreter) {
    let (mut objects, mut arenas): (Allocator, _) = ([0; 5], [0usize; 3]);
    // SAFETY: each function fills in such a structure.
    unsafe {
        interpreter.call("PyMem_GetAllocator", [OBJECT_DOMAIN, objects.as_mut_ptr() as usize]);
        interpreter.call("PyObject_GetArenaAllocator", [arenas.as_mut_ptr() as usize]);
    }
    // The debug hooks have a context, and like mimalloc they can't free a block that they have not made.
    let has_pymalloc = objects[0] == 0 && !interpreter.layout.is_free_threaded();
    if !has_pymalloc
        || interpreter.is_initialised()
        || ORIGINALS.set(Box::new([objects[1], objects[2], arenas[2]])).is_err()
    {
        return;
    }
    SAMPLES.register();
    objects[2] = allocate_zeroed as *const () as usize;
    (objects[1], arenas[2]) = (allocate as *const () as usize, unmap_arena as *const () as usize);
    // SAFETY: the functions copy the structures, and the interpreter has not started.
    unsafe {
        interpreter.call("PyMem_SetAllocator", [OBJECT_DOMAIN, objects.as_ptr() as usize]);
        interpreter.call("PyObject_SetArenaAllocator", [arenas.as_ptr() as usize]);
    }
}
