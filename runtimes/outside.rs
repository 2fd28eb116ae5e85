//! The runtimes' halves that run in the supervisor. This file is a module of that crate.

#[path = "julia/outside/mod.rs"]
mod julia;
#[path = "jvm/outside/mod.rs"]
mod jvm;
#[path = "python/outside/mod.rs"]
mod python;

use crate::runtime::Runtime;

pub const ALL: [&dyn Runtime; 3] = [&python::Python, &jvm::Jvm, &julia::Julia];
