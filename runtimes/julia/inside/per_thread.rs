//! What this runtime keeps for each thread.

use alloc::boxed::Box;
use core::cell::Cell;

use super::blocks::Request;
use crate::runtimes::JULIA;
use crate::thread::{self, Thread};

#[derive(Default)]
pub struct State {
    /// Calls into the collector that have yet to ask for their memory. Finalizers may run and allocate in between.
    pub requests: [Cell<Option<Request>>; 7],
    /// The innermost GC frame when Julia began to report a crash.
    pub crashed_at: Cell<usize>,
}

#[inline(always)]
fn of(thread: &Thread) -> Option<&'static State> {
    // SAFETY: the word is zero, or points to a state that is never freed and that only this thread uses.
    unsafe { (thread.runtime_words[JULIA].get() as *const State).as_ref() }
}

pub fn existing() -> Option<&'static State> {
    of(thread::existing()?)
}

#[inline(always)]
pub fn current() -> &'static State {
    let thread = thread::current();
    of(thread).unwrap_or_else(|| create(thread))
}

#[cold]
fn create(thread: &Thread) -> &'static State {
    let state: &'static State = Box::leak(Box::default());
    thread.runtime_words[JULIA].set(core::ptr::from_ref(state) as usize);
    state
}
