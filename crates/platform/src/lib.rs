//! The lowest layer of the preloaded library: the processor, the kernel and the loader.
//!
//! Nothing here calls `malloc` or a hook, changes `errno` unasked, or waits for a lock of the C library. So all of it
//! may run inside `malloc`, in a signal handler, and in the child of a threaded `fork`.
#![no_std]

extern crate alloc;

pub mod daemon;
pub mod environment;
pub mod identity;
pub mod loader;
pub mod lock;
pub mod memory;
pub mod os;
pub mod pause;
pub mod sandbox;
pub mod seccomp;
pub mod signals;
pub mod sys;
#[doc(hidden)]
pub mod x86_64;

pub use x86_64 as arch;
