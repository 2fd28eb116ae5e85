//! The state of a process that has failed. The supervisor's explainers look at it.

use alloc::{string::String, vec::Vec};
use core::ops::Range;
use serde::{Deserialize, Serialize};

use crate::{Bytes, ModuleId, Stack};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scene {
    pub linkage: Linkage,
    /// The modules that were last unloaded, the oldest first.
    pub unloads: Vec<Unload>,
    /// The runtime that has shut down, as far as the failing thread is concerned.
    pub ended_runtime: Option<String>,
    /// The runtime whose lock the failing thread does not hold.
    pub unlocked_runtime: Option<String>,
    /// The rest is known only for a crash.
    pub last_words: LastWords,
    /// Their native frames.
    pub other_threads: Vec<Stack>,
}

/// How the loader has tied a process's modules together, where that is not as they were built.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Linkage {
    /// Each module, and the call that loaded it. That is empty for those that the program started with.
    pub loads: Vec<(ModuleId, Stack)>,
    pub bindings: Vec<Binding>,
    pub dependencies: Vec<Dependency>,
}

/// A module's reference that leads to another copy of a symbol than its own, or than that of a library which it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub user: ModuleId,
    pub symbol: String,
    pub kind: SymbolKind,
    /// Its copies are meant to stand in for each other, as those of a C++ template are.
    pub is_weak: bool,
    pub expected: Definition,
    pub bound: Definition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SymbolKind {
    Function,
    Variable,
    Constant,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Definition {
    pub module: ModuleId,
    /// As the module's symbols count.
    pub addresses: Range<u64>,
}

/// A library that a module with a search path of its own needs, and the module that the loader took for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependency {
    pub user: ModuleId,
    pub name: Bytes,
    /// Folders between colons, with `$ORIGIN` in them replaced.
    pub search_path: Bytes,
    pub provider: ModuleId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unload {
    pub module: ModuleId,
    pub addresses: Range<u64>,
    /// What was added to the addresses in its file.
    pub bias: u64,
    pub loaded: Stack,
    pub unloaded: Stack,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LastWords {
    /// What the C library has said before it aborted, as for a failed assertion.
    pub abort_message: Bytes,
    /// The mangled type of the C++ exception that is being handled, and its `what()` if it has one.
    pub exception: Option<(Bytes, Bytes)>,
    /// What was just written to standard error by `write`.
    pub error_output: Bytes,
}

/// What a forked child waits for, although no thread of its own will bring that about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Awaited {
    Lock,
    ReadWriteLock,
    OpenMpTeam,
}

impl Awaited {
    pub const ALL: [Self; 3] = [Self::Lock, Self::ReadWriteLock, Self::OpenMpTeam];

    /// The value of the signal by which the supervisor has the waiting thread report.
    pub const fn request(self) -> usize {
        0x5EA5_F04B + self as usize
    }
}

/// The fork of a process that had several threads.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ThreadedFork {
    /// The ids of the two processes as they see them, and that which the child's thread had in the parent.
    pub parent: u32,
    pub child: u32,
    pub forking_thread: u32,
}
