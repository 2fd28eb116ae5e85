//! How each interface to C writes its declarations. This file is a module of the supervisor.

#[path = "dotnet/outside/dialect.rs"]
mod dotnet;
#[path = "julia/outside/dialect.rs"]
mod julia;
#[path = "jvm/outside/dialects.rs"]
mod jvm;
#[path = "node/dialect.rs"]
mod node;
#[path = "python/outside/dialects.rs"]
mod python;
#[path = "ruby/dialect.rs"]
mod ruby;

use seamsan_wire::foreign::Interface;

use crate::declarations::help::Dialect;

pub fn of(interface: Interface) -> &'static Dialect {
    match interface {
        Interface::Ctypes => &python::CTYPES,
        Interface::Cffi => &python::CFFI,
        Interface::Jna => &jvm::JNA,
        Interface::JavaLinker => &jvm::LINKER,
        Interface::Ccall => &julia::CCALL,
        Interface::Fiddle => &ruby::FIDDLE,
        Interface::Koffi => &node::KOFFI,
        Interface::PInvoke => &dotnet::P_INVOKE,
    }
}
