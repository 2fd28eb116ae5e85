//! `--gc-stress`: has R collect at its next allocation, when native code calls it.
//!
//! R itself picks the moment, so what a function protects for its caller stays safe. It collects only the young objects,
//! which the unprotected ones are.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::hooks::{self, Hook};
use seamsan_host::modules::{Module, Whose};
use seamsan_host::patch;
use seamsan_host::{run, stress, thread};

use super::interpreter::{self, Interpreter};

/// `R_gc_torture`.
static TORTURE: AtomicUsize = AtomicUsize::new(0);

static BEFORE_CALL: Hook = Hook {
    enter: |call, function| {
        before_call(call);
        function
    },
    leave: None,
};

pub fn before_call(call: &HeldCall) {
    let torture = TORTURE.load(Relaxed);
    let is_rs_thread = || interpreter::get().is_some_and(|interpreter| interpreter.thread == thread::identity());
    if torture != 0 && is_rs_thread() && stress::is_due(call.caller().cursor().pc) {
        // SAFETY: the function only sets the steps between collections, and those before the first.
        unsafe { call_address(torture, [i32::MAX as usize, 1, 0]) };
    }
}

pub fn watch(interpreter: &Interpreter, module: &Module) {
    if !run::settings().gc_stress || module.whose != Whose::Own && !module.is_chosen {
        return;
    }
    let Some(torture) = patch::function(interpreter.module, "R_gc_torture") else {
        return run::unwatched("--gc-stress did nothing in R, whose build hides R_gc_torture");
    };
    TORTURE.store(torture.start, Relaxed);
    // SAFETY: the hook changes no argument.
    unsafe { hooks::hook_imports(module, interpreter.module, |_| Some(&BEFORE_CALL)) };
}
