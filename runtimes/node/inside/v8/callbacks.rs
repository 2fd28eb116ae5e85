//! Gives a script a native function from text to text.

use alloc::{string::String, vec, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::call_address;
use seamsan_host::memory::peek;
use seamsan_host::patch;

use super::{Function, Isolate};

const NEW_FUNCTION: &str = "_ZN2v88Function3NewENS_5LocalINS_7ContextEEEPFvRKNS_20FunctionCallbackInfoINS_5ValueEEEENS1_IS5_EEiNS_19ConstructorBehaviorENS_14SideEffectTypeE";
const CALL: &str = "_ZN2v88Function4CallENS_5LocalINS_7ContextEEENS1_INS_5ValueEEEiPS5_";
/// A longer request is cut.
const MAX_REQUEST: usize = 4096;

static CALL_ADDRESS: AtomicUsize = AtomicUsize::new(0);

fn present(local: usize) -> Option<usize> {
    (local != 0).then_some(local)
}

impl Isolate {
    /// Runs a script whose value is a function, and calls that with the callback.
    ///
    /// # Safety
    /// V8 must be free to run JavaScript, and neither the script nor its function may throw.
    pub unsafe fn run_with(self, source: &str, callback: extern "C" fn(usize)) -> Option<()> {
        let [new_function, call] = [NEW_FUNCTION, CALL].map(|name| patch::function(self.engine.module, name));
        CALL_ADDRESS.store(call?.start, Relaxed);
        // SAFETY: each function gets the objects that those before have returned.
        unsafe {
            self.in_scope(|| {
                let context = present(self.call(Function::Context, [self.address]))?;
                let script = present(self.call(Function::Compile, [context, self.text(source)?, 0]))?;
                let function = present(self.call(Function::Run, [script, context]))?;
                let callback = present(call_address(new_function?.start, [context, callback as usize, 0, 0, 0, 0]))?;
                self.call_function(function, callback)
            })
        }
    }

    /// For such a callback, which is called with a request and a function that takes the answer.
    ///
    /// # Safety
    /// `call` must be the callback's `FunctionCallbackInfo`, with those two arguments.
    pub unsafe fn answer(self, call: usize, answer: impl FnOnce(&[u8]) -> String) -> Option<()> {
        const WITHOUT_TERMINATOR: usize = 2;
        let (request, take_answer) = (peek(call + 8), peek(call + 8) + 8);
        let mut text: Vec<u8> = vec![0; MAX_REQUEST];
        let start = text.as_mut_ptr() as usize;
        // SAFETY: as the caller promised, and the text is cut to its buffer.
        unsafe {
            let length =
                self.call(Function::WriteText, [request, self.address, start, MAX_REQUEST, 0, WITHOUT_TERMINATOR]);
            let answer = answer(text.get(..length as u32 as usize)?);
            self.in_scope(|| self.call_function(take_answer, self.text(&answer)?))
        }
    }

    /// # Safety
    /// A scope must be open.
    unsafe fn text(self, text: &str) -> Option<usize> {
        // SAFETY: V8 copies so many bytes.
        present(unsafe { self.call(Function::NewText, [self.address, text.as_ptr() as usize, 0, text.len()]) })
    }

    /// # Safety
    /// A scope must be open, and both must be its handles.
    unsafe fn call_function(self, function: usize, argument: usize) -> Option<()> {
        let call = CALL_ADDRESS.load(Relaxed);
        // SAFETY: as the caller promised.
        let result = unsafe {
            let context = present(self.call(Function::Context, [self.address]))?;
            call_address(call, [function, context, function, 1, &raw const argument as usize])
        };
        present(result).map(drop)
    }
}
