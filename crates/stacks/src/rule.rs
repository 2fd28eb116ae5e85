//! Steps from a native frame to its caller, by a rule that is worked out once for each return address.

use seamsan_platform::arch::{ADDRESS_LIMIT, CONTEXT_OFFSET, Caller, Cursor, MIN_PAGE, unsigned};
use seamsan_platform::memory::Memory;

use crate::arch;

/// A frame pointer that leads further than this is taken for something else.
pub(crate) const MAX_FRAME: usize = 1 << 20;

/// How to find the caller's stack pointer. Distances are in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// `saved` says where the frame pointer and the return address are, in the processor's own terms.
    FromSp {
        words: u32,
        saved: u8,
    },
    FromFp {
        words: u32,
        saved: u8,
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
    const SAVED_SHIFT: u32 = Self::CODE_SHIFT - arch::SAVED_BITS;
    const CODE_SHIFT: u32 = 25;
    const MAX_SAVED: u8 = u8::MAX >> (u8::BITS - arch::SAVED_BITS);
    const KIND_SHIFT: u32 = 28;
    pub(crate) const BITS: u32 = 31;
    /// The rule of a frame of a fixed size has no more bits than this.
    pub(crate) const FIXED_SIZE_BITS: u32 = Self::KIND_SHIFT;

    pub fn new(step: Step, code: Code) -> Self {
        let (kind, words, saved) = match step {
            Step::FromSp { words, saved } => (0, words, saved),
            Step::FromFp { words, saved } => (1, words, saved),
            Step::Realigned { words } => (2, words, 0),
            Step::Signal => (3, 0, 0),
            Step::Guess => (4, 0, 0),
            Step::End => (5, 0, 0),
        };
        if words >> Self::SAVED_SHIFT != 0 {
            return Self::new(Step::End, code);
        }
        let saved = u32::from(saved & Self::MAX_SAVED) << Self::SAVED_SHIFT;
        Self(kind << Self::KIND_SHIFT | (code as u32) << Self::CODE_SHIFT | saved | words)
    }

    #[inline(always)]
    fn kind(self) -> u32 {
        self.0 >> Self::KIND_SHIFT
    }

    #[inline(always)]
    fn words(self) -> u32 {
        self.0 % (1 << Self::SAVED_SHIFT)
    }

    #[inline(always)]
    fn saved(self) -> u8 {
        (self.0 >> Self::SAVED_SHIFT) as u8 & Self::MAX_SAVED
    }

    #[inline(always)]
    pub fn step(self) -> Step {
        let (words, saved) = (self.words(), self.saved());
        match self.kind() {
            0 => Step::FromSp { words, saved },
            1 => Step::FromFp { words, saved },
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

    /// For a frame of a fixed size, the bytes from its stack pointer to its caller's.
    #[inline(always)]
    pub fn frame_size(self) -> usize {
        self.words() as usize * 8
    }

    /// Where such a frame has its return address, from where its caller's stack pointer is.
    #[inline(always)]
    pub fn return_place(self, top: usize) -> usize {
        arch::return_place(top, self.frame_size(), self.saved())
    }

    /// The frame's caller. None at the end of the stack, or where the stack makes no sense.
    #[inline(always)]
    pub fn caller_of(self, frame: Cursor, memory: impl Memory) -> Option<Cursor> {
        // Which register a frame goes by is hard to predict, so this does not branch on it.
        if self.kind() > 1 {
            return step_rarely(self.step(), frame, memory);
        }
        let base = if self.kind() == 0 { frame.sp } else { frame.fp };
        let sp = base.wrapping_add(self.frame_size());
        let (pc, fp) = arch::restored(frame, sp, self.frame_size(), self.saved(), memory);
        returning_to(pc, sp, fp)
    }
}

#[inline(always)]
fn returning_to(pc: usize, sp: usize, fp: usize) -> Option<Cursor> {
    let pc = unsigned(pc);
    (MIN_PAGE..ADDRESS_LIMIT).contains(&pc).then_some(Cursor::new(pc, sp, fp))
}

#[inline(never)]
fn step_rarely(step: Step, Cursor { sp, fp, .. }: Cursor, memory: impl Memory) -> Option<Cursor> {
    match step {
        Step::Realigned { words } => {
            let sp = memory.word(fp.wrapping_sub(words as usize * 8));
            returning_to(memory.word(sp.wrapping_sub(8)), sp, memory.word(fp))
        }
        Step::Signal => Some(Cursor::interrupted(sp + CONTEXT_OFFSET, |address| memory.word(address))),
        Step::Guess if fp.wrapping_sub(sp) < MAX_FRAME && fp.is_multiple_of(8) => {
            // A program's entry may point it at the arguments, which are no code.
            returning_to(memory.word(fp + 8), fp + 16, memory.word(fp)).filter(|it| it.pc.abs_diff(fp) > MAX_FRAME)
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
        Some((unsigned(memory.word(place)), place))
    })
}
