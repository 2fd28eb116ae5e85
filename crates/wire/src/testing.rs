//! What a test runner's adapter tells the supervisor.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::{Bytes, LostBlocks, TestHint};

#[derive(Debug, Serialize, Deserialize)]
pub enum TestEvent {
    /// Asks whether a running test has started the process. Answered by that test's name.
    OuterTest(TestHint),
    /// The process has a plug-in. Those of one `session` can take each other's errors. Answered by the name of the
    /// process's [`journal`] in the run's `folder`.
    Joined {
        session: String,
        role: RunnerRole,
        folder: Bytes,
        epoch: u32,
    },
    Began {
        name: String,
        epoch: u32,
    },
    /// The test that began last is part of this running one, as a method is of its class.
    PartOf(String),
    /// The test that began last is known to have findings of this kind.
    Waives {
        kind: String,
        reason: String,
    },
    /// `epoch` is the first that is no longer the test's.
    Ended {
        name: String,
        epoch: u32,
    },
    /// The next scan is for the verdict on the test that began in this epoch. Other tests' blocks are left for later.
    Judges(u32),
    /// Blocks that this test or earlier ones have allocated, and that are lost.
    Lost(Vec<LostBlocks>),
    /// Asks for a test's errors since the last time.
    ErrorsOf(String),
    /// Asks for the errors of a test that has ended. Answered by its name, a null character and the errors.
    Errors,
    /// The process is dying in a test, and offers to start again. `outer` is the test that started it. Answered by a
    /// text that is empty if it is not to.
    Dying {
        how: String,
        outer: TestHint,
    },
    /// Any process is about to end. Answered by what it is to print, if its status must show an error.
    Ending {
        is_success: bool,
    },
}

/// What a process that runs tests is to the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunnerRole {
    /// It shows the user every error that it takes, also one that comes after its test, as pytest's plug-in does.
    #[default]
    Reporter,
    /// It works for a build tool, which may hide its errors, and takes a status other than zero for a crash.
    Worker,
    /// A test program. Its output may be hidden too, it may be meant to die, and its status is its verdict.
    Program,
}

/// A file that a process maps, so that a test without errors costs no message. The process adds encoded events to a
/// ring, and the supervisor reads them before it answers any message.
pub mod journal {
    /// The offset of a 64-bit count of the bytes that were ever added.
    pub const WRITTEN: usize = 0;
    /// The offset of a 64-bit word that the supervisor sets while the session has errors to take.
    pub const HAS_ERRORS: usize = 8;
    pub const RING: usize = 16;
    /// Room for some hundred tests.
    pub const RING_SIZE: usize = 64 << 10;
}
