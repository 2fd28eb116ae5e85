//! Where a call stands on the stack.

use super::{Caller, peek};

/// A function may use nothing below its stack pointer.
pub const RED_ZONE: usize = 0;
/// GCC puts it below the frame's locals, and Clang above them.
pub const IS_RETURN_ADDRESS_ON_TOP: bool = false;
/// That of glibc's `sigjmp_buf`.
pub const JUMP_BUFFER_SIZE: usize = 312;

/// The registers that unwinding needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// A return address. For an interrupted frame, one more than the instruction's address.
    pub pc: usize,
    pub sp: usize,
    /// The frame pointer.
    pub fp: usize,
    /// For an interrupted frame x30, which is its return address if it has not saved that. Otherwise zero.
    pub link: usize,
}

/// A return address without the signature that its function may have given it.
#[inline(always)]
pub fn unsigned(mut address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which only changes the register, and does nothing where there are no signatures.
    unsafe { core::arch::asm!("hint 7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

impl Caller {
    /// Each shim saves the return address just below the caller's stack pointer.
    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        Cursor::new(peek(self.sp), self.sp + 8, self.fp)
    }
}

impl Cursor {
    #[inline(always)]
    pub const fn new(pc: usize, sp: usize, fp: usize) -> Self {
        Self { pc, sp, fp, link: 0 }
    }

    /// The caller of a function that was interrupted at its first instruction.
    pub fn caller_at_entry(self) -> Self {
        Self::new(unsigned(self.link), self.sp, self.fp)
    }
}
