//! What a test runner's plug-in tells the supervisor.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::LostBlocks;

#[derive(Debug, Serialize, Deserialize)]
pub enum TestEvent {
    Began {
        name: String,
        epoch: u32,
    },
    /// The current test is known to have findings of this kind.
    Waives {
        kind: String,
        reason: String,
    },
    /// The blocks that the current test has allocated and lost.
    Lost(Vec<LostBlocks>),
    /// Asks for the current test's errors since the last time.
    Errors,
    Ended,
}
