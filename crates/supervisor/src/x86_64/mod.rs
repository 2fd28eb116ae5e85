//! What the supervisor needs of a processor. Other code knows this module as `arch`, and a port gives the same names.

pub mod callee;
pub mod fault;
mod frame_size;
mod parameters;
mod prologue;
mod same_code;

pub use frame_size::{FrameSize, frame_size};
pub use parameters::may_read;
pub use prologue::relocate;
pub use same_code::is_same_code;
pub use seamsan_platform::arch::{PAGE, is_canonical};

/// As users know it.
pub const NAME: &str = "x86-64";
pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;

/// What a local counts from, if debug information has it so.
pub fn anchor(register: gimli::Register) -> Option<seamsan_rewriter::Anchor> {
    match register {
        gimli::X86_64::RSP => Some(seamsan_rewriter::Anchor::StackPointer),
        gimli::X86_64::RBP => Some(seamsan_rewriter::Anchor::FramePointer),
        _ => None,
    }
}
