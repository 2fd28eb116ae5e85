//! A runtime's frames, and where they belong among the native ones.

use alloc::vec::Vec;
use core::ops::Range;

use seamsan_platform::arch::Cursor;

/// Where on the native stack a group of managed frames belongs.
#[derive(Debug, PartialEq, Eq)]
pub enum Anchor {
    /// In the native frame that holds this address.
    StackAddress(usize),
    /// In the next frame of this function.
    Function(Range<usize>),
}

impl Anchor {
    pub fn is_reached(&self, frame: Cursor, caller: Option<Cursor>) -> bool {
        match self {
            Self::StackAddress(address) => caller.is_some_and(|caller| *address < caller.sp),
            Self::Function(code) => code.contains(&(frame.pc - 1)),
        }
    }
}

/// One runtime's frames on one thread, innermost first. Those that no anchor places follow the native frames.
#[derive(Default)]
pub struct ManagedStack {
    /// Each with whether it is the outermost of its group.
    pub frames: Vec<(u64, bool)>,
    pub anchors: Vec<Anchor>,
    /// Native frames beyond code that can't be unwound, innermost first. Unwinding goes on from them.
    pub resumptions: Vec<Cursor>,
    /// The stack is for a report, and so is worth more cost or risk than a block's.
    pub is_for_incident: bool,
}

impl ManagedStack {
    /// Endless recursion shows in far fewer.
    const MAX_FRAMES: usize = 512;

    pub fn clear(&mut self) {
        self.frames.clear();
        self.anchors.clear();
        self.resumptions.clear();
    }

    /// False when no more frames are wanted.
    pub fn push(&mut self, frame: u64) -> bool {
        self.frames.push((frame, false));
        self.frames.len() < Self::MAX_FRAMES
    }

    /// Says where the frames that were pushed since the last group belong.
    pub fn end_group(&mut self, anchor: Anchor) {
        if let Some((_, ends_group @ false)) = self.frames.last_mut() {
            *ends_group = true;
            self.anchors.push(anchor);
        }
    }
}
