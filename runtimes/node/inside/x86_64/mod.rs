//! V8's frames, all of which keep a frame pointer.

#![forbid(unsafe_code)]

use alloc::{boxed::Box, vec::Vec};

use seamsan_host::memory::peek;
use seamsan_host::stacks::{self, Cursor, mix};

/// What V8 builds when JavaScript calls native code, and starts its walks from.
pub struct ExitFrame(Box<[usize; 5]>);

impl ExitFrame {
    /// A return address, the stack pointer and a type that V8 takes for the plainest, below the frame pointer's pair.
    pub fn above(caller: Cursor) -> Self {
        let mut words = Box::new([caller.pc, 0, 1, caller.fp, caller.pc]);
        words[1] = &raw const words[1] as usize;
        Self(words)
    }

    pub fn address(&self) -> usize {
        &raw const self.0[3] as usize
    }
}

fn caller_of(frame: Cursor) -> Option<Cursor> {
    const MAX_FRAME: usize = 1 << 20;
    let is_on_stack = frame.fp.wrapping_sub(frame.sp) < MAX_FRAME && frame.fp.is_multiple_of(8);
    is_on_stack.then(|| Cursor { pc: peek(frame.fp + 8), sp: frame.fp + 16, fp: peek(frame.fp) })
}

/// Where the innermost frame that V8 can walk may be, the likeliest first. The interrupted code may have no frame of its
/// own, or be a C function that compiled code has called directly.
pub fn likely_frames(from: Cursor) -> Vec<Cursor> {
    const C_FRAMES: usize = 3;
    let mut frames = Vec::from([Cursor { pc: from.pc - 1, ..from }, from.caller_at_entry()]);
    frames.extend(caller_of(from).into_iter().chain(stacks::frames(from).skip(1).take(C_FRAMES)));
    frames.dedup();
    frames
}

/// A number that mostly tells the places in JavaScript apart from which native code is called.
pub fn place_of(exit_frame: usize) -> u64 {
    /// `Buffer.from` takes six frames to reach the allocator.
    const FRAMES: usize = 10;
    /// Interpreted frames share a return address, and keep their bytecode's offset here as a small integer.
    const OFFSET: usize = 40;
    let frames =
        core::iter::successors(caller_of(Cursor { pc: 0, sp: exit_frame, fp: exit_frame }), |&it| caller_of(it));
    let offset =
        |frame: Cursor| Some(peek(frame.fp - OFFSET)).filter(|word| word.rotate_left(32) < 1 << 16).unwrap_or(0);
    let frames = frames.take(FRAMES).take_while(|&frame| caller_of(frame).is_some());
    frames.fold(0, |hash, frame| mix(hash, (frame.pc ^ offset(frame).rotate_left(16)) as u64))
}
