//! Starts the adapter for minitest when one of its frames is first seen.

use alloc::format;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::calls::call_address;
use seamsan_host::test_runs::{Concurrency, Script};
use seamsan_host::{memory, os};

use super::interpreter;

const SOURCE: &str = include_str!("follow_minitest.rb");
static SCRIPT: Script = Script::new("minitest", Concurrency::Threads);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// For the file of any frame. This may be inside `malloc`.
pub fn notice(file: &[u8]) {
    if HAS_STARTED.load(Relaxed) || !file.ends_with(b"/minitest/test.rb") {
        return;
    }
    let start = start as *const () as usize;
    // SAFETY: these only list the callback, and may be called in a signal handler. The first two came with Ruby 3.3.
    unsafe {
        match call("rb_postponed_job_preregister", [0, start, 0]).map(|job| job as u32) {
            Some(u32::MAX) => None,
            Some(job) => call("rb_postponed_job_trigger", [job as usize]),
            None => call("rb_postponed_job_register_one", [0, start, 0]),
        }
    };
}

extern "C" fn start() {
    if HAS_STARTED.swap(true, Relaxed) {
        return;
    }
    // Otherwise the code would run among the variables of whatever method was interrupted.
    let code = format!("::TOPLEVEL_BINDING.eval(<<'SOURCE', '<internal:seamsan>')\n{SOURCE}SOURCE\n\0");
    let mut has_failed = 0i32;
    // SAFETY: Ruby runs such a job where any code may run. Errors are caught, and the script gives a module or false.
    unsafe {
        match call("rb_eval_string_protect", [code.as_ptr() as usize, &raw mut has_failed as usize]) {
            Some(module @ 1..) if has_failed == 0 => {
                call("rb_define_singleton_method", [module, c"ask".as_ptr() as usize, ask as *const () as usize, 1]);
            }
            // The file has yet to define its class.
            Some(0) if has_failed == 0 => HAS_STARTED.store(false, Relaxed),
            _ => SCRIPT.note_not_followed(),
        }
    }
}

/// From a string to a string.
extern "C" fn ask(_: usize, mut request: usize) -> usize {
    // SAFETY: Ruby calls this with its lock, and the script passes a string without a null byte, so nothing is raised.
    let mut answer = || unsafe {
        let request = memory::string_at(call("rb_string_value_cstr", [&raw mut request as usize])?);
        call("rb_utf8_str_new_cstr", [os::terminated(SCRIPT.answer(&request).as_bytes()).as_ptr() as usize])
    };
    answer().unwrap_or(0)
}

/// # Safety
/// The arguments must be what the function takes.
unsafe fn call<const N: usize>(function: &str, arguments: [usize; N]) -> Option<usize> {
    // SAFETY: as the caller promised.
    Some(unsafe { call_address(interpreter::module()?.export(function)?, arguments) })
}
