//! AArch64's instructions, as far as seamsan reads and writes them. It builds on any processor.
//!
//! The disassembler crates give operands for printing, and don't say which are read or written. With a fixed encoding
//! that follows from an instruction's group, so the groups are decoded here. In doubt, more is said to be read and
//! changed, and less to be overwritten.
#![forbid(unsafe_code)]

mod arithmetic;
mod control;
pub mod encode;
mod memory;
#[cfg(test)]
mod tests;

pub const LENGTH: usize = 4;

/// x0 to x30, or [`SP`]. The zero register is never named.
pub type Register = u8;
/// One bit for each.
pub type Registers = u32;

pub const FP: Register = 29;
pub const LINK: Register = 30;
pub const SP: Register = 31;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub flow: Flow,
    pub reads: Registers,
    /// Whole, and for certain.
    pub overwrites: Registers,
    pub changes: Registers,
    pub operation: Operation,
    pub access: Option<Access>,
}

/// Distances are in bytes from the instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    Padding,
    Branch(i64),
    Jump(i64),
    Call(i64),
    IndirectJump(Register),
    IndirectCall(Register),
    Return,
    Trap,
    /// That includes SVE, whose registers a probe would not keep.
    Unknown,
}

/// What an instruction does with whole registers that may be pointers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Other,
    /// `adr`
    Near {
        to: Register,
        distance: i64,
    },
    /// `adrp`, which counts from the start of its own 4 KiB.
    Page {
        to: Register,
        distance: i64,
    },
    /// A load of the word at this distance, into any kind of register.
    Literal {
        distance: i64,
    },
    /// That includes a copy, and an access that moves its base.
    Add {
        to: Register,
        sum: Address,
    },
    Subtract {
        to: Register,
        from: Register,
        other: Register,
    },
    Compare(Register, Register),
    /// These two are for the instruction's access.
    Load(Register),
    Store(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Register,
    pub index: Option<Index>,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub register: Register,
    pub extension: Extension,
    /// To the left. For a sum whose index is scaled in any other way it is one.
    pub shift: u8,
}

/// As instructions encode it: the lowest two bits give the width in bytes as a power of two, and the next a sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extension(pub u8);

impl Extension {
    pub const NONE: Self = Self(3);

    fn apply(self, value: u64) -> u64 {
        let spare = u64::BITS - (8 << (self.0 & 3));
        if self.0 & 4 != 0 { ((value << spare) as i64 >> spare) as u64 } else { value << spare >> spare }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: Address,
    pub size: usize,
    pub is_read: bool,
    pub is_write: bool,
    pub ordering: Ordering,
    /// It is of two numbers, each for a register of its own.
    pub is_pair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Plain,
    Atomic,
    /// The two ends of an exclusive pair. A store between them may make the second fail every time.
    LoadExclusive,
    StoreExclusive,
}

impl Address {
    pub fn at(base: Register, offset: i64) -> Self {
        Self { base, index: None, offset }
    }

    pub fn value(self, register: impl Fn(Register) -> u64) -> u64 {
        let index = self.index.map_or(0, |it| it.extension.apply(register(it.register)) << it.shift);
        register(self.base).wrapping_add(index).wrapping_add_signed(self.offset)
    }
}

/// An instruction's fields.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    fn signed(self, lowest: u32, width: u32) -> i64 {
        i64::from((self.0 << (32 - lowest - width)) as i32 >> (32 - width))
    }

    fn has(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    /// For a field in which 31 is the stack pointer.
    fn register_or_sp(self, lowest: u32) -> Register {
        self.field(lowest, 5) as Register
    }

    /// For one in which it is the zero register.
    fn register(self, lowest: u32) -> Option<Register> {
        Some(self.register_or_sp(lowest)).filter(|&register| register != SP)
    }
}

/// Where the fields of the registers start: the result or the one transferred, two operands, and a third or a second
/// one transferred.
const D: u32 = 0;
const N: u32 = 5;
const M: u32 = 16;
const A: u32 = 10;

fn set_of(registers: impl IntoIterator<Item = Option<Register>>) -> Registers {
    registers.into_iter().flatten().fold(0, |all, register| all | 1 << register)
}

impl Instruction {
    fn with_flow(flow: Flow) -> Self {
        Self { flow, ..Self::default() }
    }

    /// One that computes a register from others.
    fn computing(to: Option<Register>, reads: Registers) -> Self {
        Self { reads, overwrites: set_of([to]), changes: set_of([to]), ..Self::default() }
    }
}

pub fn decode(word: u32) -> Instruction {
    let word = Word(word);
    match word.field(25, 4) {
        _ if word.0 == 0 => Instruction::with_flow(Flow::Padding),
        _ if word.field(16, 16) == 0 => Instruction::with_flow(Flow::Trap),
        0b1000 | 0b1001 => arithmetic::with_immediate(word),
        0b0101 | 0b1101 => arithmetic::with_registers(word),
        0b0111 | 0b1111 => arithmetic::with_vectors(word),
        0b1010 | 0b1011 => control::decode(word),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory::decode(word).unwrap_or(Instruction::with_flow(Flow::Unknown)),
        _ => Instruction::with_flow(Flow::Unknown),
    }
}

/// The instructions in some code. Bytes that are left over are ignored.
pub fn words(code: &[u8]) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator + Clone {
    code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes))
}

impl Operation {
    /// The register that gets an address relative to the instruction's own, and that address.
    pub fn fixed_address(self, own: u64) -> Option<(Register, u64)> {
        match self {
            Self::Near { to, distance } => Some((to, own.wrapping_add_signed(distance))),
            Self::Page { to, distance } => Some((to, encode::page_of(own).wrapping_add_signed(distance))),
            _ => None,
        }
    }
}
