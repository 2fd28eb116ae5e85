//! Node frees V8's heap as it ends, and with it the only pointers to what add-ons have wrapped.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::hooks::{Callers, Entry, Hook};
use seamsan_host::{leaks, os};

use super::v8::{Engine, Isolate};

/// Without an add-on, every block is Node's own.
static HAS_ADDON: AtomicBool = AtomicBool::new(false);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

static BEFORE_SHUTDOWN: Hook = Hook {
    enter: |_, function| {
        // What a worker leaves behind is lost to a process that goes on.
        if HAS_ADDON.load(Relaxed) && os::tid() == os::pid() {
            HAS_BEGUN.store(true, Relaxed);
            leaks::keep_reachable_blocks();
        }
        function
    },
    leave: None,
};

pub fn has_ended() -> bool {
    HAS_BEGUN.load(Relaxed) && Isolate::current().is_none()
}

pub fn note_addon() {
    HAS_ADDON.store(true, Relaxed);
}

pub fn follow(Engine { module, .. }: &Engine) {
    let function = module.export("_ZN4node15FreeEnvironmentEPNS_11EnvironmentE");
    if let Some(entry) = function.and_then(|function| Entry::prepare(module, function, &BEFORE_SHUTDOWN, Callers::All))
    {
        // SAFETY: Node has not started, and the hook changes nothing.
        unsafe { entry.install(module) };
    }
}
