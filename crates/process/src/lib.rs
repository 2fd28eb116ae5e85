//! What the library knows of its process: the run that it belongs to, its modules, and its stacks.
//!
//! All of it may run inside `malloc`, in a signal handler and in the child of a `fork`, unless a function says otherwise.
//! It allocates only from the library's own memory, and its only lock is the platform's. It reports no error.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod copies;
pub mod modules;
pub mod moved;
mod nodes;
pub mod run;
pub mod runtimes;
pub mod stacks;
pub mod tables;
