//! Walks a thread's Python frames with plain loads. It takes no GIL, and survives frames that are being changed.

use alloc::vec::Vec;

use seamsan_heap::memory::{peek, read_array};
use seamsan_wire::ManagedFrame;

use super::code::{self, Owner};
use super::interpreter::Interpreter;
use super::layout::{Entry, Instruction, NEXT_THREAD};
use crate::runtime::{Anchor, ManagedStack};

/// Stops a walk through memory that is no longer frames.
const MAX_STEPS: usize = 2048;

impl Interpreter {
    #[inline(always)]
    fn innermost(&self, state: usize) -> usize {
        match self.layout.innermost {
            _ if state == 0 => 0,
            (first, None) => peek(state + first),
            (first, Some(second)) => peek(peek(state + first).wrapping_add(second)),
        }
    }

    #[inline(always)]
    fn number(&self, frame: usize) -> Option<u64> {
        // From 3.14 on, the low bits are a tag.
        let code = peek(frame.wrapping_add(self.layout.code)) & !3;
        let count_at = |at| i32::from_ne_bytes(read_array(frame.wrapping_add(at))) as isize;
        let unit = match self.layout.instruction {
            Instruction::Pointer { at, first } => {
                peek(frame.wrapping_add(at)).wrapping_sub(code).wrapping_sub(first) as isize >> 1
            }
            Instruction::Bytes { at } => count_at(at) >> 1,
            Instruction::Units { at } => count_at(at),
        };
        code::frame_number(self, code, unit)
    }

    #[inline(always)]
    fn is_shim(&self, frame: usize) -> bool {
        matches!(self.layout.entry, Entry::Shim { at } if read_array::<1>(frame.wrapping_add(at))[0] >= 3)
    }

    fn frames(&self, state: usize) -> impl Iterator<Item = usize> {
        let previous = |&frame: &usize| (frame != 0).then(|| peek(frame.wrapping_add(self.layout.previous)));
        core::iter::successors(Some(self.innermost(state)), previous).take_while(|&frame| frame != 0).take(MAX_STEPS)
    }

    /// The innermost frame that runs Python code, or zero.
    #[inline(always)]
    fn running(&self, state: usize) -> usize {
        match self.innermost(state) {
            frame if frame != 0 && self.is_shim(frame) => self.under_shim(state),
            frame => frame,
        }
    }

    /// A function that is returning has left its frame, and frees its locals.
    #[inline(never)]
    fn under_shim(&self, state: usize) -> usize {
        self.frames(state).find(|&frame| !self.is_shim(frame)).unwrap_or(0)
    }

    pub fn position(&self, state: usize) -> Option<u64> {
        self.number(Some(self.running(state)).filter(|&frame| frame != 0)?)
    }

    /// Stands for the position for as long as its code object lives.
    #[inline(always)]
    pub fn token(&self, state: usize) -> u64 {
        match (self.running(state), self.layout.instruction) {
            (0, _) => 0,
            (frame, Instruction::Pointer { at, .. }) => peek(frame.wrapping_add(at)) as u64,
            (frame, Instruction::Bytes { at } | Instruction::Units { at }) => {
                peek(frame.wrapping_add(self.layout.code)) as u64
                    ^ (peek(frame.wrapping_add(at)) as u32 as u64).rotate_right(19) >> 1
            }
        }
    }

    pub fn walk(&self, state: usize, stack: &mut ManagedStack) {
        let mut c_frame = if state == 0 { 0 } else { peek(state + self.layout.innermost.0) };
        let mut seen_user = false;
        for frame in self.frames(state) {
            if self.is_shim(frame) {
                stack.end_group(Anchor::StackAddress(frame));
                continue;
            }
            let Some(number) = self.number(frame) else { return };
            if !seen_user && !stack.setting_up {
                seen_user = code::owner(number) == Owner::User;
                stack.setting_up = code::owner(number) == Owner::Importer;
            }
            if !stack.push(number) {
                return;
            }
            match self.layout.entry {
                Entry::EachFrame => stack.end_group(Anchor::Function(self.eval_loop.clone())),
                Entry::Flag { at, previous_c_frame } if read_array::<1>(frame + at)[0] != 0 => {
                    stack.end_group(Anchor::StackAddress(c_frame));
                    c_frame = peek(c_frame.wrapping_add(previous_c_frame));
                }
                _ => {}
            }
        }
    }

    /// The frames of the thread that is most likely to have handed work to a native one: one that is not idle in the
    /// standard library, and of those the oldest.
    pub fn waiting_frames(&self) -> Vec<ManagedFrame> {
        // SAFETY: both functions only read a field, and the second is given an interpreter.
        let newest = unsafe {
            let main = self.call("PyInterpreterState_Main", []).filter(|&main| main != 0);
            main.and_then(|main| self.call("PyInterpreterState_ThreadHead", [main]))
        };
        let states = core::iter::successors(newest, |&state| Some(peek(state.wrapping_add(NEXT_THREAD))));
        let describe = |state| {
            let numbers =
                self.frames(state).filter(|&frame| !self.is_shim(frame)).map_while(|frame| self.number(frame));
            numbers.filter_map(|number| code::describe(self.layout, number)).collect::<Vec<_>>()
        };
        let is_busy = |frames: &Vec<ManagedFrame>| {
            let idle_files = ["/threading.py", "/queue.py", "/selectors.py", "/connection.py", "/futures/thread.py"];
            let file = frames.first().and_then(|frame| frame.file.as_ref());
            file.is_some_and(|file| !idle_files.iter().any(|idle| file.ends_with(idle.as_bytes())))
        };
        states.take_while(|&state| state != 0).take(MAX_STEPS).map(describe).filter(is_busy).last().unwrap_or_default()
    }
}
