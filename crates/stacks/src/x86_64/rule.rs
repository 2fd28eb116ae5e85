//! Steps from a native frame to its caller, by a rule that is worked out once for each return address.

use seamsan_platform::arch::{ADDRESS_LIMIT, Caller, Cursor, PAGE};
use seamsan_platform::memory::Memory;

/// A frame pointer that leads further than this is taken for something else.
const MAX_FRAME: usize = 1 << 20;

/// How to find the caller's stack pointer, below which lies the return address. Distances are in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// `saved_fp` is how far below the caller's stack pointer its frame pointer is saved, or zero if it is not.
    FromSp {
        words: u32,
        saved_fp: u8,
    },
    FromFp {
        words: u32,
        saved_fp: u8,
    },
    /// The function realigned its stack, and saved the old pointer this far below its frame pointer.
    Realigned {
        words: u32,
    },
    /// The kernel's frame for a signal handler.
    Signal,
    /// There is no table for this code, which may or may not keep a frame pointer.
    Guess,
    End,
}

/// Whose code a native frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Own = 1,
    /// A JIT compiler's, which may have been made from own source.
    Generated,
    Library,
    /// A function whose blocks are made to be handed to native code.
    BufferMaker,
    /// A runtime's interpreter loop or compiler, which works for managed code and not for its native callers.
    Engine,
    /// The rest of a runtime, and the C and C++ libraries.
    Internal,
}

/// A [`Step`] and whose code the frame is, in 31 bits that are never zero.
#[derive(Clone, Copy)]
pub struct Rule(u32);

impl Rule {
    const SAVED_FP_SHIFT: u32 = 18;
    const CODE_SHIFT: u32 = 25;
    const MAX_SAVED_FP: u8 = (1 << (Self::CODE_SHIFT - Self::SAVED_FP_SHIFT)) - 1;
    const KIND_SHIFT: u32 = 28;
    pub(crate) const BITS: u32 = 31;
    /// The rule of a frame of a fixed size has no more bits than this.
    pub(crate) const FIXED_SIZE_BITS: u32 = Self::KIND_SHIFT;

    pub fn new(step: Step, code: Code) -> Self {
        let (kind, words, saved_fp) = match step {
            Step::FromSp { words, saved_fp } => (0, words, saved_fp),
            Step::FromFp { words, saved_fp } => (1, words, saved_fp),
            Step::Realigned { words } => (2, words, 0),
            Step::Signal => (3, 0, 0),
            Step::Guess => (4, 0, 0),
            Step::End => (5, 0, 0),
        };
        if words >> Self::SAVED_FP_SHIFT != 0 {
            return Self::new(Step::End, code);
        }
        let saved_fp = u32::from(if saved_fp > Self::MAX_SAVED_FP { 0 } else { saved_fp }) << Self::SAVED_FP_SHIFT;
        Self(kind << Self::KIND_SHIFT | (code as u32) << Self::CODE_SHIFT | saved_fp | words)
    }

    #[inline(always)]
    fn kind(self) -> u32 {
        self.0 >> Self::KIND_SHIFT
    }

    #[inline(always)]
    fn words(self) -> u32 {
        self.0 % (1 << Self::SAVED_FP_SHIFT)
    }

    #[inline(always)]
    fn saved_fp(self) -> u8 {
        (self.0 >> Self::SAVED_FP_SHIFT) as u8 & Self::MAX_SAVED_FP
    }

    #[inline(always)]
    pub fn step(self) -> Step {
        let (words, saved_fp) = (self.words(), self.saved_fp());
        match self.kind() {
            0 => Step::FromSp { words, saved_fp },
            1 => Step::FromFp { words, saved_fp },
            2 => Step::Realigned { words },
            3 => Step::Signal,
            4 => Step::Guess,
            _ => Step::End,
        }
    }

    #[inline(always)]
    pub fn code(self) -> Code {
        match self.0 >> Self::CODE_SHIFT & 7 {
            1 => Code::Own,
            2 => Code::Generated,
            3 => Code::Library,
            4 => Code::BufferMaker,
            5 => Code::Engine,
            _ => Code::Internal,
        }
    }

    /// It compares bits, where a match on [`Rule::code`] would become an indirect jump.
    #[inline(always)]
    pub fn is(self, code: Code) -> bool {
        self.0 >> Self::CODE_SHIFT & 7 == code as u32
    }

