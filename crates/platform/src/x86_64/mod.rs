//! What the library needs of an x86-64 processor. The crate's own documentation says what each file provides.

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
