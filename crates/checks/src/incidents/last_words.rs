//! What a program has said of its own failure.

use alloc::vec::Vec;
use core::time::Duration;

use seamsan_platform::arch::call_address;
use seamsan_platform::lock::Lock;
use seamsan_platform::memory::{self, peek};
use seamsan_platform::{os, sandbox};
use seamsan_process::modules::{self, Module};
use seamsan_wire::scene::LastWords;

/// Room for a fatal error and the traceback that follows it.
const MAX_OUTPUT: usize = 16 << 10;
/// What is written with shorter pauses is one message.
const PAUSE: Duration = Duration::from_secs(1);

/// The latest message on standard error, and when it was last added to.
static OUTPUT: Lock<(Vec<u8>, Duration)> = Lock::new((Vec::new(), Duration::ZERO));

pub fn note_error_output(start: usize, length: usize) {
    let Some(mut output) = OUTPUT.try_lock() else { return };
    let ((text, last), now) = (&mut *output, os::now());
    if now.saturating_sub(core::mem::replace(last, now)) > PAUSE {
        text.clear();
    } else if text.len() > MAX_OUTPUT {
        text.drain(..MAX_OUTPUT / 2);
    }
    let known = text.len();
    text.resize(known + length.min(MAX_OUTPUT / 2), 0);
    let added = memory::read_some(start, &mut text[known..]);
    text.truncate(known + added);
}

/// For a thread that has aborted.
pub fn gather() -> LastWords {
    /// glibc keeps the size of the mapping before the text.
    const TEXT: usize = size_of::<u32>();
    let message = modules::loaded().find_map(|module| module.export("__abort_msg")).map_or(0, peek);
    let output = OUTPUT.try_lock().filter(|output| os::now().saturating_sub(output.1) <= PAUSE);
    LastWords {
        abort_message: if message == 0 { Vec::new() } else { memory::string_at(message + TEXT) },
        exception: modules::loaded().find_map(current_exception),
        error_output: output.map(|output| output.0.clone()).unwrap_or_default(),
    }
}

/// The exception may be damaged, and `what` is the program's code. So a copy of the process is asked.
fn current_exception(cxx_library: &Module) -> Option<(Vec<u8>, Vec<u8>)> {
    let (type_of, globals) =
        cxx_library.export("__cxa_current_exception_type").zip(cxx_library.export("__cxa_get_globals"))?;
    let describe = || {
        // SAFETY: whatever happens stays in the copy. The layouts are those of the Itanium C++ ABI.
        unsafe {
            let kind = call_address(type_of, []);
            if kind == 0 {
                return Vec::new();
            }
            let name = memory::string_at(peek(kind + TYPE_NAME));
            let object = peek(peek(call_address(globals, [])) + ADJUSTED_POINTER);
            let what = is_standard(kind).then(|| memory::string_at(call_address(peek(peek(object) + WHAT), [object])));
            seamsan_wire::encode(&(name, what.unwrap_or_default()))
        }
    };
    seamsan_wire::decode_slice(&sandbox::ask_copy(None, describe)?)
}

/// In a `type_info`, and in one of a class with a single base.
const TYPE_NAME: usize = 8;
const BASE_TYPE: usize = 16;
/// In the header of an exception that was caught, as `terminate` has done.
const ADJUSTED_POINTER: usize = 72;
/// In the table of `std::exception`, behind its two destructors.
const WHAT: usize = 16;

/// Whether a chain of single bases leads to `std::exception`.
fn is_standard(kind: usize) -> bool {
    const MAX_BASES: usize = 16;
    let name_of = |kind: usize| memory::string_at(peek(kind + TYPE_NAME));
    let has_single_base = |kind: &usize| name_of(peek(peek(*kind).wrapping_sub(8))).ends_with(b"__si_class_type_infoE");
    let bases = core::iter::successors(Some(kind), |kind| has_single_base(kind).then(|| peek(kind + BASE_TYPE)));
    bases.take(MAX_BASES).any(|kind| name_of(kind) == b"St9exception")
}
