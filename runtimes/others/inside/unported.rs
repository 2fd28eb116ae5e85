//! Runtimes that are supported only on another processor.

use alloc::vec::Vec;

use seamsan_host::heap::Block;
use seamsan_host::modules::Module;
use seamsan_host::stacks::{Cursor, ManagedStack};
use seamsan_host::{Activation, Frames, ManagedFrame, Runtime, run};

/// Each with a symbol that it exports.
const RUNTIMES: &[(&str, &str)] = match cfg!(target_arch = "aarch64") {
    true => &[
        ("Julia", "ijl_gc_collect"),
        ("Node", "napi_create_buffer"),
        ("Go", "_cgo_topofstack"),
        (".NET", "coreclr_initialize"),
    ],
    false => &[],
};

pub fn recognise(module: &Module) {
    static ACTIVATION: Activation = Activation::new();
    for (name, _) in RUNTIMES.iter().filter(|(_, symbol)| module.export(symbol).is_some()) {
        ACTIVATION.activate(&Unported);
        run::unwatched(&alloc::format!(
            "on this processor {name} has native stacks only, and its leaks went unwatched"
        ));
    }
}

struct Unported;

impl Frames for Unported {
    fn walk(&self, _: Cursor, _: &mut ManagedStack) {}

    fn describe_frame(&self, _: u64) -> Vec<ManagedFrame> {
        Vec::new()
    }

    fn describe_code(&self, _: usize) -> Option<Vec<ManagedFrame>> {
        None
    }
}

impl Runtime for Unported {
    /// What its objects held as it shut down is not known.
    fn keeps_alive(&self, _: &Block) -> bool {
        true
    }
}
