//! Where a call stands on the stack.

use super::{Caller, peek};

/// A leaf function may use this much below its stack pointer.
pub const RED_ZONE: usize = 128;
/// A call pushes it, before the function makes its frame.
pub const IS_RETURN_ADDRESS_ON_TOP: bool = true;
/// That of glibc's `sigjmp_buf`.
pub const JUMP_BUFFER_SIZE: usize = 200;

/// The registers that unwinding needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// A return address. For an interrupted frame, one more than the instruction's address.
    pub pc: usize,
    pub sp: usize,
    /// The frame pointer.
    pub fp: usize,
}

/// Return addresses have no signatures here.
#[inline(always)]
pub fn unsigned(address: usize) -> usize {
    address
}

impl Caller {
    /// On entry to a function, the stack pointer points to its return address.
    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        Cursor { pc: peek(self.sp), sp: self.sp + 8, fp: self.fp }
    }
}

impl Cursor {
    #[inline(always)]
    pub const fn new(pc: usize, sp: usize, fp: usize) -> Self {
        Self { pc, sp, fp }
    }

    /// The caller of a function that was interrupted at its first instruction.
    pub fn caller_at_entry(self) -> Self {
        Caller { sp: self.sp, fp: self.fp }.cursor()
    }
}
