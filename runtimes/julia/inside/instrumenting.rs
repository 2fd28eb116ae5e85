//! Has the program's own compiled functions instrumented. Julia registers them under the lock that a look-up of their
//! files needs, so they wait until it lets go of that.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

use seamsan_host::hooks::{self, Hook};
use seamsan_host::modules::Module;
use seamsan_host::os::Lock;
use seamsan_host::run::{self, Origin};
use seamsan_host::{ManagedFrame, instrumenting, thread};

use super::{CORE, frames};

/// By the thread that has compiled them.
static WAITING: Lock<BTreeMap<usize, Vec<Range<usize>>>> = Lock::new(BTreeMap::new());

static UNLOCKING: Hook = Hook { enter: |_, function| function, leave: Some(|_| instrument_waiting()) };

pub fn start(code_generator: &Module) {
    let unlocks = |name: &[u8]| name == b"uv_rwlock_wrunlock" || name.ends_with(b"jl_unlock_profile_wr");
    if let Some(core) = CORE.get().filter(|_| instrumenting::is_wanted(true)) {
        // SAFETY: the hook changes nothing of the call.
        unsafe { hooks::hook_imports(code_generator, core.module, |name| unlocks(name).then_some(&UNLOCKING)) };
    }
}

pub fn add(functions: &[Range<usize>]) {
    if let Some(mut waiting) =
        (CORE.get().is_some() && instrumenting::is_wanted(true)).then(|| WAITING.lock()).flatten()
    {
        waiting.entry(thread::identity()).or_default().extend_from_slice(functions);
    }
}

fn instrument_waiting() {
    if let Some(functions) = WAITING.lock().and_then(|mut waiting| waiting.remove(&thread::identity())) {
        thread::in_checker(|| instrument(functions));
    }
}

fn instrument(functions: Vec<Range<usize>>) {
    let (mut own, mut installed) = (Vec::new(), Vec::new());
    for function in functions {
        // Base's own functions count on how the runtime lays its objects out.
        let frame =
            frames::at(function.start).and_then(|mut frames| frames.pop()).filter(|frame| !frames::is_shipped(frame));
        match frame {
            Some(ManagedFrame { file: Some(file), .. }) if is_own(&file) => own.push(function),
            Some(_) => installed.push(function),
            None => {}
        }
    }
    instrumenting::start_generated("Julia", true, own);
    instrumenting::start_generated("Julia", false, installed);
}

/// What is typed at the prompt, or given with `-e`, has no file.
fn is_own(file: &[u8]) -> bool {
    file.starts_with(b"REPL[") || file == b"none" || run::origin_of_source(file) == Origin::Own
}
