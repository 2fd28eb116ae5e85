//! Where a call stands on the stack.

use super::peek;

/// A leaf function may use this much below its stack pointer.
pub const RED_ZONE: usize = 128;

/// The registers that unwinding needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// A return address. For an interrupted frame, one more than the instruction's address.
    pub pc: usize,
    pub sp: usize,
    /// The frame pointer.
    pub fp: usize,
}

/// What a hook's entry shim passes on: the stack and frame pointers as the call left them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    pub sp: usize,
    pub fp: usize,
}

impl Caller {
    /// On entry to a function, the stack pointer points to its return address.
    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        Cursor { pc: peek(self.sp), sp: self.sp + 8, fp: self.fp }
    }
}

impl Cursor {
    /// The caller of a function that was interrupted at its first instruction.
    pub fn caller_at_entry(self) -> Self {
        Caller { sp: self.sp, fp: self.fp }.cursor()
    }
}
