//! A program's seccomp filter may end it for a system call that only this library makes. So each filter is copied as it
//! is installed, and the library makes no call that one of them would not allow.

use alloc::{boxed::Box, vec::Vec};
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use libc::*;

use crate::arch::AUDIT_ARCH;
use crate::memory::{peek, read_array};
use crate::sys;

/// A filter is for one thread or all, but any is kept to in all.
struct Filter {
    /// None for strict mode.
    program: Option<Vec<sock_filter>>,
    earlier: *const Filter,
}

static LATEST: AtomicPtr<Filter> = AtomicPtr::new(null_mut());

pub fn is_active() -> bool {
    !LATEST.load(Acquire).is_null()
}

/// `install` makes the program's call, and returns whether that installed the filter at `program`, or strict mode,
/// for the owner of this memory.
pub fn installing(program: Option<usize>, install: impl FnOnce() -> bool) {
    // Afterwards neither memory nor an answer may be had.
    let mut filter = Box::new(Filter { program: program.map(copy), earlier: null_mut() });
    if install() {
        let _ = LATEST.fetch_update(AcqRel, Acquire, |earlier| {
            filter.earlier = earlier;
            Some(&raw mut *filter)
        });
        Box::leak(filter);
        sys::set_filter(&(allows as sys::Filter));
    }
}

/// Reads a `sock_fprog`. Libraries pass null to ask whether the kernel has filters.
fn copy(address: usize) -> Vec<sock_filter> {
    let (length, first) = if address == 0 { (0, 0) } else { (peek(address) as u16, peek(address + 8)) };
    // SAFETY: an instruction is plain numbers.
    let instruction = |at| unsafe { core::mem::transmute::<[u8; 8], sock_filter>(read_array(at)) };
    (first..).step_by(8).take(length.into()).map(instruction).collect()
}

/// What each filter does to a call.
fn actions(number: i64, arguments: &[usize]) -> impl Iterator<Item = u32> {
    // `seccomp_data`: the number, the architecture, the instruction's address and the arguments.
    let mut data = [0; 16];
    (data[0], data[1]) = (number as u32, AUDIT_ARCH);
    for (halves, &argument) in data[4..].as_chunks_mut().0.iter_mut().zip(arguments) {
        *halves = [argument as u32, (argument >> 32) as u32];
    }
    // SAFETY: filters are never freed or changed once they are in the list.
    let filters = unsafe { core::iter::successors(LATEST.load(Acquire).as_ref(), |filter| filter.earlier.as_ref()) };
    filters.map(move |filter| match &filter.program {
        Some(program) => run(program, &data).unwrap_or(SECCOMP_RET_KILL_THREAD) & SECCOMP_RET_ACTION_FULL,
        None if [SYS_read, SYS_write].contains(&number) => SECCOMP_RET_ALLOW,
        None => SECCOMP_RET_KILL_THREAD,
    })
}

fn allows(number: i64, arguments: &[usize]) -> bool {
    actions(number, arguments).all(|action| matches!(action, SECCOMP_RET_ALLOW | SECCOMP_RET_LOG))
}

/// A program that this one starts inherits the filters, and can't read them. It can do without any call that fails.
pub fn would_kill_library() -> bool {
    const CALLS: [(i64, &[usize]); 26] = [
        (SYS_socket, &[AF_UNIX as usize, (SOCK_STREAM | SOCK_CLOEXEC) as usize]),
        (SYS_madvise, &[0, 0, sys::MADV_GUARD_INSTALL as usize]),
        (SYS_madvise, &[0, 0, MADV_DONTNEED as usize]),
        (SYS_madvise, &[0, 0, MADV_WIPEONFORK as usize]),
        (SYS_mmap, &[0, 0, sys::READ_WRITE as usize, (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE) as usize]),
        (SYS_mprotect, &[0, 0, sys::READ_WRITE as usize]),
        (SYS_openat, &[AT_FDCWD as usize, 0, (O_RDWR | O_CLOEXEC) as usize]),
        (SYS_connect, &[]),
        (SYS_sendto, &[]),
        (SYS_pread64, &[]),
        (SYS_getdents64, &[]),
        (SYS_readlinkat, &[]),
        (SYS_faccessat, &[]),
        (SYS_munmap, &[]),
        (SYS_mremap, &[]),
        (SYS_process_madvise, &[]),
        (SYS_getpid, &[]),
        (SYS_gettid, &[]),
        (SYS_tgkill, &[]),
        (SYS_nanosleep, &[]),
        (SYS_futex, &[]),
        (SYS_prctl, &[]),
        (SYS_sigaltstack, &[]),
        (SYS_rt_sigaction, &[]),
        (SYS_rt_sigprocmask, &[]),
        (SYS_rt_sigreturn, &[]),
    ];
    let is_harmless = |action| matches!(action, SECCOMP_RET_ALLOW | SECCOMP_RET_LOG | SECCOMP_RET_ERRNO);
    is_active() && !CALLS.into_iter().all(|(number, arguments)| actions(number, arguments).all(is_harmless))
}

/// Runs classic BPF, which the kernel has checked: it only jumps forward. None for a division by zero.
fn run(program: &[sock_filter], data: &[u32; 16]) -> Option<u32> {
    const TO_A: u32 = 0x80;
    const RETURN_A: u32 = 0x10;
    let (mut a, mut x, mut memory, mut next) = (0u32, 0u32, [0u32; 16], 0);
    loop {
        let sock_filter { code, jt, jf, k } = *program.get(next)?;
        next += 1;
        let (code, index) = (u32::from(code), k as usize);
        let (class, mode, operation) = (code & 0x07, code & 0xE0, code & 0xF0);
        let operand = if code & BPF_X == 0 { k } else { x };
        let loaded = || match mode {
            BPF_ABS => data.get(index / 4).copied(),
            BPF_MEM => memory.get(index).copied(),
            BPF_LEN => Some(size_of_val(data) as u32),
            _ => Some(k),
        };
        match class {
            BPF_LD => a = loaded()?,
            BPF_LDX => x = loaded()?,
            BPF_ST => *memory.get_mut(index)? = a,
            BPF_STX => *memory.get_mut(index)? = x,
            BPF_ALU => a = calculate(operation, a, operand)?,
            BPF_JMP if operation == BPF_JA => next += index,
            BPF_JMP => next += usize::from(if holds(operation, a, operand) { jt } else { jf }),
            BPF_RET => return Some(if code & RETURN_A == 0 { k } else { a }),
            _ if code & TO_A == 0 => x = a,
            _ => a = x,
        }
    }
}

fn calculate(operation: u32, a: u32, operand: u32) -> Option<u32> {
    Some(match operation {
        BPF_ADD => a.wrapping_add(operand),
        BPF_SUB => a.wrapping_sub(operand),
        BPF_MUL => a.wrapping_mul(operand),
        BPF_DIV => a.checked_div(operand)?,
        BPF_OR => a | operand,
        BPF_AND => a & operand,
        BPF_XOR => a ^ operand,
        BPF_LSH => a.wrapping_shl(operand),
        BPF_RSH => a.wrapping_shr(operand),
        BPF_NEG => a.wrapping_neg(),
        _ => return None,
    })
}

fn holds(comparison: u32, a: u32, operand: u32) -> bool {
    match comparison {
        BPF_JEQ => a == operand,
        BPF_JGT => a > operand,
        BPF_JGE => a >= operand,
        _ => a & operand != 0,
    }
}
