//! What the process asks about an assembly's file. Both halves include this file.

extern crate alloc;

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

pub const RUNTIME_NAME: &str = "dotnet";
/// What the runtime says before it aborts.
pub const COLLECTED_DELEGATE: &str = "A callback was made on a garbage collected delegate of type '";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub assembly: String,
    pub question: Question,
}

/// A method is known by its token, and a place in it by the offset in its IL.
#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered by a [`Survey`], if the assembly has a PDB.
    Survey,
    /// Answered by a `ManagedFrame`.
    Frame { method: u32, offset: Option<u32> },
    /// The P/Invoke of this function that the code calls. Answered by its `Signature` and its `Argument`s.
    /// `mapped` are all the offsets whose machine code is known.
    Declaration { method: u32, offset: Option<u32>, mapped: Vec<u32>, function: String },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub sources: Vec<String>,
    /// The methods that call a P/Invoke or allocate native memory, sorted.
    pub native_callers: Vec<u32>,
}
