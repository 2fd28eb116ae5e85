//! Where a calling convention may put a value.

/// The place of eight bytes of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Integer(usize),
    Vector(usize),
    /// In bytes from the first argument there.
    Stack(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    Integer,
    Vector,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passing {
    /// One for each eight bytes, or for each float where those have a register each.
    Registers(Vec<Bank>),
    /// A result goes to an address that the caller passes.
    Memory,
    /// In memory as an argument, and on the x87's stack as a result.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    LongDouble,
}

pub fn post_increment(count: &mut usize) -> usize {
    *count += 1;
    *count - 1
}
