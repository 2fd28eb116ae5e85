//! The runtimes' halves that run in the supervisor. This file is a module of that crate.

#[path = "dotnet/outside/mod.rs"]
mod dotnet;
#[path = "go/outside.rs"]
mod go;
#[path = "julia/outside/mod.rs"]
mod julia;
#[path = "jvm/outside/mod.rs"]
mod jvm;
#[path = "node/outside.rs"]
mod node;
#[path = "python/outside/mod.rs"]
mod python;
#[path = "r/outside/mod.rs"]
mod r;
#[path = "ruby/outside.rs"]
mod ruby;

use crate::runtime::Runtime;

pub const ALL: [&dyn Runtime; 8] =
    [&python::Python, &jvm::Jvm, &julia::Julia, &r::R, &node::Node, &ruby::Ruby, &go::Go, &dotnet::DotNet];
