//! What this runtime keeps for each thread.

use alloc::boxed::Box;
use core::cell::Cell;

use super::ACTIVATION;
use super::blocks::Request;

#[derive(Default)]
pub struct State {
    /// Calls into the collector that have yet to ask for their memory. Finalizers may run and allocate in between.
    pub requests: [Cell<Option<Request>>; 7],
    /// The innermost GC frame when Julia began to report a crash.
    pub crashed_at: Cell<usize>,
    /// The arguments of the `ccall` that is being compiled.
    pub compiled_ccall: Cell<usize>,
}

#[inline(always)]
fn of(word: &Cell<usize>) -> Option<&'static State> {
    // SAFETY: the word is zero, or points to a state that is never freed and that only this thread uses.
    unsafe { (word.get() as *const State).as_ref() }
}

pub fn existing() -> Option<&'static State> {
    of(ACTIVATION.existing_thread_word()?)
}

#[inline(always)]
pub fn current() -> &'static State {
    let word = ACTIVATION.thread_word().expect("Julia's hooks are set once it is active");
    of(word).unwrap_or_else(|| create(word))
}

#[cold]
fn create(word: &Cell<usize>) -> &'static State {
    let state: &'static State = Box::leak(Box::default());
    word.set(core::ptr::from_ref(state) as usize);
    state
}
