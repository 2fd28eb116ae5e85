//! Walks a thread's Python frames with plain loads. It takes no GIL, and survives frames that are being changed.

use alloc::vec::Vec;
use core::ops::Range;

use seamsan_heap::memory::{self, peek, read_array};
use seamsan_wire::ManagedFrame;

use super::code;
use super::interpreter::Interpreter;
use super::layout::{Entry, Instruction, Layout, NEXT_THREAD, OBJECT_SIZE};
use crate::runtime::{Anchor, ManagedStack};
use crate::stacks::mix;

/// Stops a walk through memory that is no longer frames.
const MAX_STEPS: usize = 2048;

impl Layout {
    #[inline(always)]
    fn innermost(&self, state: usize) -> usize {
        match self.innermost {
            _ if state == 0 => 0,
            (first, None) => peek(state + first),
            (first, Some(second)) => peek(peek(state + first).wrapping_add(second)),
        }
    }

    #[inline(always)]
    pub fn is_shim(&self, frame: usize) -> bool {
        matches!(self.entry, Entry::Shim { at } if read_array::<1>(frame.wrapping_add(at))[0] >= 3)
    }

    fn frames(&self, state: usize) -> impl Iterator<Item = usize> {
        memory::list(self.innermost(state), self.previous).take(MAX_STEPS)
    }

    /// The innermost frame that runs Python code, or zero.
    #[inline(always)]
    pub fn running(&self, state: usize) -> usize {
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

    /// Stands for a frame's place for as long as its code object lives.
    #[inline(always)]
    pub fn token_of(&self, frame: usize) -> u64 {
        match self.instruction {
            Instruction::Pointer { at, .. } => peek(frame.wrapping_add(at)) as u64,
            Instruction::Bytes { at } | Instruction::Units { at } => {
                peek(frame.wrapping_add(self.code)) as u64
                    ^ (peek(frame.wrapping_add(at)) as u32 as u64).rotate_right(19) >> 1
            }
        }
    }

    /// Sums up where every frame lies, and where the others than the running one stand.
    pub fn callers_token(&self, state: usize) -> u64 {
        // In some versions this is a place on the C stack, and tells a call from C from one within the interpreter.
        let entry = if state == 0 { 0 } else { peek(state + self.innermost.0) };
        let running = self.running(state);
        self.frames(state).fold(mix(code::deaths(), entry as u64), |sum, frame| {
            let token = if frame == running { 0 } else { self.token_of(frame) };
            mix(sum, token ^ (frame as u64).rotate_left(32))
        })
    }

    /// The tokens that a code object's frames can have, but for their high bits.
    pub fn tokens_of(&self, code: usize) -> Range<u64> {
        let length = match self.instruction {
            Instruction::Pointer { first, .. } => first + 2 * peek(code + OBJECT_SIZE),
            _ => 1,
        };
        code as u64..(code + length) as u64
    }
}

impl Interpreter {
    #[inline(always)]
    pub fn number(&self, frame: usize) -> Option<u64> {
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

    pub fn position(&self, state: usize) -> Option<u64> {
        self.number(Some(self.layout.running(state)).filter(|&frame| frame != 0)?)
    }

    fn numbers(&self, state: usize) -> impl Iterator<Item = u64> {
        self.layout.frames(state).filter(|&frame| !self.layout.is_shim(frame)).map_while(|frame| self.number(frame))
    }

    pub fn walk(&self, state: usize, stack: &mut ManagedStack) {
        let mut c_frame = if state == 0 { 0 } else { peek(state + self.layout.innermost.0) };
        for frame in self.layout.frames(state) {
            if self.layout.is_shim(frame) {
                stack.end_group(Anchor::StackAddress(frame));
                continue;
            }
            let Some(number) = self.number(frame) else { return };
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
        let states = memory::list(newest.unwrap_or(0), NEXT_THREAD);
        let describe = |state| self.numbers(state).filter_map(|number| code::describe(self.layout, number)).collect();
        let is_busy = |frames: &Vec<ManagedFrame>| {
            let idle_files = ["/threading.py", "/queue.py", "/selectors.py", "/connection.py", "/futures/thread.py"];
            let file = frames.first().and_then(|frame| frame.file.as_ref());
            file.is_some_and(|file| !idle_files.iter().any(|idle| file.ends_with(idle.as_bytes())))
        };
        states.take(MAX_STEPS).map(describe).filter(is_busy).last().unwrap_or_default()
    }
}
