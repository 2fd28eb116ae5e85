//! The `sprintf` family. Only the call itself tells how much it writes, so it is checked afterwards.

use core::ffi::c_int;

use seamsan_checks::allocator::is_ours;
use seamsan_checks::ranges::Checker;
use seamsan_checks::variables::Holder;
use seamsan_platform::arch::Caller;
use seamsan_platform::{next, os, variadic};

use super::exporting::export_with_caller;

variadic!(#[unsafe(no_mangle)] pub fn sprintf(2) => on_sprintf);
variadic!(#[unsafe(no_mangle)] pub fn snprintf(3) => on_snprintf);
export_with_caller! {
    vsprintf(3) => on_vsprintf;
    vsnprintf(4) => on_vsnprintf;
}

extern "C" fn on_sprintf(&[buffer, format]: &[usize; 2], rest: usize, caller: Caller) -> c_int {
    unlimited(Checker { function: "sprintf", caller }, buffer, format, rest)
}

extern "C" fn on_vsprintf(buffer: usize, format: usize, rest: usize, caller: Caller) -> c_int {
    unlimited(Checker { function: "vsprintf", caller }, buffer, format, rest)
}

extern "C" fn on_snprintf(&[buffer, limit, format]: &[usize; 3], rest: usize, caller: Caller) -> c_int {
    limited(Checker { function: "snprintf", caller }, buffer, limit, format, rest)
}

extern "C" fn on_vsnprintf(buffer: usize, limit: usize, format: usize, rest: usize, caller: Caller) -> c_int {
    limited(Checker { function: "vsnprintf", caller }, buffer, limit, format, rest)
}

fn unlimited(checker: Checker, buffer: usize, format: usize, rest: usize) -> c_int {
    let next = next!(vsprintf);
    // This relocates the library, if the call is that early.
    next.address();
    // SAFETY: the program's own call is passed on.
    checked(checker, buffer, usize::MAX, || unsafe { next.call([buffer, format, rest]) })
}

fn limited(checker: Checker, buffer: usize, limit: usize, format: usize, rest: usize) -> c_int {
    let next = next!(vsnprintf);
    next.address();
    // SAFETY: as above.
    checked(checker, buffer, limit, || unsafe { next.call([buffer, limit, format, rest]) })
}

fn checked(checker: Checker, buffer: usize, limit: usize, print: impl FnOnce() -> usize) -> c_int {
    // The frames are looked at while they are whole.
    let holder = Holder::at(buffer, checker.caller);
    let result = print() as c_int;
    let written = usize::try_from(result).map_or(0, |length| limit.min(length + 1));
    if is_ours(buffer) {
        os::keeping_errno(|| checker.check_write(buffer, written));
    } else if holder.is_some() {
        checker.check_variable(holder, buffer, written, true);
    }
    result
}
