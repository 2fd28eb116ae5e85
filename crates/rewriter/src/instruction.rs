//! What the portable parts know of an instruction. Addresses in the code count from its start.

use std::ops::Range;

use crate::memory::{Access, Address, Register};

/// A set of registers and flags.
pub type Registers = u32;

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

/// What is kept of each instruction of a module.
#[derive(Clone, Copy, Debug)]
pub struct Outline {
    pub at: u32,
    pub length: u8,
    pub flow: Flow,
    /// Some pass may put a probe before it.
    pub is_probed: bool,
    /// It, or what follows it, reads flags that were set before it.
    pub needs_flags: bool,
    /// One more than where a direct branch, jump or call goes.
    target: Option<std::num::NonZeroU32>,
}

impl Outline {
    pub fn new(at: u32, length: u8, flow: Flow, target: Option<u32>) -> Self {
        let target = target.and_then(|target| (target + 1).try_into().ok());
        Self { at, length, flow, is_probed: false, needs_flags: false, target }
    }

    pub fn target(&self) -> Option<u32> {
        self.target.map(|target| target.get() - 1)
    }

    pub fn end(&self) -> u32 {
        self.at + u32::from(self.length)
    }

    pub fn bytes(&self) -> Range<usize> {
        self.at as usize..self.end() as usize
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call | Flow::IndirectCall)
    }

    /// Whether the next instruction runs right after it, and nothing else does.
    pub fn is_straight(&self) -> bool {
        matches!(self.flow, Flow::Next | Flow::Padding)
    }

    pub fn falls_through(&self) -> bool {
        !matches!(self.flow, Flow::Jump | Flow::IndirectJump | Flow::Return)
    }

    /// Where control may go next, but for an indirect jump.
    pub fn successors(&self) -> impl Iterator<Item = u32> + use<> {
        self.falls_through().then(|| self.end()).into_iter().chain(self.target().filter(|_| !self.is_call()))
    }
}

/// What an instruction does that may form or move a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Other,
    /// The register gets the sum. That includes a copy, and an addition to the register itself.
    Compute {
        to: Register,
        sum: Address,
    },
    /// It gets more or less by a number from memory.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    Advance(Register),
    Subtract {
        to: Register,
        from: Register,
        other: Register,
    },
    Compare(Register, Register),
    Load {
        to: Register,
        from: Address,
    },
    Store {
        to: Address,
        from: Register,
    },
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    AdvanceStored(Address),
    /// The register gets the stack protector's word.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    LoadCanary(Register),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub outline: Outline,
    pub reads: Registers,
    pub overwrites: Registers,
    /// The registers that may have another value afterwards.
    pub changes: Registers,
    pub effect: Effect,
    pub(crate) accesses: [Option<Access>; 2],
    /// It may touch the heap under a mask or at scattered addresses, which no probe can follow.
    pub is_selective: bool,
    /// It has an operand that counts from its own address.
    pub is_relative: bool,
}

impl Instruction {
    pub fn accesses(&self) -> impl Iterator<Item = Access> + Clone + use<> {
        self.accesses.into_iter().flatten()
    }
}

impl std::ops::Deref for Instruction {
    type Target = Outline;

    fn deref(&self) -> &Outline {
        &self.outline
    }
}

/// A function, or a gap between two.
pub struct Body {
    pub range: Range<u32>,
    pub instructions: Vec<Instruction>,
    /// It may keep values below the stack pointer.
    pub uses_red_zone: bool,
    /// Where its indirect jumps may lead, besides what the module's data shows.
    pub cases: Vec<u32>,
}

impl Body {
    pub fn number_at(&self, at: u32) -> Option<usize> {
        self.instructions.binary_search_by_key(&at, |instruction| instruction.at).ok()
    }

    /// The numbers of the instructions that may come after one. None stands for any outside this body.
    pub fn successors(&self, number: usize) -> impl Iterator<Item = Option<usize>> {
        let instruction = &self.instructions[number];
        let next = instruction.falls_through().then(|| Some(number + 1).filter(|&next| next < self.instructions.len()));
        let is_branch = matches!(instruction.flow, Flow::Branch | Flow::Jump);
        next.into_iter().chain(is_branch.then(|| self.number_at(instruction.target()?)))
    }
}
