//! The raw facts about something that went wrong. The supervisor turns them into a finding.

use alloc::{boxed::Box, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::image::Label;
use crate::scene::{Awaited, Scene};
use crate::{Bytes, ModuleId};

#[derive(Debug, Serialize, Deserialize)]
pub struct Incident {
    pub cause: Cause,
    pub block: Option<Block>,
    pub stack: Stack,
    /// Managed frames of a thread that waits for this one, if this one has none.
    pub waiting: Vec<Frame>,
    pub threads: Option<Threads>,
    pub blame: Option<Blame>,
    /// The process has already gone on after an error.
    pub after_error: bool,
    pub test: TestHint,
    pub scene: Scene,
}

/// The names of the threads that allocated a block, freed it and met the incident, as far as they are known.
#[derive(Debug, Serialize, Deserialize)]
pub struct Threads {
    pub alloc: Option<String>,
    pub free: Option<String>,
    pub here: Option<String>,
    pub microseconds_since_free: Option<u64>,
}

/// The value of [`TEST_VARIABLE`] in a process, which names a test where no plug-in has, as in a test's children.
pub type TestHint = Option<Bytes>;
pub const TEST_VARIABLE: &str = "PYTEST_CURRENT_TEST";

#[derive(Debug, Serialize, Deserialize)]
pub enum Cause {
    Signal(Signal),
    /// A C library function was given a range that is not inside a live block.
    Range {
        function: String,
        address: u64,
        length: u64,
        write: bool,
    },
    /// An instrumented instruction is about to touch such a range.
    Access {
        address: u64,
        length: u64,
        write: bool,
    },
    /// It, or a C library function, is about to touch what lies outside a variable.
    Variable {
        function: Option<String>,
        address: u64,
        length: u64,
        write: bool,
        overrun: Overrun,
    },
    Race(Box<Race>),
    /// A redzone or freed block no longer holds what the heap wrote there.
    Damage {
        address: u64,
    },
    Free {
        address: u64,
        function: String,
        problem: FreeProblem,
    },
    /// A call breaks its function's contract.
    Call {
        function: String,
        problem: CallProblem,
    },
    /// A foreign call is wrongly declared. The supervisor has judged it already, and has given it this number.
    Declaration(u32),
    /// Bytes that were never set were read by an instruction or, with a length of zero, freed as a pointer.
    Unset {
        address: u64,
        length: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Overrun {
    Outside {
        variable: Label,
        is_local: bool,
        offset: i64,
        evidence: Evidence,
    },
    /// A write to a frame's saved registers, its canary or its return address.
    FrameLink,
    /// It lies below the stack pointer and its red zone.
    DeadFrame,
}

/// Why an access is taken to be meant for a variable. What the program's source says may add to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Evidence {
    /// It starts inside, or is the next step of a walk out of it.
    Adjacent,
    /// Its address is formed as that of earlier ones inside it was.
    SameBase,
    /// Its address is formed from the variable's start. So may be that of a neighbour, with an offset folded in.
    Origin { is_in_neighbour: bool },
}

/// Two threads were about to touch the same bytes. The incident's is the one that had set the watchpoint, for its write.
#[derive(Debug, Serialize, Deserialize)]
pub struct Race {
    pub address: u64,
    pub length: u64,
    pub variable: Option<Label>,
    pub sides: [RaceSide; 2],
    pub other: Stack,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RaceSide {
    pub thread: String,
    pub is_write: bool,
    pub is_atomic: bool,
    pub is_update: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum CallProblem {
    Overlap {
        to: u64,
        from: u64,
        length: u64,
    },
    /// No block can be so large.
    Size(u64),
    /// A runtime's rule. `breach` follows the function's name in a sentence.
    Rule {
        breach: String,
        cure: String,
        gravity: Gravity,
        /// The call that made the reference which is misused, if that is known.
        made: Option<Stack>,
    },
    /// It waits for ever, in the child of this fork.
    Wait {
        awaited: Awaited,
        fork: Stack,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gravity {
    /// The runtime mostly gets over it, and the user can't mend it.
    Tolerated,
    Invalid,
    /// It uses an object that was deleted or moved.
    DeadObject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FreeProblem {
    AlreadyFreed,
    NotABlock,
    /// The block was freed so long ago that its record is gone.
    Forgotten,
    WrongFamily,
    /// One of the two calls was given an alignment, and the other was not.
    WrongAlignment,
    /// The size that the call was given.
    WrongSize(u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Signal {
    pub number: i32,
    /// The kernel's `si_code`: not above zero if a process sent the signal.
    pub code: i32,
    pub sent_by_self: bool,
    pub address: u64,
    /// In the order in which the kernel saves them.
    pub registers: Vec<u64>,
    pub instruction: Bytes,
    /// The word just below the stack pointer, which a return has taken its address from.
    pub popped: u64,
    pub place: Place,
    /// A small stack ran out in seamsan's own code, so a plain run may not have this fault.
    pub is_in_library: bool,
}

/// What lies at the address of a fault.
#[derive(Debug, Serialize, Deserialize)]
pub enum Place {
    Unknown,
    /// The incident's block, or the guard page next to it.
    Block,
    /// Nothing: the address was read from the incident's block after that was freed.
    Poison,
    /// Nothing: the address was read from a part of the incident's block that was never set.
    Junk,
    /// A guarded block that was freed so long ago that its record is gone.
    Forgotten,
    Unmapped {
        start: u64,
        length: u64,
        by: Stack,
    },
    /// A file that is no longer mapped.
    ClosedFile(Box<Block>),
    /// A mapping with these permissions, and the name of its file if it has one.
    Mapping {
        permissions: String,
        name: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub guarded: bool,
    /// What it holds, such as "a NumPy buffer".
    pub description: String,
    pub kind: BlockKind,
    pub allocator: String,
    /// The function that should free it.
    pub releaser: String,
    pub alloc: Stack,
    pub free: Option<Stack>,
    /// Its first eight bytes, if an invalid free hit just behind them: the element count of a `new[]` array.
    pub array_cookie: Option<u64>,
}

/// What code must know of a block's contents. The description is only for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockKind {
    Plain,
    /// An object whose type a runtime has named.
    Object,
    NumpyBuffer,
    Mapping,
    /// It stands in for a local of a function that has returned.
    Frame,
}

/// Blocks from one allocation stack to which nothing points.
#[derive(Debug, Serialize, Deserialize)]
pub struct LostBlocks {
    pub sample: Block,
    /// Equal for stacks that differ only further out, or in how much of them was recorded.
    pub site: u32,
    /// When they were allocated. Each test has an epoch of its own.
    pub epoch: u32,
    pub count: u64,
    pub bytes: u64,
    pub indirect_bytes: u64,
    pub blame: Option<Blame>,
}

/// The call that has left a count of references wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blame {
    pub stack: Stack,
    /// It follows the function's name in a sentence.
    pub deed: String,
    /// None if the call is only a lead, and may be innocent.
    pub cure: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stack {
    /// Innermost first, with the languages interleaved.
    pub frames: Vec<Frame>,
    /// A busy site records only its innermost frames.
    pub short: bool,
    /// It ran under `pthread_once` or a static's guard, in a module that was never unloaded.
    pub once: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Frame {
    /// An address inside the instruction, counted as the module's symbols count.
    Native {
        module: ModuleId,
        offset: u64,
        /// The module is an interpreter, a compiler, or the C or C++ library.
        internal: bool,
    },
    /// Machine code outside any module, that no runtime could name in the process.
    Generated {
        address: u64,
    },
    Managed(ManagedFrame),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ManagedFrame {
    pub language: String,
    pub function: String,
    pub file: Option<Bytes>,
    pub line: Option<u32>,
    pub inlined: bool,
    /// The runtime knows it for own code, whatever its file says.
    pub own: bool,
}
