//! Ways to pass control: to the kernel, to an address, to another stack and to a debugger.

use core::arch::asm;

use super::call_address;

/// How a seccomp filter knows this architecture.
pub const AUDIT_ARCH: u32 = 0xC000_003E;
/// libffi's `FFI_DEFAULT_ABI`.
pub const LIBFFI_CONVENTION: u32 = 2;

/// Returns what the kernel does.
///
/// # Safety
/// The arguments must be what the kernel expects, and the call must not invalidate memory that is still in use.
#[inline]
pub unsafe fn system_call<const N: usize>(number: i64, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: this is the kernel's calling convention; the caller answers for the effect.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Calls a function whose result is too large for registers, and goes to `result`.
///
/// # Safety
/// As for [`call_address`].
pub unsafe fn call_with_result(address: usize, result: usize, [a, b, c, d, e]: [usize; 5]) {
    // SAFETY: as the caller promised.
    unsafe { call_address(address, [result, a, b, c, d, e]) };
}

/// The function that an IFUNC resolver chooses.
///
/// # Safety
/// The address must be that of such a resolver.
pub unsafe fn call_resolver(address: usize) -> usize {
    // SAFETY: as the caller promised. On this architecture a resolver takes no arguments.
    unsafe { call_address(address, []) }
}

/// Stops the thread under its debugger. Without one, the process gets SIGTRAP.
pub fn trap() {
    // SAFETY: the instruction only raises a signal.
    unsafe { asm!("int3") };
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads the register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Runs `work` on another stack. Unwinders find their way back by the frame pointer.
///
/// # Safety
/// The stack below `top` must be unused, aligned and large enough.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(work: &mut &mut dyn FnMut(), top: usize) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rsp, rsi",
        "call {}",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        sym run,
    )
}
