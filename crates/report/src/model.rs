//! The report as it is stored in JSON. Users keep these files: a field may be added with a default, never changed.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::memory::{Growth, Profile};

/// The version of the JSON format.
pub const SCHEMA: u32 = 1;

/// Everything that seamsan learned from a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub schema: u32,
    /// The version of seamsan that wrote the report.
    #[serde(default)]
    pub version: String,
    /// The command that was checked, with its arguments.
    #[serde(default)]
    pub command: Vec<String>,
    /// The `seamsan run` command that makes the same checks, quoted for a shell.
    #[serde(default)]
    pub invocation: Option<String>,
    /// The folder in which the command ran.
    #[serde(default)]
    pub directory: String,
    /// How the command ended. Null if it never started.
    #[serde(default)]
    pub ending: Option<Ending>,
    /// Why seamsan could not check the command. If this is set, an empty list of findings means nothing.
    #[serde(default)]
    pub failure: Option<String>,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub coverage: Coverage,
    /// The machine on which the command ran. Null in a merged report, where each finding lists its origins.
    #[serde(default)]
    pub host: Option<String>,
    /// The command's rank in a parallel job.
    #[serde(default)]
    pub rank: Option<u32>,
    /// How many runs were merged into this report. Null for the report of one run.
    #[serde(default)]
    pub merged_runs: Option<u64>,
    /// How a hunt came by its errors. Null if it found none, and for any other report.
    #[serde(default)]
    pub reproduction: Option<Reproduction>,
    /// What processes held, where that was asked for or is worth a note.
    #[serde(default)]
    pub memory: Vec<Profile>,
    /// The executables and libraries that take part in errors.
    #[serde(default)]
    pub modules: BTreeSet<Module>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Module {
    pub path: String,
    /// The name and version of the package that installed it.
    pub package: Option<String>,
    pub build_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reproduction {
    /// The `seamsan run` command, quoted for a shell.
    pub command: String,
    /// How often the hunt ran it.
    pub runs: u64,
    /// How many of those runs had the error.
    pub hits: u64,
}

impl Report {
    /// The `failure` of a report that was written during its run.
    pub const UNFINISHED: &str = "the run did not finish: seamsan was killed, or is still running";

    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_error())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    ExitCode(i32),
    Signal(i32),
}

