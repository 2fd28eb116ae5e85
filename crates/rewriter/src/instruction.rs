//! What the portable parts know of an instruction.

use std::ops::Range;

/// A set of registers and flags.
pub type Places = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// It does nothing, and may only fill a gap.
    Padding,
    Branch,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
    /// Control goes on behind it, if at all, after code that may read any register.
    Trap,
    /// It can't be copied, or is no instruction.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    None,
    Checked,
    /// It may touch the heap, under a mask or at scattered addresses.
    Unchecked,
}

/// Addresses count from the start of the module's code.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub at: u32,
    pub length: u8,
    pub flow: Flow,
    pub access: Access,
    /// It has an operand that counts from its own address.
    pub is_relative: bool,
    /// Where a direct branch, jump or call goes.
    pub target: Option<u32>,
    pub reads: Places,
    pub overwrites: Places,
    /// The registers that may have another value afterwards.
    pub changes: Places,
}

impl Instruction {
    pub fn end(&self) -> u32 {
        self.at + u32::from(self.length)
    }

    pub fn bytes(&self) -> Range<usize> {
        self.at as usize..self.end() as usize
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call | Flow::IndirectCall)
    }

    pub fn falls_through(&self) -> bool {
        !matches!(self.flow, Flow::Jump | Flow::IndirectJump | Flow::Return)
    }

    pub fn branch_target(&self) -> Option<u32> {
        self.target.filter(|_| !self.is_call())
    }

    /// Where control may go next, but for an indirect jump.
    pub fn successors(&self) -> impl Iterator<Item = u32> + use<> {
        self.falls_through().then(|| self.end()).into_iter().chain(self.branch_target())
    }
}

/// What decoding a stretch of code gives.
#[derive(Default)]
pub struct Decoded {
    pub instructions: Vec<Instruction>,
    /// The places in the module's code whose address it takes, and those that it reads or writes.
    pub addresses_taken: Vec<u32>,
    pub data: Vec<u32>,
    /// It may keep values below the stack pointer.
    pub uses_red_zone: bool,
}
