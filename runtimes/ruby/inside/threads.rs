//! Knows whether the calling thread runs Ruby code. Ruby's own functions would read the record of a thread that has
//! ended, which may have been freed.

use seamsan_host::calls::call_address;
use seamsan_host::heap;
use seamsan_host::memory::peek;

use super::ACTIVATION;
use super::interpreter::{self, Interpreter};

/// Where a `Thread` object points to its record, and that back to the object.
const RECORD: usize = 32;
const OBJECT: usize = 16;
/// Where a context points to its innermost frame.
const FRAME: usize = 16;

extern "C" fn remember() {
    let current = interpreter::module().and_then(|module| module.export("rb_thread_current"));
    if let Some((word, current)) = ACTIVATION.thread_word().zip(current) {
        // SAFETY: the thread holds the lock, and the function only reads a field.
        word.set(peek(unsafe { call_address(current, []) } + RECORD));
    }
}

/// The calling thread must hold the lock.
pub fn follow(interpreter: &Interpreter) {
    const THREAD_BEGINS: usize = 0x400;
    remember();
    // SAFETY: as above, and the hook may run anywhere.
    unsafe { interpreter.add_hook(remember, THREAD_BEGINS) };
}

#[inline]
pub fn runs_ruby(interpreter: &Interpreter) -> bool {
    let record = ACTIVATION.existing_thread_word().map_or(0, |word| word.get());
    let context = || peek(record + if interpreter.version < [3, 2] { 40 } else { 48 });
    let is_live = |address| heap::is_ours(address) && heap::live_block_at(address).is_some();
    // The VM frees its own stack before it is done freeing.
    let is_frame = |address| address != 0 && (!heap::is_ours(address) || is_live(address));
    is_live(record)
        && peek(peek(record + OBJECT) + RECORD) == record
        && is_live(context())
        && is_frame(peek(context() + FRAME))
}