/// What was watched, and what was not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Coverage {
    /// Processes that ran with seamsan's heap.
    pub processes: u64,
    /// Blocks that they allocated.
    pub blocks: u64,
    /// Those blocks that had a guard page.
    pub guarded_blocks: u64,
    /// Blocks that were allocated by own code or on its behalf, and those of them that had a guard page.
    pub own_blocks: u64,
    pub guarded_own_blocks: u64,
    /// The same for buffers that are made to be handed to native code, such as NumPy's.
    pub buffers: u64,
    pub guarded_buffers: u64,
    /// Under `--production`, the bytes that were allocated for each block that was watched. `blocks` counts only those.
    pub sample_interval: Option<u64>,
    /// `madvise` or `mprotect`; `mixed` if merged runs differ.
    pub guard_method: String,
    /// Processes that were scanned for leaks.
    pub leak_checks: u64,
    /// One sentence for each program, allocator or check that went unwatched.
    pub unwatched: Vec<String>,
    /// Children that were still running when the command ended.
    pub survivors: Vec<Process>,
    /// Tests whose process ended while they ran.
    pub unfinished_tests: Vec<String>,
    /// The modules whose own heap accesses were checked.
    pub instrumented: BTreeSet<Instrumented>,
    /// The functions that were called through an interface such as ctypes.
    pub foreign_functions: ForeignFunctions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ForeignFunctions {
    /// How many were compared with their declarations, and how many could not be for want of debug information.
    pub compared: u64,
    pub not_compared: u64,
    /// The libraries that hold the latter.
    pub modules: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Instrumented {
    /// The path of the executable or library.
    pub module: String,
    /// How many of its instructions may touch the heap, and how many of those were checked.
    pub accesses: u64,
    pub checked: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub pid: u32,
    /// The path of its executable.
    pub program: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    UseAfterFree,
    BufferOverflow,
    BufferUnderflow,
    DoubleFree,
    InvalidFree,
    MismatchedFree,
    Leak,
    Crash,
    UninitialisedRead,
    InvalidCall,
    Growth,
    SignatureMismatch,
    LibraryClash,
    DataRace,
    StackBufferOverflow,
    GlobalBufferOverflow,
    UseAfterReturn,
}

impl Kind {
    pub const ALL: [Self; 17] = [
        Self::UseAfterFree,
        Self::BufferOverflow,
        Self::BufferUnderflow,
        Self::DoubleFree,
        Self::InvalidFree,
        Self::MismatchedFree,
        Self::Leak,
        Self::Crash,
        Self::UninitialisedRead,
        Self::InvalidCall,
        Self::Growth,
        Self::SignatureMismatch,
        Self::LibraryClash,
        Self::DataRace,
        Self::StackBufferOverflow,
        Self::GlobalBufferOverflow,
        Self::UseAfterReturn,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::UseAfterFree => "use-after-free",
            Self::BufferOverflow => "buffer-overflow",
            Self::BufferUnderflow => "buffer-underflow",
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::MismatchedFree => "mismatched-free",
            Self::Leak => "leak",
            Self::Crash => "crash",
            Self::UninitialisedRead => "uninitialised-read",
            Self::InvalidCall => "invalid-call",
            Self::Growth => "growth",
            Self::SignatureMismatch => "signature-mismatch",
            Self::LibraryClash => "library-clash",
            Self::DataRace => "data-race",
            Self::StackBufferOverflow => "stack-buffer-overflow",
            Self::GlobalBufferOverflow => "global-buffer-overflow",
            Self::UseAfterReturn => "use-after-return",
        }
    }
}

/// An error fails the run; a note does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    /// One sentence on what went wrong.
    pub message: String,
    /// The same for the same bug in another run. It depends on no address or process id.
    pub fingerprint: String,
    /// How often it happened; for a leak, how many blocks were lost; for growth, how many are live.
    pub count: u64,
    pub stacks: Stacks,
    /// Likely causes, and what to try next.
    #[serde(default)]
    pub help: Vec<String>,
    #[serde(default)]
    pub block: Option<Block>,
    #[serde(default)]
    pub access: Option<Access>,
    #[serde(default)]
    pub leak: Option<Leak>,
    #[serde(default)]
    pub growth: Option<Growth>,
    /// The first process in which it happened.
    #[serde(default)]
    pub process: Option<Process>,
    /// The process had already gone on after an error, which may have caused this one.
    #[serde(default)]
    pub possible_consequence: bool,
    /// Why this is only a note: the rule or baseline that matched it.
    #[serde(default)]
    pub suppressed: Option<Suppressed>,
    /// The hosts, ranks and workers that had it. In the report of one run, only if it has ranks or workers.
    #[serde(default)]
    pub origins: BTreeSet<Origin>,
    /// What `--label` has put on the runs that had it, each as `NAME=VALUE`.
    #[serde(default)]
    pub labels: BTreeSet<String>,
    /// The tests in which it happened; for a leak, those that allocated the blocks.
    #[serde(default)]
    pub tests: BTreeSet<String>,
    /// The ways in which it was reached, by fingerprints that count managed callers too. Each has the innermost own
    /// managed frame, if there is one. Baselines whose findings lack this field hold such fingerprints.
    #[serde(default)]
    pub routes: BTreeMap<String, Option<Frame>>,
    /// In a merged report, the commands that had it.
    #[serde(default)]
    pub commands: BTreeSet<Vec<String>>,
    /// Further places that explain it, such as the fork that a child came from.
    #[serde(default)]
    pub related: Vec<Related>,
    /// For a clash, the paths of the libraries that clash.
    #[serde(default)]
    pub libraries: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Related {
    /// What happened there, such as "forked".
    pub event: String,
    pub frames: Vec<Frame>,
}

