//! Starts the adapter for the standard library's `Test`, as that is about to be loaded from its cache.

use alloc::format;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::calls::call_address;
use seamsan_host::hooks::{Callers, Entry, Hook};
use seamsan_host::memory;
use seamsan_host::modules::Module;
use seamsan_host::test_runs::{Concurrency, Script};

use super::CORE;

const SOURCE: &str = include_str!("follow_test.jl");
static SCRIPT: Script = Script::new("Julia's Test", Concurrency::Tasks);

/// For the functions that take the path of a package's cache.
static BEFORE_LOADING: Hook = Hook {
    enter: |call, function| {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let package = memory::string_at(call.arguments[0]).rsplit(|&byte| byte == b'/').nth(1).map(<[u8]>::to_vec);
        if package.as_deref() == Some(b"Test") && !HAS_RUN.swap(true, Relaxed) && run_script().is_none() {
            SCRIPT.note_not_followed();
        }
        function
    },
    leave: None,
};

/// For a Julia that has not started.
pub fn start(module: &Module) {
    for name in ["ijl_restore_package_image_from_file", "ijl_restore_incremental"] {
        let entry = module.export(name).and_then(|it| Entry::prepare(module, it, &BEFORE_LOADING, Callers::All));
        // SAFETY: nothing runs yet, and the hook is made for these functions.
        entry.map(|entry| unsafe { entry.install(module) });
    }
}

fn run_script() -> Option<()> {
    let module = CORE.get()?.module;
    let (is_precompiling, evaluate) = (module.export("ijl_generating_output")?, module.export("ijl_eval_string")?);
    // In a module of its own, the script changes no name in `Main`.
    let source = format!("Base.unsafe_string(Base.Ptr{{Base.UInt8}}({}), {})", SOURCE.as_ptr() as usize, SOURCE.len());
    let script = format!("Base.include_string(Base.Module(), {source}, \"<seamsan>\")");
    let code = format!("Base.invokelatest({script}, {})\0", ask as *const () as usize);
    // SAFETY: Julia code has called a function that may run any. The second catches errors, and gives null then.
    unsafe { call_address(is_precompiling, []) as u32 != 0 || call_address(evaluate, [code.as_ptr() as usize]) != 0 }
        .then_some(())
}

/// From a terminated text to a `String`.
extern "C" fn ask(request: usize) -> usize {
    let answer = SCRIPT.answer(&memory::string_at(request));
    let make_string = CORE.get().and_then(|core| core.module.export("ijl_pchar_to_string"));
    // SAFETY: Julia code has called, and the function copies the bytes.
    make_string.map_or(0, |make| unsafe { call_address(make, [answer.as_ptr() as usize, answer.len()]) })
}
