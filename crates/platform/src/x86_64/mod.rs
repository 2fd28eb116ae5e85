//! What the library needs of a processor. Other code knows this module as `arch`, and a port gives the same names.
//!
//! | File | What it provides |
//! |---|---|
//! | `addresses` | the sizes of pages, the limit of addresses, where the heap goes, and words that fault when followed |
//! | `probes` | reads and writes that the fault handler can make fail |
//! | `calls` | system calls, calls by address, and a change of stack |
//! | `frames` | the registers that unwinding needs |
//! | `signal_frame` | what the kernel saves for a handler |
//! | `blocked_call` | a system call that another thread waits in |
//! | `threads` | the thread pointer, and one word for each thread |
//! | `pairs` | vector instructions on two words |
//! | `code` | jumps, calls and relocations, as bytes |
//! | `copies` | jumps into instrumented code, and its calls of the library |
//! | `hooks` | stubs that put a hook before any function |
//! | `shims` | macros for entry points in assembly |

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
