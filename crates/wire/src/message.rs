//! A process connects, sends one message, reads the reply, and closes.
//! It keeps no descriptor, so the program may close them all.

use alloc::{boxed::Box, string::String, vec::Vec};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::image::{GeneratedCode, Image};
use crate::memory::{Census, SiteFacts, Snapshot, Wishes};
use crate::ownership::Origin;
use crate::scene::{Linkage, ThreadedFork};
use crate::{Block, Bytes, Incident, LostBlocks, TestEvent, TestHint};

/// Longer messages are refused.
pub const MAX_MESSAGE: usize = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// A program has started, or a process has forked. Answered by [`Reply::Done`].
    Started { program: Bytes, fork: Option<ThreadedFork> },
    /// These modules were loaded. Answered by [`Reply::Modules`] once the supervisor has opened them.
    Modules(Vec<Bytes>),
    /// The process is about to run a program, in its own place or as a child. Answered by [`Reply::Preload`].
    /// `hindrance` is what the process knows to keep the library out.
    Exec { program: Bytes, replaces: bool, hindrance: Option<String> },
    /// News of another process. `sender` is this one's id as it sees it, which in a namespace of its own differs from
    /// the supervisor's view. Answered by [`Reply::Done`].
    Other { sender: u32, pid: i32, event: ProcessEvent },
    /// The `exec` that was announced returned. Answered by [`Reply::Done`].
    ExecFailed,
    /// Answered by [`Reply::Verdict`].
    Incident(Box<Incident>),
    /// The fault that the program's handler is about to be given, or none once that is over. Answered by [`Reply::Done`].
    FaultInHandler(Option<Box<Incident>>),
    /// Of modules that are about to go. Answered by [`Reply::Done`].
    Linkage(Linkage),
    /// The result of a leak scan. Answered by [`Reply::Done`].
    Leaks {
        lost: Vec<LostBlocks>,
        /// The process left by `_exit`, without the clean-up that would have freed its blocks.
        abrupt: bool,
        test: TestHint,
    },
    /// The first block of a site that [`crate::Fill`] has chosen. Answered by [`Reply::Done`].
    Filled { site: u32, block: Box<Block> },
    /// Answered by [`Reply::Wishes`].
    Census(Census),
    /// Answered by [`Reply::Done`].
    Sites(Vec<SiteFacts>),
    /// The last checks begin, whose time is not the program's. Answered by [`Reply::Done`].
    Ending,
    /// Under an attached supervisor, the process is about to exit. The last one waits for the report, and gets no answer.
    Leaving { status: i32 },
    /// From `seamsan snapshot`, for one process or all. Answered by [`Reply::Report`].
    TakeSnapshot(Option<u32>),
    /// The request has reached this thread. Answered by [`Reply::Bytes`], with the system call that it was waiting in.
    SnapshotBegun,
    /// Answered by [`Reply::Done`].
    Snapshot(Box<Snapshot>),
    /// From a test runner's plug-in. Answered by [`Reply::Text`], which is empty but for [`TestEvent::Errors`].
    Test(TestEvent),
    /// Suppressions that are built into the program, in LeakSanitizer's format. Answered by [`Reply::Done`].
    LeakRules(String),
    /// A sentence for the summary. Answered by [`Reply::Done`].
    Unwatched(String),
    /// A module took memory straight from the kernel, so it may hold an allocator. Answered by [`Reply::Done`].
    MapsMemory(ModuleId),
    /// The allocator in a module is diverted, or was named as unwatched. Answered by [`Reply::Done`].
    AllocatorDealtWith(ModuleId),
    /// Asks for a module's instrumented copy. Answered by [`Reply::Image`].
    Instrument(ModuleId),
    /// Asks for the instrumented copy of code that no file holds. Answered by [`Reply::Copy`].
    InstrumentGenerated(GeneratedCode),
    /// Whether the copy is in use, or else why not. Answered by [`Reply::Done`].
    Instrumented { module: ModuleId, problem: Option<String> },
    /// Asks for a symbol that the module does not export. Answered by [`Reply::Symbol`].
    Symbol { module: ModuleId, name: String },
    /// Asks for the functions whose names end in one of these. Answered by [`Reply::Functions`].
    Functions { module: ModuleId, endings: Vec<String> },
    /// The same for those whose names hold one of these.
    FunctionsContaining { module: ModuleId, parts: Vec<String> },
    /// Asks which files below a `site-packages` are the project's own. Answered by [`Reply::Files`].
    OwnFiles(Bytes),
    /// A request to a runtime's half in the supervisor. Answered by [`Reply::Bytes`].
    Runtime { name: String, request: Bytes },
    /// Answered by [`Reply::Bytes`], with code that runs the prologue and then jumps to the rest of its function.
    Move(Prologue),
    /// Answered by [`Reply::Foreign`].
    Foreign(Box<crate::foreign::Request>),
}

