//! Checks the functions that search or compare. A limit beyond a block is fine as long as the call ends before that, so
//! only the bytes that it needs count.

use core::ffi::c_int;
use core::hint::cold_path;

use seamsan_checks::allocator::is_ours;
use seamsan_checks::ranges::Checker;
use seamsan_heap::is_range_fine;
use seamsan_platform::arch::{Caller, call_address};
use seamsan_platform::loader::next::Next;
use seamsan_platform::{next, original};

use super::exporting::export_with_caller;
use super::ranges::destination;

const WIDE: usize = size_of::<libc::wchar_t>();

/// The function that a hook passes its call on to.
macro_rules! passed_to {
    ($direct:ident, $name:ident, $caller:expr) => {
        $direct.known().unwrap_or_else(|| destination(&$direct, next!($name), original!($name), $caller))
    };
}

/// Each has a limit as its third argument, or else none. `$bounded` is the same comparison with one.
macro_rules! comparisons {
    ($($name:ident by $bounded:ident, $hook:ident, strings: $are_strings:literal;)*) => {
        export_with_caller! { $($name(3) => $hook;)* }
        $(extern "C" fn $hook(one: usize, other: usize, limit: usize, caller: Caller) -> usize {
            const HAS_LIMIT: bool = stringify!($name).len() == stringify!($bounded).len() || !$are_strings;
            static DIRECT: Next = Next::new(stringify!($name));
            #[inline(never)]
            extern "C" fn closely(one: usize, other: usize, limit: usize, caller: Caller) -> usize {
                let next = passed_to!(DIRECT, $name, caller);
                // SAFETY: the program's call is about to read at least these bytes.
                let differ = |room| unsafe { original!($bounded).call([one, other, room]) } as c_int != 0;
                let checker = Checker { function: stringify!($name), caller };
                checker.check_comparison([one, other], if HAS_LIMIT { limit } else { usize::MAX }, $are_strings, differ);
                // SAFETY: the program's own call is passed on.
                unsafe { call_address(next, [one, other, limit]) }
            }
            let are_fine = match HAS_LIMIT {
                true => is_range_fine(one, limit) && is_range_fine(other, limit),
                false => !is_ours(one) && !is_ours(other),
            };
            if are_fine && let Some(next) = DIRECT.known() {
                // SAFETY: as above.
                return unsafe { call_address(next, [one, other, limit]) };
            }
            cold_path();
            closely(one, other, limit, caller)
        })*
    };
}

comparisons! {
    memcmp by memcmp, on_memcmp, strings: false;
    bcmp by memcmp, on_bcmp, strings: false;
    strcmp by strncmp, on_strcmp, strings: true;
    strncmp by strncmp, on_strncmp, strings: true;
    strcasecmp by strncasecmp, on_strcasecmp, strings: true;
    strncasecmp by strncasecmp, on_strncasecmp, strings: true;
}

/// `$needed` says, from the arguments and the result, how many bytes from the first argument on the call had to read.
macro_rules! searches {
    ($($name:ident, $hook:ident => |$start:pat_param, $second:pat_param, $third:pat_param, $result:pat_param| $needed:expr;)*) => {
        export_with_caller! { $($name(3) => $hook;)* }
        $(extern "C" fn $hook(start: usize, second: usize, third: usize, caller: Caller) -> usize {
            static DIRECT: Next = Next::new(stringify!($name));
            // SAFETY: the program's own call is passed on.
            let result = unsafe { call_address(passed_to!(DIRECT, $name, caller), [start, second, third]) };
            if is_ours(start) {
                let ($start, $second, $third, $result) = (start, second, third, result);
                Checker { function: stringify!($name), caller }.check_read(start, $needed);
            }
            result
        })*
    };
}

fn length_of(string: usize) -> usize {
    // SAFETY: the program's call has just read this string to its end.
    unsafe { original!(strlen).call([string]) }
}

/// Up to and with a match of so many bytes, or else `all`.
#[inline(always)]
fn up_to(start: usize, found: usize, length: usize, all: impl FnOnce() -> usize) -> usize {
    if found == 0 { all() } else { found - start + length }
}

searches! {
    strlen, on_strlen => |_, _, _, length| length + 1;
    strnlen, on_strnlen => |_, limit, _, length| limit.min(length + 1);
    wcslen, on_wcslen => |_, _, _, length| (length + 1) * WIDE;
    memchr, on_memchr => |start, _, limit, found| up_to(start, found, 1, || limit);
    wmemchr, on_wmemchr => |start, _, limit, found| up_to(start, found, WIDE, || limit.saturating_mul(WIDE));
    memrchr, on_memrchr => |_, _, limit, _| limit;
    rawmemchr, on_rawmemchr => |start, _, _, found| found - start + 1;
    strchrnul, on_strchrnul => |start, _, _, found| found - start + 1;
    strchr, on_strchr => |start, _, _, found| up_to(start, found, 1, || length_of(start) + 1);
    strpbrk, on_strpbrk => |start, _, _, found| up_to(start, found, 1, || length_of(start) + 1);
    strstr, on_strstr => |start, wanted, _, found| up_to(start, found, length_of(wanted), || length_of(start) + 1);
    strrchr, on_strrchr => |start, _, _, _| length_of(start) + 1;
    strspn, on_strspn => |_, _, _, length| length + 1;
    strcspn, on_strcspn => |_, _, _, length| length + 1;
}
