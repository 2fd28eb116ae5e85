//! The folder that the supervisor makes for a run, and the file in it that every watched process maps.

use alloc::vec::Vec;
use core::ops::Range;
use serde::{Deserialize, Serialize};

use crate::Bytes;

/// The environment variable that names the run's folder.
pub const RUN_VARIABLE: &str = "SEAMSAN_RUN";
/// Put before the variable's value when the program had removed it, so that the child removes it again.
pub const HIDDEN_MARK: u8 = b'-';
/// With these two, a process that is in no run starts a supervisor of its own: the command's path, and its options.
pub const COMMAND_VARIABLE: &str = "SEAMSAN_COMMAND";
pub const OPTIONS_VARIABLE: &str = "SEAMSAN_OPTIONS";
/// The first argument of such a supervisor. The process's id and the library's path follow. It prints the run's folder.
pub const ATTACH_MARK: &str = "--attach-to";
pub const SOCKET_FILE: &str = "socket";
/// Holds [`crate::counter::COUNT`] 64-bit counters, then the encoded [`Settings`].
pub const STATE_FILE: &str = "state";

/// The exit status of a process that is stopped at an error, and of a run that had one.
pub const ERROR_STATUS: i32 = 23;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The path of the preload library.
    pub library: Bytes,
    /// Where own code lies.
    pub directory: Bytes,
    pub own: Vec<Bytes>,
    pub thorough: bool,
    /// The program keeps its allocators, but for one block in so many bytes.
    pub sample_interval: Option<u64>,
    /// The first process has started the supervisor.
    pub is_attached: bool,
    /// An error becomes an exception.
    pub raises: bool,
    /// Calls whose every block is guarded, each as the offset in its module that a frame has.
    pub guarded_calls: Vec<u64>,
    /// Functions whose calls take turns, each by its module's path and an offset in it.
    pub turns: Vec<(Bytes, u64)>,
    pub guard_before: bool,
    pub align: usize,
    pub use_mprotect: bool,
    /// Some faults will be survived, so freed contents must not be destroyed.
    pub survivable: bool,
    pub check_leaks: bool,
    /// Every lost block is an error, and not only those with an own frame.
    pub all_leaks: bool,
    pub gc_stress: bool,
    /// Whether own code is instrumented, and whether all other is.
    pub instruments_own: bool,
    pub instruments_all: bool,
    /// The live memory is counted often, and not just now and then.
    pub profiles: bool,
    /// Without it, only the start of each new block is filled, with junk.
    pub fill: Option<Fill>,
    pub seed: u64,
    /// How many small guarded blocks, of a page each, a process may have alive.
    pub max_guarded: usize,
    /// How many mappings the heap may take from the program.
    pub max_mappings: usize,
}

/// What every new block holds. The bytes that are not chosen hold zeros.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fill {
    pub pattern: Pattern,
    /// The chosen sites, by a number of 32 bits that is the same in every run. None for all.
    pub sites: Option<Range<u64>>,
    /// How many of a block's first bytes are chosen.
    pub length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    Zeros,
    Ones,
    Junk,
    /// Random bytes, which differ from word to word and from block to block, and are the same for the same seed.
    Noise(u64),
    /// The canary, so that instrumented code finds who reads the byte at this offset.
    Bait(usize),
}

/// A process tells of no more chosen sites than this.
pub const MAX_FILLED_SITES: usize = 64;
