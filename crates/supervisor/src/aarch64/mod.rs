//! What the supervisor needs of an AArch64 processor.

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

/// It is the first, so no module has a `memcpy` that allows an overlap.
pub const MEMCPY_VERSION: &[u8] = b"GLIBC_2.17\0";

/// What a local counts from, if debug information has it so.
pub fn anchor(register: gimli::Register) -> Option<seamsan_rewriter::Anchor> {
    match register {
        gimli::AArch64::SP => Some(seamsan_rewriter::Anchor::StackPointer),
        gimli::AArch64::X29 => Some(seamsan_rewriter::Anchor::FramePointer),
        _ => None,
    }
}
