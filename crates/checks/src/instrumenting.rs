//! Has a module's own accesses checked.

use seamsan_platform::{access_verifier, os};
use seamsan_process::modules::Module;
use seamsan_process::{copies, run};
use seamsan_wire::Message;

use crate::signals::{copied_code, handlers};

access_verifier!(fn verify => is_fine);

extern "C" fn is_fine(address: usize, length: usize) -> bool {
    copied_code::Access::new(address, length).is_fine()
}

/// None of the module's code may be running.
pub fn start(module: &'static Module) {
    // A breakpoint in the module would never be reached.
    let loaded = if os::is_traced() {
        Err("a debugger is attached")
    } else {
        copies::load(module, verify as *const () as usize)
    };
    if loaded == Ok(true) {
        handlers::wrap_all();
    }
    if loaded != Ok(false) {
        run::ask(&Message::Instrumented { module: module.id, problem: loaded.err().map(Into::into) });
    }
}
