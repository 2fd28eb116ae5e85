//! What the library needs of an AArch64 processor. The crate's own documentation says what each file provides.
//!
//! A call leaves its return address in x30, perhaps with a signature in its high bits. x16 and x17 hold nothing at a
//! function's entry, since a linker's veneer may have used them, so shims and stubs work in those.

mod addresses;
mod blocked_call;
mod calls;
mod code;
mod copies;
mod frames;
mod hooks;
mod pairs;
mod probes;
mod shims;
mod signal_frame;
mod threads;

pub use crate::shared::*;
pub use addresses::*;
pub use blocked_call::*;
pub use calls::*;
pub use code::*;
pub use copies::*;
pub use frames::*;
pub use hooks::*;
pub use pairs::*;
pub use probes::*;
pub use shims::*;
pub use signal_frame::*;
pub use threads::*;
