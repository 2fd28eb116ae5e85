//! The frames of the running interpreter, by their numbers.

use alloc::vec::Vec;

use seamsan_host::ManagedFrame;
use seamsan_host::memory::{Live, Memory};
use seamsan_host::stacks::ManagedStack;

use super::code::{self, frame_number};
use super::interpreter::Interpreter;
use super::layout::NEXT_THREAD;
use super::walker::MAX_STEPS;

impl Interpreter {
    pub fn position(&self, state: usize) -> Option<u64> {
        frame_number(self, Some(self.layout.walker().running(state)).filter(|&frame| frame != 0)?)
    }

    fn numbers(&self, state: usize) -> impl Iterator<Item = u64> {
        self.layout.walker().frames(state).map_while(|frame| frame_number(self, frame))
    }

    pub fn walk(&self, state: usize, stack: &mut ManagedStack) {
        self.layout.walker().walk(state, &self.eval_loop, |frame| frame_number(self, frame), stack);
    }

    /// Those of the main interpreter, the newest first.
    pub fn thread_states(&self) -> impl Iterator<Item = usize> {
        // SAFETY: both functions only read a field, and the second is given an interpreter.
        let newest = unsafe {
            let main = self.call("PyInterpreterState_Main", []).filter(|&main| main != 0);
            main.and_then(|main| self.call("PyInterpreterState_ThreadHead", [main]))
        };
        Live.list(newest.unwrap_or(0), NEXT_THREAD).take(MAX_STEPS)
    }

    /// The frames of the thread that is most likely to have handed work to a native one: one that is not idle in the
    /// standard library, and of those the oldest.
    pub fn waiting_frames(&self) -> Vec<ManagedFrame> {
        let describe = |state| self.numbers(state).filter_map(|number| code::describe(self.layout, number)).collect();
        let is_busy = |frames: &Vec<ManagedFrame>| {
            let idle_files = ["/threading.py", "/queue.py", "/selectors.py", "/connection.py", "/futures/thread.py"];
            let file = frames.first().and_then(|frame| frame.file.as_ref());
            file.is_some_and(|file| !idle_files.iter().any(|idle| file.ends_with(idle.as_bytes())))
        };
        self.thread_states().map(describe).filter(is_busy).last().unwrap_or_default()
    }
}
