//! The functions through which a test runner's plug-in says which tests are running, and learns of their errors.
//! Texts are in UTF-8 and end in a null byte.

use alloc::string::String;

use seamsan_checks::leaks;
use seamsan_checks::test_runs::{self, own_test, take_errors, take_late_errors};
use seamsan_platform::{holding, memory};

fn text_at(address: usize) -> String {
    String::from_utf8_lossy(&memory::string_at(address)).into_owned()
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_join_session(name: usize) -> bool {
    test_runs::join(text_at(name))
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_begin_test(name: usize) -> bool {
    test_runs::begin(&text_at(name), None)
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_waive(kind: usize, reason: usize) {
    test_runs::waive(text_at(kind), text_at(reason));
}

/// Ends the calling thread's test.
#[unsafe(no_mangle)]
extern "C" fn seamsan_end_test() {
    if let Some(name) = own_test() {
        test_runs::end(&name);
    }
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_restart_with(directory: usize, arguments: usize, environment: usize, descriptors: usize) {
    test_runs::restart_with(directory, arguments, environment, descriptors);
}

holding!(#[unsafe(no_mangle)] pub fn seamsan_scan_heap => |_| leaks::check_after_test as *const () as usize);
holding!(#[unsafe(no_mangle)] pub fn seamsan_finish_tests => |_| leaks::check_after_last_test as *const () as usize);

/// Copies as much as fits, and returns that length.
///
/// # Safety
/// The buffer must have this capacity.
unsafe fn hand_over(text: String, buffer: *mut u8, capacity: usize) -> usize {
    let length = text.floor_char_boundary(capacity);
    // SAFETY: the caller's promise.
    unsafe { core::ptr::copy_nonoverlapping(text.as_ptr(), buffer, length) };
    length
}

/// Gives the new errors of the calling thread's test, and returns their length.
#[unsafe(no_mangle)]
unsafe extern "C" fn seamsan_take_errors(buffer: *mut u8, capacity: usize) -> usize {
    let text = own_test().map(|name| take_errors(&name)).unwrap_or_default();
    // SAFETY: the caller's buffer has this capacity.
    unsafe { hand_over(text, buffer, capacity) }
}

/// The same for any test of the session, such as one whose process has died.
#[unsafe(no_mangle)]
unsafe extern "C" fn seamsan_take_errors_of(name: usize, buffer: *mut u8, capacity: usize) -> usize {
    // SAFETY: the caller's buffer has this capacity.
    unsafe { hand_over(take_errors(&text_at(name)), buffer, capacity) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn seamsan_take_late_errors(buffer: *mut u8, capacity: usize) -> usize {
    // SAFETY: the caller's buffer has this capacity.
    unsafe { hand_over(take_late_errors(), buffer, capacity) }
}
