//! .NET: its lines, its P/Invokes, what its objects hold at exit, and its collector under stress.
//!
//! All comes from the runtime's interfaces for profilers and hosts. Its code keeps frame pointers, so its frames are
//! unwound as native ones, and are named when a stack is described.

#![cfg(target_arch = "x86_64")]
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod assemblies;
mod binding;
mod helper;
mod info;
mod launch;
mod leaks;
mod methods;
mod profiler;
#[path = "../request.rs"]
mod request;
mod stress;

use alloc::vec::Vec;
use core::ops::Range;

use seamsan_host::heap::Block;
use seamsan_host::modules::Module;
use seamsan_host::stacks::{Code, Cursor, ManagedStack};
use seamsan_host::{Activation, Frames, ManagedFrame, Plugin, Runtime};

static ACTIVATION: Activation = Activation::new();

pub struct DotNet;

/// The runtime, its compiler, its collectors and its hosts.
fn is_engine(module: &Module) -> bool {
    const NAMES: [&str; 5] = ["libcoreclr.", "libclrjit.", "libclrgc", "libhostfxr.", "libhostpolicy."];
    NAMES.iter().any(|name| module.file_name().starts_with(name.as_bytes()))
}

/// Those, and the native halves of the class library.
fn is_framework(module: &Module) -> bool {
    is_engine(module) || module.file_name().starts_with(b"libSystem.") || module.file_name() == b"dotnet"
}

impl Plugin for DotNet {
    fn works_in_production(&self) -> bool {
        true
    }

    fn is_internal(&self, module: &Module) -> bool {
        is_framework(module)
    }

    fn module_ready(&self, module: &'static Module) {
        if launch::recognise(module) {
            ACTIVATION.activate(&DotNet);
        }
    }

    fn replace_lookup(&self, name: usize) -> Option<usize> {
        launch::replace_lookup(name)
    }
}

impl Frames for DotNet {
    fn walk(&self, _: Cursor, _: &mut ManagedStack) {}

    fn describe_frame(&self, _: u64) -> Vec<ManagedFrame> {
        Vec::new()
    }

    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>> {
        methods::at(address).map(|place| place.describe().into_iter().collect())
    }

    fn code_at(&self, module: &Module, _: usize) -> Option<Code> {
        is_engine(module).then_some(Code::Engine)
    }

    fn generated_code_at(&self, address: usize) -> Option<Code> {
        methods::at(address).map(|place| if place.is_own() { Code::Generated } else { Code::Library })
    }
}

impl Runtime for DotNet {
    fn keeps_alive(&self, block: &Block) -> bool {
        leaks::is_kept(block)
    }

    fn leak_roots(&self, keep: &mut dyn FnMut(usize)) {
        leaks::for_each_root(keep);
    }

    fn unscanned_range(&self) -> Option<Range<usize>> {
        leaks::collected_heap()
    }
}
