//! How to unwind a stack, and how to store one. It is safe code over a memory reader and a store that are passed in.
//!
//! Nothing here has global state or takes a lock, and only reading an unwind table allocates.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
pub mod cfi;
mod depot;
mod key;
mod managed;
mod path;
mod rule;
mod rule_cache;
mod table;
mod tree;

pub use depot::Depot;
pub use key::{Key, Meaning};
pub use managed::{Anchor, ManagedStack};
pub use path::Path;
pub use rule::{Code, Rule, Step, frames, return_addresses};
pub use rule_cache::RuleCache;
pub use tree::{MIXER, Node, Nodes, Tree, mix, table_index};
