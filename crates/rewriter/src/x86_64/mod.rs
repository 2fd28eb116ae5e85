//! What the rewriter needs of an x86-64 processor.

mod assembler;
mod copying;
mod decoding;
mod effects;
mod probes;
mod red_zone;

pub use copying::Copier;
pub use decoding::{count_accesses, decode, decode_about};
pub use probes::cost_at;

use iced_x86::RflagsBits;

use crate::instruction::Registers;
use crate::memory::Register;

pub const NAME: &str = "x86-64";
pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
/// The relocation that puts a variable's address in the table of imports.
pub const IMPORT: object::elf::RelocationType = object::elf::R_X86_64_GLOB_DAT;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;

pub const REGISTER_COUNT: usize = 16;
pub const REGISTERS: Registers = 0xFFFF;
const FLAGS_SHIFT: u32 = 16;
/// Those that a comparison changes.
pub const FLAGS: Registers =
    (RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF)
        << FLAGS_SHIFT;
/// Those that a callee may change: rax, rcx, rdx, rsi, rdi and r8 to r11.
pub const VOLATILE: Registers = 0x0FC7;
pub const STACK_POINTER: Register = Register(4);
pub const FRAME_POINTER: Register = Register(5);
/// Each global's address is formed by itself.
pub const SHARES_BASES_OF_GLOBALS: bool = false;

/// The lengths of the two jumps, and how far the short one goes from its end.
pub const LONG_JUMP: usize = 5;
pub const SHORT_JUMP: usize = 2;
pub const SHORT_REACH: usize = 128;
/// With its module, a copy must lie within the reach of a long jump.
pub const MAX_COPY: usize = 3 << 29;

/// The register that an unwind table means, if frames count from it.
pub fn unwound(register: gimli::Register) -> Option<Register> {
    match register {
        gimli::X86_64::RSP => Some(STACK_POINTER),
        gimli::X86_64::RBP => Some(FRAME_POINTER),
        _ => None,
    }
}

/// For a function without an unwind table: `push rbp; mov rbp, rsp`.
pub fn sets_frame_pointer(function: &[u8]) -> bool {
    function.starts_with(&[0x55, 0x48, 0x89, 0xE5])
}
