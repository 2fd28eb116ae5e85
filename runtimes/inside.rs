//! The runtimes' halves that run in the watched process. This file is a module of the preload library.

#[path = "julia/inside/mod.rs"]
mod julia;
#[path = "jvm/inside/mod.rs"]
mod jvm;
#[path = "python/inside/mod.rs"]
mod python;

use crate::runtime::Runtime;

/// A runtime's number is its place here.
pub const ALL: [&dyn Runtime; 3] = [&python::Python, &jvm::Jvm, &julia::Julia];

const PYTHON: usize = 0;
const JVM: usize = 1;
const JULIA: usize = 2;
