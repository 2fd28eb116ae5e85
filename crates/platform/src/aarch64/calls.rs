//! Ways to pass control: to the kernel, to an address, to another stack and to a debugger.

use core::arch::asm;

/// How a seccomp filter knows this architecture.
pub const AUDIT_ARCH: u32 = 0xC000_00B7;
/// libffi's `FFI_DEFAULT_ABI`.
pub const LIBFFI_CONVENTION: u32 = 1;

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
            "svc 0",
            in("x8") number, inlateout("x0") argument(0) => result,
            in("x1") argument(1), in("x2") argument(2), in("x3") argument(3), in("x4") argument(4), in("x5") argument(5),
            options(nostack),
        );
    }
    result
}

/// Calls a function whose result is too large for registers, and goes to `result`.
///
/// # Safety
/// As for [`super::call_address`].
pub unsafe fn call_with_result(address: usize, result: usize, [a, b, c, d, e]: [usize; 5]) {
    // SAFETY: as the caller promised.
    unsafe {
        asm!("blr x16", in("x16") address, in("x8") result,
             in("x0") a, in("x1") b, in("x2") c, in("x3") d, in("x4") e, clobber_abi("C"));
    }
}

/// The function that an IFUNC resolver chooses.
///
/// # Safety
/// The address must be that of such a resolver.
pub unsafe fn call_resolver(address: usize) -> usize {
    // SAFETY: as the caller promised. It is told of no optional features, and glibc's own look them up themselves.
    unsafe { super::call_address(address, [0, 0]) }
}

/// Stops the thread under its debugger. Without one, the process gets SIGTRAP.
pub fn trap() {
    // SAFETY: the instruction only raises a signal.
    unsafe { asm!("brk 0xF000") };
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads the register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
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
        crate::enter_frame!(16),
        "mov x29, sp; .cfi_def_cfa_register x29",
        "mov sp, x1",
        "bl {}",
        "mov sp, x29; .cfi_def_cfa_register sp",
        crate::leave_frame!(16),
        "ret",
        ".cfi_endproc",
        sym run,
    )
}
