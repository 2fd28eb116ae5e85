//! What the rewriter needs of a processor. Other code knows this module as `arch`, and a port gives the same names.

mod assembler;
mod checks;
mod copying;
mod coverage;
mod decoding;
mod groups;

pub use copying::emit;
pub use decoding::{FLAGS, REGISTERS, decode};

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;

/// The lengths of the two jumps, and how far the short one goes from its end.
pub const LONG_JUMP: usize = 5;
pub const SHORT_JUMP: usize = 2;
pub const SHORT_REACH: usize = 128;
