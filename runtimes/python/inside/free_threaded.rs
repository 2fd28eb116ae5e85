//! Takes the place of mimalloc in a free-threaded build, as far as that is safe.
//!
//! The collector finds containers by walking mimalloc's heaps, so those stay there. And a thread may read the head of
//! any object that another has just freed, so objects are watched only while there is one thread. `PyMem` blocks are
//! freed when no thread can still read them, and are all watched.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::HeldCall;
use seamsan_host::heap::{self, Block, Call, DEFAULT_ALIGN, Family};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::peek;
use seamsan_host::{run, thread};

use super::interpreter::{self, Interpreter};
use super::layout::{Layout, NEXT_THREAD};
use super::pymalloc::{Allocator, MEM, MEM_DOMAIN, OBJECT, OBJECT_DOMAIN};

/// Where a thread's state points to the heap for its next object, and how far behind that lies the heap of those that
/// are no containers. Zero until they are known.
static HEAP_POINTER: AtomicUsize = AtomicUsize::new(0);
static PLAIN_HEAP: AtomicUsize = AtomicUsize::new(0);
static HAS_HAD_THREADS: AtomicBool = AtomicBool::new(false);

fn own_state() -> usize {
    interpreter::get().map_or(0, Interpreter::own_state)
}

/// The pointer is followed by the heaps, each of which starts with the same address.
fn find_heap_pointer(state: usize) {
    const MAX_OFFSET: usize = 2048;
    const HEAP_SIZES: core::ops::Range<usize> = 1024..8192;
    let distance = |at: usize| peek(state + at).wrapping_sub(state + at);
    let is_it = |&at: &usize| {
        HEAP_SIZES.contains(&distance(at))
            && peek(state + at + 8) != 0
            && peek(peek(state + at)) == peek(state + at + 8)
    };
    if let Some(at) = (0..MAX_OFFSET).step_by(8).find(is_it) {
        PLAIN_HEAP.store(distance(at), Relaxed);
        HEAP_POINTER.store(at, Relaxed);
    }
}

fn is_alone(state: usize) -> bool {
    let is_alone = state != 0 && peek(state) == 0 && peek(state + NEXT_THREAD) == 0;
    if state != 0 && !is_alone && !HAS_HAD_THREADS.swap(true, Relaxed) {
        thread::in_checker(|| {
            run::unwatched("free-threaded Python's objects went unwatched while it had several threads")
        });
    }
    is_alone
}

fn call_of(family: &'static Family, call: &HeldCall, state: usize) -> Call {
    let token = |last: &_| interpreter::get().map_or(0, |interpreter| interpreter.layout.walker().token(state, last));
    Call::for_object(family, call.caller(), token)
}

/// Apart, since it is long for a layout that is not a constant.
#[inline(never)]
pub fn token(layout: &Layout, state: usize) -> u64 {
    layout.walker().token(state, thread::last_token())
}

/// None if the block is to be mimalloc's.
fn for_new_block<const IS_OBJECT: bool>(call: &HeldCall) -> Option<Call> {
    let (state, at) = (own_state(), HEAP_POINTER.load(Relaxed));
    if !IS_OBJECT {
        // No container is being allocated now, so the pointer has its usual value.
        if at == 0 && state != 0 {
            find_heap_pointer(state);
        }
        return Some(call_of(&MEM, call, state));
    }
    let is_watched = at != 0 && is_alone(state) && peek(state + at) == state + at + PLAIN_HEAP.load(Relaxed);
    is_watched.then(|| call_of(&OBJECT, call, state))
}

const fn hooks<const IS_OBJECT: bool>() -> [Hook; 4] {
    fn malloc<const IS_OBJECT: bool>(call: &mut HeldCall, original: usize, size: usize) -> usize {
        for_new_block::<IS_OBJECT>(call).map_or(original, |it| hooks::answer(call, it.allocate(size, DEFAULT_ALIGN)))
    }
    let calloc = |call: &mut HeldCall, original| {
        let size = call.arguments[1].saturating_mul(call.arguments[2]);
        for_new_block::<IS_OBJECT>(call)
            .map_or(original, |it| hooks::answer(call, it.allocate_zeroed(size, DEFAULT_ALIGN)))
    };
    // Only an object that no other thread knows is ever resized.
    let realloc = |call: &mut HeldCall, original| match call.arguments {
        [_, 0, size, ..] => malloc::<IS_OBJECT>(call, original, size),
        [_, address, size, ..] if heap::is_ours(address) => {
            let block = call_of(if IS_OBJECT { &OBJECT } else { &MEM }, call, own_state()).reallocate(
                address,
                size.max(1),
                "realloc",
            );
            hooks::answer(call, block)
        }
        _ => original,
    };
    let free = |call: &mut HeldCall, original| {
        let (address, state) = (call.arguments[1], own_state());
        if !heap::is_ours(address) {
            return original;
        }
        if !IS_OBJECT || is_alone(state) {
            call_of(if IS_OBJECT { &OBJECT } else { &MEM }, call, state).free(address);
        }
        hooks::answer(call, 0)
    };
    [
        Hook { enter: |call, original| malloc::<IS_OBJECT>(call, original, call.arguments[1]), leave: None },
        Hook { enter: calloc, leave: None },
        Hook { enter: realloc, leave: None },
        Hook { enter: free, leave: None },
    ]
}

static MEM_HOOKS: [Hook; 4] = hooks::<false>();
static OBJECT_HOOKS: [Hook; 4] = hooks::<true>();

/// The interpreter must not have started.
pub fn open(interpreter: &Interpreter) {
    for (domain, family, domain_hooks) in [(MEM_DOMAIN, &MEM, &MEM_HOOKS), (OBJECT_DOMAIN, &OBJECT, &OBJECT_HOOKS)] {
        family.register();
        let mut allocator: Allocator = [0; 5];
        // SAFETY: the function fills in such a structure.
        unsafe { interpreter.call("PyMem_GetAllocator", [domain, allocator.as_mut_ptr() as usize]) };
        for (function, hook) in allocator[1..].iter_mut().zip(domain_hooks) {
            let Some(stub) = hooks::hooked(*function, hook) else {
                return run::unwatched("Python's objects went unwatched, for want of executable memory");
            };
            *function = stub;
        }
        // SAFETY: the function copies the structure, and each hook passes on the blocks that it has not made.
        unsafe { interpreter.call("PyMem_SetAllocator", [domain, allocator.as_ptr() as usize]) };
    }
}

/// An object that dies while there are several threads keeps its block. Neither these nor containers are freed at exit.
pub fn is_never_lost(interpreter: &Interpreter, block: &Block) -> bool {
    interpreter.layout.is_free_threaded() && block.family == OBJECT.number()
}