    #[inline(always)]
    pub fn is_own_or_generated(self) -> bool {
        self.0 & 7 << Self::CODE_SHIFT < (Code::Library as u32) << Self::CODE_SHIFT
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    /// Undoes [`Rule::bits`].
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// For a frame of a fixed size, the bytes from one return address to the next.
    #[inline(always)]
    pub fn frame_size(self) -> usize {
        self.words() as usize * 8
    }

    /// The frame's caller. None at the end of the stack, or where the stack makes no sense.
    #[inline(always)]
    pub fn caller_of(self, frame: Cursor, memory: impl Memory) -> Option<Cursor> {
        // Which register a frame goes by is hard to predict, so this does not branch on it.
        if self.kind() > 1 {
            return step_rarely(self.step(), frame, memory);
        }
        let base = if self.kind() == 0 { frame.sp } else { frame.fp };
        let (sp, saved_fp) = (base.wrapping_add(self.frame_size()), self.saved_fp());
        let saved = memory.word(sp.wrapping_sub(usize::from(saved_fp.max(1)) * 8));
        returning_to(sp, core::hint::select_unpredictable(saved_fp == 0, frame.fp, saved), memory)
    }
}

#[inline(always)]
fn returning_to(sp: usize, fp: usize, memory: impl Memory) -> Option<Cursor> {
    let pc = memory.word(sp.wrapping_sub(8));
    (PAGE..ADDRESS_LIMIT).contains(&pc).then_some(Cursor { pc, sp, fp })
}

#[inline(never)]
fn step_rarely(step: Step, Cursor { sp, fp, .. }: Cursor, memory: impl Memory) -> Option<Cursor> {
    match step {
        Step::Realigned { words } => {
            returning_to(memory.word(fp.wrapping_sub(words as usize * 8)), memory.word(fp), memory)
        }
        Step::Signal => Some(Cursor::interrupted(sp, |address| memory.word(address))),
        Step::Guess if fp.wrapping_sub(sp) < MAX_FRAME && fp.is_multiple_of(8) => {
            returning_to(fp + 16, memory.word(fp), memory)
        }
        _ => None,
    }
}

/// A frame and its callers. Each step is taken only when its frame is asked for.
pub fn frames(start: Cursor, memory: impl Memory, rule_at: impl Fn(usize) -> Rule) -> impl Iterator<Item = Cursor> {
    let (mut first, mut last) = (Some(start), None::<Cursor>);
    core::iter::from_fn(move || {
        last = first.take().or_else(|| rule_at(last?.pc).caller_of(last?, memory));
        last
    })
}

/// For code that keeps frame pointers: a call's return address and those of its callers, each with the place where it lies.
#[inline(always)]
pub fn return_addresses(caller: Caller, memory: impl Memory) -> impl Iterator<Item = (usize, usize)> {
    let (mut below, mut frame, mut first) = (caller.sp, caller.fp, Some(caller.sp));
    core::iter::from_fn(move || {
        let place = first.take().or_else(|| {
            (frame.wrapping_sub(below + 1) < MAX_FRAME).then(|| {
                (below, frame) = (frame, memory.word(frame));
                below + 8
            })
        })?;
        Some((memory.word(place), place))
    })
}

#[cfg(test)]
mod tests {
    use seamsan_platform::memory::Snapshot;

    use super::*;

    const STACK: usize = 0x7000_0000;

    /// The code at `0x10_000 * (n + 1)` has the step at `n`.
    fn unwind(steps: &[Step], fp: usize, words: &[usize]) -> Vec<(usize, usize)> {
        let rule_at = |pc: usize| Rule::new(steps.get(pc / 0x10_000 - 1).copied().unwrap_or(Step::End), Code::Library);
        let all = frames(Cursor { pc: 0x10_000, sp: STACK, fp }, Snapshot { start: STACK, words }, rule_at);
        all.skip(1).map(|frame| (frame.pc, (frame.sp - STACK) / 8)).collect()
    }

    #[test]
    fn a_frame_pointer_is_restored_through_frames_that_use_it_for_other_things() {
        let steps = [
            Step::FromSp { words: 3, saved_fp: 2 },
            Step::FromSp { words: 1, saved_fp: 0 },
            Step::FromFp { words: 2, saved_fp: 2 },
        ];
        let words = [99, STACK + 6 * 8, 0x20_000, 0x30_000, 99, 99, 0, 0x40_000];
        assert_eq!(unwind(&steps, 12345, &words), [(0x20_000, 3), (0x30_000, 4), (0x40_000, 8)]);
    }

    #[test]
    fn a_realigned_frame_keeps_its_callers_stack_pointer() {
        let words = [STACK + 5 * 8, 0, 99, 99, 0x20_000];
        assert_eq!(unwind(&[Step::Realigned { words: 1 }], STACK + 8, &words), [(0x20_000, 5)]);
    }

    #[test]
    fn a_signal_frame_leads_to_the_interrupted_instruction() {
        let mut words = [0; 28];
        (words[20], words[21]) = (STACK + 800, 0x20_000);
        assert_eq!(unwind(&[Step::Signal], 0, &words), [(0x20_001, 100)]);
    }

    #[test]
    fn a_guess_needs_a_likely_frame_pointer() {
        let words = [99, 0, 0x20_000];
        assert_eq!(unwind(&[Step::Guess], STACK + 8, &words), [(0x20_000, 3)]);
        for fp in [0, STACK + 9, STACK - 8, STACK + MAX_FRAME] {
            assert_eq!(unwind(&[Step::Guess], fp, &words), []);
        }
    }

    #[test]
    fn a_stack_ends_at_what_is_no_return_address() {
        for words in [&[0][..], &[17], &[usize::MAX], &[]] {
            assert_eq!(unwind(&[Step::FromSp { words: 1, saved_fp: 0 }], 0, words), []);
        }
    }

    #[test]
    fn a_rule_keeps_what_fits_and_ends_the_stack_at_a_frame_that_does_not() {
        let step = Step::FromFp { words: (1 << 18) - 1, saved_fp: 127 };
        let rule = Rule::from_bits(Rule::new(step, Code::Engine).bits());
        assert_eq!((rule.step(), rule.code()), (step, Code::Engine));
        assert_eq!(Rule::new(Step::FromSp { words: 1 << 18, saved_fp: 0 }, Code::Own).step(), Step::End);
    }

    #[test]
    fn frame_pointers_are_followed_only_up_the_stack() {
        let words = [0x10_000, STACK + 3 * 8, 0x20_000, STACK + 8, 0x30_000];
        let found = return_addresses(Caller { sp: STACK, fp: STACK + 8 }, Snapshot { start: STACK, words: &words });
        assert_eq!(found.collect::<Vec<_>>(), [(0x10_000, STACK), (0x20_000, STACK + 16), (0x30_000, STACK + 32)]);
    }
}
