//! What the rewriter needs of an AArch64 processor.
//!
//! A patch replaces one instruction with a jump to that one's own copy. So control may land anywhere in the module, and
//! at worst runs unchecked up to the next patch.

mod assembler;
mod constants;
mod copying;
mod decoding;
mod probes;

pub use copying::Copier;
pub use decoding::{count_accesses, decode, decode_about};
use seamsan_a64 as a64;

use crate::instruction::Registers;
use crate::memory::{Access, Register};

pub const NAME: &str = "AArch64";
pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_AARCH64;
/// The relocation that puts a variable's address in the table of imports.
pub const IMPORT: object::elf::RelocationType = object::elf::R_AARCH64_GLOB_DAT;
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

pub const REGISTER_COUNT: usize = 32;
pub const REGISTERS: Registers = !0;
/// No probe changes them, so they are not followed.
pub const FLAGS: Registers = 0;
/// Those that a callee may change: x0 to x18, and x30.
pub const VOLATILE: Registers = 0x4007_FFFF;
pub const STACK_POINTER: Register = Register(a64::SP);
pub const FRAME_POINTER: Register = Register(a64::FP);
/// GCC reaches several globals from one address, which is also that of the first.
pub const SHARES_BASES_OF_GLOBALS: bool = true;

/// There is one jump, which always has room.
pub const LONG_JUMP: usize = a64::LENGTH;
pub const SHORT_JUMP: usize = LONG_JUMP;
pub const SHORT_REACH: usize = 0;
/// With its module, a copy must lie within the reach of a jump.
pub const MAX_COPY: usize = 96 << 20;

/// The register that an unwind table means, if frames count from it.
pub fn unwound(register: gimli::Register) -> Option<Register> {
    match register {
        gimli::AArch64::SP => Some(STACK_POINTER),
        gimli::AArch64::X29 => Some(FRAME_POINTER),
        _ => None,
    }
}

/// For a function without an unwind table. What counts from x29 is followed from where that is set.
pub fn sets_frame_pointer(_function: &[u8]) -> bool {
    false
}

/// Every place counts the same, so a probe stays at its access, and never moves into an exclusive pair.
pub fn cost_at(_live: Registers, _access: &Access) -> usize {
    0
}
