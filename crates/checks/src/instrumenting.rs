//! Has the accesses of a module, or of generated code, checked.

use alloc::{format, vec, vec::Vec};
use core::ops::Range;

use seamsan_platform::{memory, os};
use seamsan_process::modules::Module;
use seamsan_process::{copies, run};
use seamsan_wire::Message;
use seamsan_wire::image::GeneratedCode;

use crate::signals::handlers;
use crate::world::{self, Afterwards};
use crate::{probes, thread};

/// `load` is given the verifier.
fn load_by(load: impl FnOnce(usize) -> Result<bool, &'static str>) -> Result<bool, &'static str> {
    // A breakpoint in the module would never be reached.
    let loaded =
        if os::is_traced() { Err("a debugger is attached") } else { load(probes::verify as *const () as usize) };
    if loaded == Ok(true) {
        handlers::wrap_all();
    }
    loaded
}

/// None of the module's code may be running.
pub fn start(module: &'static Module) {
    let loaded = load_by(|verifier| copies::load(module, verifier));
    if let Some(copy) = copies::all().find(|copy| loaded == Ok(true) && module.range.contains(&copy.text.start)) {
        probes::races::begin(copy);
    }
    if loaded != Ok(false) {
        run::ask(&Message::Instrumented { module: module.id, problem: loaded.err().map(Into::into) });
    }
}

/// Whether generated code is to be instrumented.
pub fn is_wanted(is_own: bool) -> bool {
    run::settings().instruments_all || is_own && run::settings().instruments_own
}

/// For functions that a compiler has just made executable, and that have not run. It must never free them.
pub fn start_generated(compiler: &str, is_own: bool, functions: Vec<Range<usize>>) {
    /// Functions that lie further apart get copies of their own.
    const MAX_GAP: usize = 4 << 10;
    for near in functions.chunk_by(|one, next| next.start.wrapping_sub(one.end) < MAX_GAP).filter(|_| is_wanted(is_own))
    {
        let span = near[0].start..near[near.len() - 1].end;
        let mut bytes = vec![0; span.len()];
        memory::read(span.start, &mut bytes);
        let functions = near.iter().map(|function| function.start as u64..function.end as u64).collect();
        let code = GeneratedCode { compiler: compiler.into(), is_own, address: span.start as u64, bytes, functions };
        match load_by(|verifier| copies::load_generated(code, verifier)) {
            Ok(_) => {
                if let Some(copy) = copies::of_code_at(span.start) {
                    probes::races::begin(copy);
                }
            }
            Err(problem) => run::unwatched(&format!("code that {compiler} compiled was not instrumented: {problem}")),
        }
    }
}

/// The program is about to make these addresses writable. What it changes in a module would not reach the copy.
pub fn before_writing_code(pages: Range<usize>) {
    let overlaps =
        |copy: &&copies::Copy| copy.text.start < pages.end && pages.start < copy.text.end && copy.is_patched_in();
    for (copy, module) in copies::all().filter(overlaps).filter_map(|copy| Some((copy, copy.module?))) {
        thread::current().in_checker(|| {
            if world::stopped(Afterwards::GoOn, |_| copy.withdraw()).is_err() {
                copy.withdraw();
            }
            let problem = Some("the program changes its code, and from then on it ran unchecked".into());
            run::ask(&Message::Instrumented { module: module.id, problem });
        });
    }
}
