//! ONNX Runtime through its C API, which its bindings for C++, Java, C# and Node.js use too. Its CPU arena would hold
//! every tensor, so the API's table is changed to make session options with the arena off.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_heap::memory::peek;

use crate::hooks::next::call_address;
use crate::modules::Module;
use crate::runtime::Runtime;
use crate::supervisor;

/// Places in `OrtApi`, which only ever grows at its end.
const CREATE_SESSION: usize = 7;
const CREATE_SESSION_FROM_ARRAY: usize = 8;
const CREATE_OPTIONS: usize = 10;
const ENABLE_ARENA: usize = 18;
const DISABLE_ARENA: usize = 19;
const RELEASE_OPTIONS: usize = 100;

/// The library's own functions.
static ORIGINALS: [AtomicUsize; RELEASE_OPTIONS + 1] = [const { AtomicUsize::new(0) }; _];

pub struct OnnxRuntime;

impl Runtime for OnnxRuntime {
    fn module_ready(&self, module: &'static Module) {
        let Some(get_base) = module.export("OrtGetApiBase") else { return };
        // SAFETY: `OrtGetApiBase` gives a table whose first function takes a version, and 1 is always served. Both only
        // return the address of a constant.
        let table = unsafe { call_address(peek(call_address(get_base, [])), [1]) };
        if ORIGINALS[0].load(Relaxed) != 0 || !module.range.contains(&table) {
            return supervisor::unwatched("the CPU arena of a copy of ONNX Runtime went unwatched");
        }
        module.pin();
        ORIGINALS.iter().enumerate().for_each(|(slot, original)| original.store(peek(table + slot * 8), Relaxed));
        let replacements = [
            (CREATE_SESSION, create_session as *const () as usize),
            (CREATE_SESSION_FROM_ARRAY, create_session_from_array as *const () as usize),
            (CREATE_OPTIONS, create_options as *const () as usize),
            (ENABLE_ARENA, ORIGINALS[DISABLE_ARENA].load(Relaxed)),
        ];
        for (slot, function) in replacements {
            // SAFETY: the program has not been given the table yet, and each function takes what its slot's did.
            unsafe { module.overwrite(table + slot * 8, &function.to_ne_bytes()) };
        }
    }
}

fn call<const N: usize>(slot: usize, arguments: [usize; N]) -> usize {
    // SAFETY: callers pass what the slot's function takes. The C API lets no exception out.
    unsafe { call_address(ORIGINALS[slot].load(Relaxed), arguments) }
}

extern "C" fn create_options(options: usize) -> usize {
    match call(CREATE_OPTIONS, [options]) {
        0 => call(DISABLE_ARENA, [peek(options)]),
        failure => failure,
    }
}

/// A session without options would get the default ones, with the arena.
fn with_options(given: usize, create: impl FnOnce(usize) -> usize) -> usize {
    let mut own = 0usize;
    if given != 0 || create_options(&raw mut own as usize) != 0 {
        return create(given);
    }
    let status = create(own);
    call(RELEASE_OPTIONS, [own]);
    status
}

extern "C" fn create_session(environment: usize, path: usize, options: usize, session: usize) -> usize {
    with_options(options, |options| call(CREATE_SESSION, [environment, path, options, session]))
}

extern "C" fn create_session_from_array(
    environment: usize,
    model: usize,
    length: usize,
    options: usize,
    session: usize,
) -> usize {
    with_options(options, |options| call(CREATE_SESSION_FROM_ARRAY, [environment, model, length, options, session]))
}
