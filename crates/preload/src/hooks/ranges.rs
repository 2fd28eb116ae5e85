//! Checks the ranges that are given to memory, string and stream functions.

use core::hint::cold_path;

use seamsan_checks::allocator::is_ours;
use seamsan_checks::ranges::{Checker, overlap};
use seamsan_checks::variables;
use seamsan_heap::is_range_fine;
use seamsan_platform::arch::{Caller, HeldCall, call_address};
use seamsan_platform::loader::{self, next::Next};
use seamsan_platform::{next, original};

use seamsan_process::copies;

use super::exporting::{export_before, export_with_caller};

/// Where a call goes of a function that this library's own code calls too. Those calls never go to another library's
/// wrapper, which may not be ready, or may call back. So `direct` is set only if there is none.
#[inline(never)]
pub fn destination(direct: &Next, next: &Next, original: &Next, caller: Caller) -> usize {
    let (next, original) = (next.address(), original.address());
    if next == original {
        return direct.address();
    }
    if loader::is_own(caller.cursor().pc) { original } else { next }
}

macro_rules! copies {
    ($($name:ident, $hook:ident, reads: $reads:literal, apart: $apart:literal;)*) => {
        export_with_caller! { $($name(3) => $hook;)* }
        $(extern "C" fn $hook(to: usize, from: usize, length: usize, caller: Caller) -> usize {
            #[inline(never)]
            extern "C" fn closely(to: usize, from: usize, length: usize, caller: Caller) -> usize {
                let next = destination(&NEXT, next!($name), original!($name), caller);
                let checker = Checker { function: stringify!($name), caller };
                if $reads {
                    checker.check_read(from, length);
                }
                checker.check_write(to, length);
                if $apart {
                    checker.check_apart(to, from, length);
                }
                // SAFETY: the program's own call is passed on.
                let result = unsafe { call_address(next, [to, from, length]) };
                if $reads && !is_ours(from) && variables::are_known_to(caller) && copies::of_code_at(from).is_some() {
                    // SAFETY: the call has just written these bytes. A copy of code must not have the jumps of a patch.
                    copies::undo_patches_in(unsafe { core::slice::from_raw_parts_mut(to as *mut u8, length) }, from);
                }
                result
            }
            static NEXT: Next = Next::new(stringify!($name));
            let are_fine = (!$reads || is_range_fine(from, length)) && is_range_fine(to, length);
            let may_be_variable = || !(is_ours(to) && (!$reads || is_ours(from))) && variables::are_known_to(caller);
            if are_fine && !(copies::has_variables() && may_be_variable()) && !($apart && overlap(to, from, length)) && let Some(next) = NEXT.known() {
                // SAFETY: as above.
                return unsafe { call_address(next, [to, from, length]) };
            }
            cold_path();
            closely(to, from, length, caller)
        })*
    };
}

// These are called too often to go through `HeldCall`.
copies! {
    memcpy, on_memcpy, reads: true, apart: true;
    memmove, on_memmove, reads: true, apart: false;
    memset, on_memset, reads: false, apart: false;
}

fn checker(call: &HeldCall, function: &'static str) -> Checker {
    Checker { function, caller: call.caller() }
}

/// The argument at `BUFFER` points to as many bytes as the one at `LENGTH` says.
fn buffer<const BUFFER: usize, const LENGTH: usize, const WRITE: bool>(call: &mut HeldCall, function: &'static str) {
    checker(call, function).check(call.arguments[BUFFER], call.arguments[LENGTH], WRITE);
}

fn copy(call: &mut HeldCall, function: &'static str) {
    buffer::<1, 2, false>(call, function);
    buffer::<0, 2, true>(call, function);
    if !function.contains("move") {
        checker(call, function).check_apart(call.arguments[0], call.arguments[1], call.arguments[2]);
    }
}

fn string<const ARGUMENT: usize>(call: &mut HeldCall, function: &'static str) {
    if is_ours(call.arguments[ARGUMENT]) {
        checker(call, function).string(call.arguments[ARGUMENT], usize::MAX);
    }
}

fn copy_string(call: &mut HeldCall, function: &'static str) {
    let (checker, [to, from, ..]) = (checker(call, function), call.arguments);
    let size = checker.string(from, usize::MAX) + 1;
    checker.check_write(to, size);
    checker.check_apart(to, from, size);
}

/// It fills the rest of its limit with zeros.
fn copy_string_padded(call: &mut HeldCall, function: &'static str) {
    let (checker, [to, from, limit, ..]) = (checker(call, function), call.arguments);
    let size = checker.string(from, limit) + 1;
    checker.check_write(to, limit);
    checker.check_apart(to, from, size.min(limit));
}

fn append_string(call: &mut HeldCall, function: &'static str) {
    append(call, function, usize::MAX);
}

fn append_string_limited(call: &mut HeldCall, function: &'static str) {
    append(call, function, call.arguments[2]);
}

#[inline(always)]
fn append(call: &mut HeldCall, function: &'static str, limit: usize) {
    let (checker, [to, from, ..]) = (checker(call, function), call.arguments);
    let size = checker.string(from, limit) + 1;
    let end = to + checker.string(to, usize::MAX);
    checker.check_write(end, size);
    checker.check_apart(end, from, size.min(limit));
}

fn items<const WRITE: bool>(call: &mut HeldCall, function: &'static str) {
    checker(call, function).check(call.arguments[0], call.arguments[1].saturating_mul(call.arguments[2]), WRITE);
}

fn line(call: &mut HeldCall, function: &'static str) {
    checker(call, function).check(call.arguments[0], (call.arguments[1] as i32).max(0) as usize, true);
}

export_before! {
    mempcpy | __memcpy_chk | __memmove_chk | __mempcpy_chk => copy;
    __memset_chk => buffer::<0, 2, true>;
    bzero | explicit_bzero => buffer::<0, 1, true>;
    strcpy | stpcpy | __strcpy_chk | __stpcpy_chk => copy_string;
    strncpy | stpncpy | __strncpy_chk => copy_string_padded;
    strcat | __strcat_chk => append_string;
    strncat | __strncat_chk => append_string_limited;
    strdup | puts | fputs => string::<0>;
    fopen | fopen64 | freopen | freopen64 | opendir | remove | realpath | __realpath_chk => string::<0>;
    fread | fread_unlocked => items::<true>;
    fwrite | fwrite_unlocked => items::<false>;
    fgets | fgets_unlocked => line;
}
