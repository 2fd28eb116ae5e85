//! An access to memory, for any processor.

use crate::instruction::Registers;

/// A general register, by its bit in [`Registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

impl Register {
    pub fn bit(self) -> Registers {
        1 << self.0
    }
}

/// With no register, the offset is an address as the module's symbols count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub scale: u8,
    pub width: IndexWidth,
    pub offset: i64,
}

/// How much of its register an index is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(target_arch = "x86_64", expect(dead_code))]
pub enum IndexWidth {
    Whole,
    UnsignedHalf,
    SignedHalf,
}

impl Address {
    pub fn at(base: Register, offset: i64) -> Self {
        Self { base: Some(base), ..Self::fixed(offset) }
    }

    pub fn fixed(offset: i64) -> Self {
        Self { base: None, index: None, scale: 1, width: IndexWidth::Whole, offset }
    }

    pub fn registers(self) -> Registers {
        self.base.map_or(0, Register::bit) | self.index.map_or(0, Register::bit)
    }

    /// Whether the two differ at most in their offsets.
    pub fn has_registers_of(self, other: Self) -> bool {
        Self { offset: other.offset, ..self } == other
    }
}

/// What an address is known to lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// The function's own frame.
    Frame,
    /// The module's data.
    Module,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: Address,
    pub size: usize,
    pub region: Region,
    pub is_read: bool,
    pub is_write: bool,
    /// The processor makes it indivisible. A plain load or store may stand for an atomic one too.
    pub is_atomic: bool,
    /// The size is that of one of as many elements as the count register says.
    pub is_repeated: bool,
    /// The compiler has joined two accesses, each of which the program makes.
    pub is_pair: bool,
}

impl Access {
    pub fn offsets(&self) -> std::ops::Range<i64> {
        self.address.offset..self.address.offset + self.size as i64
    }

    pub fn at_offset(self, offset: i64) -> Self {
        Self { address: Address { offset, ..self.address }, ..self }
    }
}