impl Finding {
    /// An error with no stacks or details yet.
    pub fn new(kind: Kind, message: String) -> Self {
        Self {
            kind,
            severity: Severity::Error,
            message,
            fingerprint: String::new(),
            count: 1,
            stacks: Stacks::default(),
            help: Vec::new(),
            block: None,
            access: None,
            leak: None,
            growth: None,
            process: None,
            possible_consequence: false,
            suppressed: None,
            origins: BTreeSet::new(),
            labels: BTreeSet::new(),
            tests: BTreeSet::new(),
            routes: BTreeMap::new(),
            commands: BTreeSet::new(),
            related: Vec::new(),
            libraries: BTreeSet::new(),
        }
    }

    /// Whether it is of a kind that two threads in one structure lead to. A wrong index or size is not.
    pub fn is_typical_of_races(&self) -> bool {
        use Kind::{Crash, DoubleFree, InvalidFree, UninitialisedRead, UseAfterFree};
        matches!(self.kind, Crash | UseAfterFree | DoubleFree | InvalidFree | UninitialisedRead)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suppressed {
    pub by: Suppressor,
    /// The name of the rule, or the fingerprint of the finding in the baseline.
    pub rule: String,
    /// The rule's `file:line`, the baseline's file, or the public source of a built-in rule.
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Suppressor {
    Rule,
    BuiltIn,
    Baseline,
}

/// Where a run took place.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Origin {
    pub host: Option<String>,
    pub rank: Option<u32>,
    /// Such as "Spark executor 3".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
}

/// Each stack is innermost first, with inlined calls as frames of their own. One that does not apply is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Stacks {
    /// The bad access, the bad call to free, or the crash.
    pub access: Vec<Frame>,
    /// Where damage was noticed, when the write that did it was not seen, or where a cut pointer was used.
    pub detected: Vec<Frame>,
    pub free: Vec<Frame>,
    pub alloc: Vec<Frame>,
    /// The call that caused it, where that is none of the others: the function that left a reference count wrong.
    pub blame: Vec<Frame>,
    /// In a race, the other thread's access.
    pub other: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Frame {
    /// `c`, `c++`, `rust`, `python`, `java`, `julia` and so on; `native` for machine code of unknown origin.
    pub language: String,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The executable or library. Null for interpreted and JIT-compiled code.
    pub module: Option<String>,
    /// The address within the module, as its own symbols count.
    pub offset: Option<u64>,
    /// The linker's name for the function, where it differs.
    pub symbol: Option<String>,
    /// For a function without a name, the nearest one in the module that has a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
    /// The function of another module that this frame was calling, such as `calloc`, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callee: Option<String>,
    /// The call was inlined into the next frame.
    pub inlined: bool,
    /// The user's own code.
    pub own: bool,
    /// Machinery of an interpreter or the C library, which a reader can skip.
    pub internal: bool,
    /// A frame of the thread that was waiting for the one which made the access.
    pub waiting: bool,
}

/// The heap block that a finding is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    /// What it held, such as "a NumPy buffer".
    pub description: String,
    #[serde(default)]
    pub kind: BlockKind,
    /// The function that made it, such as `malloc` or `new[]`.
    pub allocator: String,
    /// It had a guard page, so its stacks are whole.
    pub guarded: bool,
}

/// The sort of thing that a block held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BlockKind {
    /// Any other, or one that is not known.
    #[default]
    Plain,
    /// An object of a managed language, whose type is known.
    Object,
    NumpyBuffer,
    /// Pages from `mmap`.
    Mapping,
    /// A local of a function that has returned.
    Frame,
    /// A library's code and data, from its loading to its unloading.
    Library,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub operation: Operation,
    pub address: u64,
    /// Bytes from the start of the block; negative before it.
    pub offset: Option<i64>,
    pub size: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Read,
    Write,
    Execute,
    Free,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Leak {
    /// The size of the lost blocks together.
    pub bytes: u64,
    /// The size of further blocks to which only the lost ones point.
    pub indirect_bytes: u64,
}
