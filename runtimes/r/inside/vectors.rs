//! Gives vectors blocks of their own. R takes a large one from `malloc`, and packs the small ones into pages.

use seamsan_host::calls::{Caller, HeldCall};
use seamsan_host::heap::{self, Call, Family, MALLOC, Role};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::modules::{Module, Whose};
use seamsan_host::patch;
use seamsan_host::with_caller;

use super::interpreter::{self, Interpreter};
use super::nodes::{COMPLEXES, HEADER, INTEGERS, LIST, LOGICALS, RAW, REALS, STRINGS};
use super::stress;

const MAX_SMALL: usize = 128;
/// R takes its pages from the same function, if that has inlined the other.
const PAGE: usize = 7960;
/// What `malloc` would give, and R's code for vectors counts on no more.
const ALIGN: usize = 16;

/// An `R_allocator_t`, which R copies in front of each vector that it has made with one.
#[repr(C)]
struct Allocator {
    allocate: unsafe extern "C" fn(),
    free: unsafe extern "C" fn(),
    reserved: usize,
    /// The bytes by which R rounds the vector up.
    padding: usize,
}

const fn family(header: usize) -> Family {
    Family::new("allocVector", "R's collector", "an R vector", Role::Buffer).with_header(header).aligned_to(8)
}

static LARGE: Family = family(HEADER).mixing_with_malloc();
static SMALL: Family = family(HEADER + size_of::<Allocator>());

static ALLOCATORS: [Allocator; 8] = {
    with_caller!(fn allocate(2) => on_allocate);
    with_caller!(fn free(2) => on_free);
    let (mut allocators, mut padding) = ([const { Allocator { allocate, free, reserved: 0, padding: 0 } }; _], 0);
    while padding < allocators.len() {
        (allocators[padding].padding, padding) = (padding, padding + 1);
    }
    allocators
};

extern "C" fn on_allocate(allocator: &Allocator, size: usize, caller: Caller) -> usize {
    Call::new(&SMALL, caller).allocate(size - allocator.padding, ALIGN)
}

extern "C" fn on_free(_: usize, address: usize, caller: Caller) {
    Call::new(&SMALL, caller).free(address);
}

extern "C" fn on_malloc(size: usize, caller: Caller) -> usize {
    let is_vector =
        size != PAGE && interpreter::get().is_some_and(|it| it.allocate_vector.contains(&caller.cursor().pc));
    Call::new(if is_vector { &LARGE } else { &MALLOC }, caller).allocate(size, heap::DEFAULT_ALIGN)
}

/// None for a large vector. R makes one of a single number without looking at the allocator.
fn allocator_for(call: &HeldCall) -> usize {
    let element = match call.arguments[0] as u32 as usize {
        RAW => 1,
        LOGICALS | INTEGERS => 4,
        REALS | STRINGS | LIST => 8,
        COMPLEXES => 16,
        _ => return 0,
    };
    let size = call.arguments[1].checked_mul(element).filter(|&size| size <= MAX_SMALL);
    size.map_or(0, |size| core::ptr::from_ref(&ALLOCATORS[size.wrapping_neg() % 8]) as usize)
}

/// For `Rf_allocVector`, which is `Rf_allocVector3` with no allocator.
static ADD_ALLOCATOR: Hook = Hook {
    enter: |call, function| {
        stress::before_call(call);
        call.arguments[2] = allocator_for(call);
        interpreter::get().map_or(function, |interpreter| interpreter.allocate_vector.start)
    },
    leave: None,
};

static FILL_IN_ALLOCATOR: Hook = Hook {
    enter: |call, function| {
        call.arguments[2] = Some(call.arguments[2]).filter(|&given| given != 0).unwrap_or_else(|| allocator_for(call));
        function
    },
    leave: None,
};

pub fn start(Interpreter { module, .. }: &Interpreter) {
    with_caller!(fn malloc(1) => on_malloc);
    [&LARGE, &SMALL].into_iter().for_each(Family::register);
    // SAFETY: each hook stands in for its function, and R does not run yet.
    unsafe {
        for slot in patch::import_slots(module, "malloc") {
            patch::overwrite(module, slot, &(malloc as *const () as usize).to_ne_bytes());
        }
        hooks::hook_imports(module, module, |name| {
            (name == b"Rf_allocVector3" && heap::is_thorough()).then_some(&FILL_IN_ALLOCATOR)
        });
    }
}

pub fn open_for(interpreter: &Interpreter, module: &Module) {
    if module.whose == Whose::Own || module.is_chosen || heap::is_thorough() {
        // SAFETY: the hook is made for this function.
        unsafe {
            hooks::hook_imports(module, interpreter.module, |name| {
                (name == b"Rf_allocVector").then_some(&ADD_ALLOCATOR)
            })
        };
    }
}
