//! The lowest layer of the preloaded library: the processor, the kernel and the loader.
//!
//! Nothing here calls `malloc` or a hook, changes `errno` unasked, or waits for a lock of the C library. So all of it
//! may run inside `malloc`, in a signal handler, and in the child of a threaded `fork`.
//!
//! Each processor has a folder, which other code knows as `arch`. All give the same names.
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
#![no_std]

extern crate alloc;

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
pub mod arch;
pub mod blocked_call;
pub mod daemon;
pub mod environment;
pub mod hooks;
pub mod identity;
pub mod loader;
pub mod lock;
pub mod memory;
pub mod os;
pub mod pause;
pub mod sandbox;
pub mod seccomp;
mod shared;
pub mod signals;
pub mod sys;
