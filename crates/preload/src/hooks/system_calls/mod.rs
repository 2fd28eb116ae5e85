//! Checks the memory that system calls are given. The kernel takes no fault on a guard page: the call would fail with
//! EFAULT, and nothing would be reported.

mod arguments;
mod table;

use core::ffi::c_int;

use seamsan_checks::ranges::Checker;
use seamsan_checks::{incidents, life};
use seamsan_platform::arch::{HeldCall, old_calls};
use seamsan_platform::memory::peek;
use seamsan_platform::{holding, next, seccomp};

use super::{children, exec, exit, start};
use arguments::Call;

pub use arguments::{Argument, NO, TEXT, TEXTS, writes};

/// Whether this library exports a function only to watch its calls, and can't stand in for it.
pub fn is_checked(name: &[u8]) -> bool {
    // These are most of the exports that the C library lacks, and the search is slow.
    let is_foreign = [&b"_Z"[..], b"__lsan", b"__cxa", b"seamsan"].iter().any(|prefix| name.starts_with(prefix));
    !is_foreign && (name == b"_Fork" || table::NAMES.split(' ').any(|known| known.as_bytes() == name))
}

#[inline(never)]
pub fn check_call(call: &HeldCall, function: &'static str, arguments: &[Argument]) {
    Call { checker: Checker { function, caller: call.caller() }, values: call.arguments }.check(arguments);
    if call.arguments[0] as c_int == libc::STDERR_FILENO && function == "write" {
        incidents::last_words::note_error_output(call.arguments[1], call.arguments[2]);
    }
}

holding!(#[unsafe(no_mangle)] pub fn syscall => |call| {
    let next = next!(syscall).address();
    let [number, a, b, c, d, e] = call.arguments;
    let number = i64::from(number as c_int);
    if let Some((name, arguments)) = table::by_number(number) {
        let checker = Checker { function: name.trim_start_matches("SYS_"), caller: call.caller() };
        Call { checker, values: [a, b, c, d, e, call.seventh_argument()] }.check(arguments);
    }
    let is_fork = |flags, stack| children::is_fork(flags) && stack == 0;
    let stand_in = match number {
        old_calls::FORK => raw_fork as *const (),
        libc::SYS_clone if is_fork(a, b) => raw_fork as *const (),
        libc::SYS_clone3 if a != 0 && is_fork(peek(a), peek(a + core::mem::offset_of!(libc::clone_args, stack))) => {
            raw_fork as *const ()
        }
        libc::SYS_execve | libc::SYS_execveat => raw_exec as *const (),
        libc::SYS_exit_group => {
            call.arguments[0] = a;
            exit::_exit as *const ()
        }
        libc::SYS_seccomp => raw_seccomp as *const (),
        libc::SYS_prctl if a as c_int == libc::PR_SET_SECCOMP => raw_seccomp as *const (),
        _ => return next,
    };
    stand_in as usize
});

extern "C" fn raw_fork(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize) -> usize {
    // SAFETY: the program's own call is passed on.
    children::watching_fork(|| unsafe { next!(syscall).call([number, a, b, c, d, e]) })
}

extern "C" fn raw_exec(number: c_int, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize {
    let is_plain = i64::from(number) == libc::SYS_execve;
    (if is_plain { exec::on_execve(a, b, c) } else { exec::on_execveat(a as c_int, b, c, d, e) }) as isize
}

/// Serves `seccomp(operation, flags, program)` and `prctl(PR_SET_SECCOMP, mode, program)`.
extern "C" fn raw_seccomp(number: c_int, a: usize, b: usize, program: usize) -> usize {
    let mode = match i64::from(number) {
        libc::SYS_prctl => b as u32,
        _ if a as u32 == libc::SECCOMP_SET_MODE_STRICT => libc::SECCOMP_MODE_STRICT,
        _ if a as u32 == libc::SECCOMP_SET_MODE_FILTER => libc::SECCOMP_MODE_FILTER,
        _ => libc::SECCOMP_MODE_DISABLED,
    };
    let gives_descriptor =
        i64::from(number) == libc::SYS_seccomp && b as u64 & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0;
    let mut result = 0;
    start::thread();
    let is_lasting = life::owns_memory();
    seccomp::installing((mode == libc::SECCOMP_MODE_FILTER).then_some(program), || {
        // SAFETY: the program's own call is passed on.
        result = unsafe { next!(syscall).call([number as usize, a, b, program]) };
        is_lasting && mode != libc::SECCOMP_MODE_DISABLED && (result == 0 || gives_descriptor && result as isize > 0)
    });
    result
}

holding!(#[unsafe(no_mangle)] pub fn prctl => |call| {
    extern "C" fn set_seccomp(option: usize, mode: usize, program: usize) -> usize {
        raw_seccomp(libc::SYS_prctl as c_int, option, mode, program)
    }
    let next = next!(prctl).address();
    check_call(call, "prctl", table::PRCTL);
    if call.arguments[0] as c_int == libc::PR_SET_SECCOMP { set_seccomp as *const () as usize } else { next }
});
