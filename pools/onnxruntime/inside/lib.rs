//! ONNX Runtime through its C API, which its bindings for C++, Java, C# and Node.js use too. Its CPU arena would hold
//! every tensor, so the API's table is changed to make session options with the arena off.
#![no_std]

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::call_address;
use seamsan_host::memory::peek;
use seamsan_host::modules::Module;
use seamsan_host::{Plugin, patch, run};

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

impl Plugin for OnnxRuntime {
    fn module_ready(&self, module: &'static Module) {
        let Some(get_base) = module.export("OrtGetApiBase") else { return };
        // SAFETY: `OrtGetApiBase` gives a table whose first function takes a version, and 1 is always served. Both only
        // return the address of a constant.
        let table = unsafe { call_address(peek(call_address(get_base, [])), [1]) };
        if ORIGINALS[0].load(Relaxed) != 0 || !module.range.contains(&table) {
            return run::unwatched("the CPU arena of a copy of ONNX Runtime went unwatched");
        }
        patch::pin(module);
        ORIGINALS.iter().enumerate().for_each(|(slot, original)| original.store(peek(table + slot * 8), Relaxed));
        let replacements = [
            (CREATE_SESSION, create_session as *const () as usize),
            (CREATE_SESSION_FROM_ARRAY, create_session_from_array as *const () as usize),
            (CREATE_OPTIONS, create_options as *const () as usize),
            (ENABLE_ARENA, ORIGINALS[DISABLE_ARENA].load(Relaxed)),
        ];
        for (slot, function) in replacements {
            // SAFETY: the program has not been given the table yet, and each function takes what its slot's did.
            unsafe { patch::overwrite(module, table + slot * 8, &function.to_ne_bytes()) };
        }
    }
}

/// # Safety
/// The arguments must be what the slot's function takes.
unsafe fn call<const N: usize>(slot: usize, arguments: [usize; N]) -> usize {
    // SAFETY: as the caller promised. The C API lets no exception out.
    unsafe { call_address(ORIGINALS[slot].load(Relaxed), arguments) }
}

unsafe extern "C" fn create_options(options: usize) -> usize {
    // SAFETY: the program's own call is passed on, and the options that it has made are changed.
    unsafe {
        match call(CREATE_OPTIONS, [options]) {
            0 => call(DISABLE_ARENA, [peek(options)]),
            failure => failure,
        }
    }
}

/// A session without options would get the default ones, with the arena.
fn with_options(given: usize, create: impl FnOnce(usize) -> usize) -> usize {
    let mut own = 0usize;
    // SAFETY: the function is given a place for its result.
    if given != 0 || unsafe { create_options(&raw mut own as usize) } != 0 {
        return create(given);
    }
    let status = create(own);
    // SAFETY: the options were made above, and a session keeps a copy.
    unsafe { call(RELEASE_OPTIONS, [own]) };
    status
}

unsafe extern "C" fn create_session(environment: usize, path: usize, options: usize, session: usize) -> usize {
    // SAFETY: the program's own call is passed on, with options.
    with_options(options, |options| unsafe { call(CREATE_SESSION, [environment, path, options, session]) })
}

unsafe extern "C" fn create_session_from_array(
    environment: usize,
    model: usize,
    length: usize,
    options: usize,
    session: usize,
) -> usize {
    // SAFETY: as above.
    with_options(options, |options| unsafe {
        call(CREATE_SESSION_FROM_ARRAY, [environment, model, length, options, session])
    })
}
