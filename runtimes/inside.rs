//! The runtimes' halves that run in the watched process. This file is a module of the preload library.

#[path = "arrow/inside/mod.rs"]
mod arrow;
#[path = "julia/inside/mod.rs"]
mod julia;
#[path = "jvm/inside/mod.rs"]
mod jvm;
#[path = "onnxruntime/inside/mod.rs"]
mod onnxruntime;
#[path = "python/inside/mod.rs"]
mod python;

use crate::runtime::Runtime;

/// A runtime's number is its place here.
pub const ALL: [&dyn Runtime; 5] =
    [&python::Python, &jvm::Jvm, &julia::Julia, &onnxruntime::OnnxRuntime, &arrow::Arrow];

const PYTHON: usize = 0;
const JVM: usize = 1;
const JULIA: usize = 2;
