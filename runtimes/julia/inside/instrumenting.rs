//! Has the program's own compiled functions instrumented, as Julia registers them.

use alloc::vec::Vec;
use core::ops::Range;

use seamsan_host::run::{self, Origin};
use seamsan_host::{ManagedFrame, instrumenting};

use super::{CORE, frames};

pub fn add(functions: &[Range<usize>]) {
    if CORE.get().is_none() || !instrumenting::is_wanted(true) {
        return;
    }
    let (mut own, mut installed) = (Vec::new(), Vec::new());
    for function in functions {
        // Base's own functions count on how the runtime lays its objects out.
        let frame =
            frames::at(function.start).and_then(|mut frames| frames.pop()).filter(|frame| !frames::is_shipped(frame));
        match frame {
            Some(ManagedFrame { file: Some(file), .. }) if is_own(&file) => own.push(function.clone()),
            Some(_) => installed.push(function.clone()),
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
