//! What crosses between a watched process and the supervisor.
//!
//! Both ends are built from one source tree and shipped in one binary, so the format has no version.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod counter;
pub mod foreign;
pub mod image;
mod incident;
pub mod mailbox;
pub mod memory;
mod message;
pub mod ownership;
pub mod scene;
mod settings;
mod testing;

pub use incident::*;
pub use message::*;
pub use settings::*;
pub use testing::*;

/// A path or name as the kernel has it, which need not be UTF-8.
pub type Bytes = alloc::vec::Vec<u8>;

/// Where the settings start in [`STATE_FILE`], behind the counters and the mailbox.
pub const SETTINGS_OFFSET: usize = mailbox::END;