/// The start of a function, which is to be overwritten.
#[derive(Debug, Serialize, Deserialize)]
pub struct Prologue {
    /// The whole function.
    pub code: Bytes,
    pub address: u64,
    pub length: usize,
    pub destination: u64,
    /// It is refused unless it sets up a frame pointer.
    pub needs_frame_pointer: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ProcessEvent {
    /// It was started with the library, to run this program.
    Spawned(Bytes),
    /// It was sent a signal that asks it to end. A negative id is that of a group.
    AskedToEnd,
    /// It has died of this signal.
    Killed(i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Text(String),
    Modules(Vec<ModuleFacts>),
    /// The path of its file, too.
    Image(Option<(Bytes, Image)>),
    /// The whole file, too.
    Copy(Option<(Bytes, Image)>),
    /// Whether the program can take the library.
    Preload(bool),
    Verdict(Verdict),
    Wishes(Wishes),
    /// As JSON, or why there is none.
    Report(Result<String, String>),
    /// Its addresses, as the module's symbols count.
    Symbol(Option<core::ops::Range<u64>>),
    Functions(Vec<(String, core::ops::Range<u64>)>),
    Bytes(Option<Bytes>),
    /// Sorted.
    Files(Vec<Bytes>),
    Foreign(crate::foreign::Answer),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub stop: bool,
    pub is_error: bool,
    /// First wait for a debugger.
    pub hold: bool,
    /// The counter in which the process counts repeats, without asking again.
    pub repeats: Option<u32>,
    /// The message of an exception for the code that made the call.
    pub exception: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ModuleFacts {
    pub id: ModuleId,
    pub origin: Origin,
    /// The settings ask for it to be instrumented.
    pub is_chosen: bool,
}

/// The supervisor's number for a module's file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ModuleId(pub u32);

/// Encodes a value behind its length in four bytes.
pub fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    let mut frame = postcard::to_extend(value, alloc::vec![0; 4]).expect("plain data always encodes");
    let length = (frame.len() - 4) as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    frame
}

/// Reads what [`encode`] wrote, through a function that fills a buffer or fails.
pub fn decode<T: DeserializeOwned>(mut fill: impl FnMut(&mut [u8]) -> bool) -> Result<T, DecodeError> {
    let mut length = [0; 4];
    fill(&mut length).then_some(()).ok_or(DecodeError::Closed)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_MESSAGE {
        return Err(DecodeError::Garbled);
    }
    let mut body = alloc::vec![0; length];
    fill(&mut body).then_some(()).ok_or(DecodeError::Truncated)?;
    postcard::from_bytes(&body).map_err(|_| DecodeError::Garbled)
}

#[derive(Debug, PartialEq, Eq)]
pub enum DecodeError {
    Closed,
    Truncated,
    Garbled,
}

/// Reads what [`encode`] wrote, from memory.
pub fn decode_slice<T: DeserializeOwned>(frame: &[u8]) -> Option<T> {
    postcard::from_bytes(frame.get(4..)?).ok()
}
