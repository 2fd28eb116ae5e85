//! What the supervisor needs of an x86-64 processor.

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
pub use seamsan_platform::arch::{is_canonical, page_size};
pub use seamsan_rewriter::{ELF_MACHINE, PROCESSOR as NAME};

/// A module that does not ask for this version has the `memcpy` that allows an overlap.
pub const MEMCPY_VERSION: &[u8] = b"GLIBC_2.14\0";

/// What a local counts from, if debug information has it so.
pub fn anchor(register: gimli::Register) -> Option<seamsan_rewriter::Anchor> {
    match register {
        gimli::X86_64::RSP => Some(seamsan_rewriter::Anchor::StackPointer),
        gimli::X86_64::RBP => Some(seamsan_rewriter::Anchor::FramePointer),
        _ => None,
    }
}
