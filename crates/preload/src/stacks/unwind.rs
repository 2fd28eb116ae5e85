//! Steps from a native frame to its caller, by a rule that is worked out once for each return address.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_heap::memory::peek;

use super::depot::Path;
use super::key::Key;
use super::{cfi, jit};
use crate::modules::{self, Whose};
use crate::runtime;

/// The registers that unwinding needs.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// A return address. For an interrupted frame, one more than the instruction's address.
    pub pc: usize,
    pub sp: usize,
    pub bp: usize,
}

/// What a hook's entry shim passes on: the stack and frame pointers as the call left them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    pub sp: usize,
    pub bp: usize,
}

impl Caller {
    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        // SAFETY: on entry to a function, the stack pointer points to its return address.
        Cursor { pc: unsafe { *(self.sp as *const usize) }, sp: self.sp + 8, bp: self.bp }
    }
}

/// How to find the caller's stack pointer, below which lies the return address. Distances are in words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// `saved_bp` is how far below the caller's stack pointer its frame pointer is saved, or zero if it is not.
    FromSp {
        words: u32,
        saved_bp: u8,
    },
    FromBp {
        words: u32,
        saved_bp: u8,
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Own = 1,
    /// A JIT compiler's, which may have been made from own source.
    Generated,
    Library,
    /// A function whose blocks are made to be handed to native code.
    BufferMaker,
    /// A runtime's interpreter loop or compiler, which works for managed code and not for its native callers.
    Engine,
    Machinery,
}

/// A [`Step`] and whose code the frame is, in 31 bits that are never zero.
#[derive(Clone, Copy)]
pub struct Rule(u32);

/// Each is a rule, mixed with its return address by [`Rule::tag`].
static RECENT_RULES: [AtomicU64; 1 << 15] = [const { AtomicU64::new(0) }; _];

impl Rule {
    const SAVED_BP_SHIFT: u32 = 18;
    const CODE_SHIFT: u32 = 25;
    const MAX_SAVED_BP: u8 = (1 << (Self::CODE_SHIFT - Self::SAVED_BP_SHIFT)) - 1;
    const KIND_SHIFT: u32 = 28;
    const BITS: u32 = 31;

    fn new(step: Step, code: Code) -> Self {
        let (kind, words, saved_bp) = match step {
            Step::FromSp { words, saved_bp } => (0, words, saved_bp),
            Step::FromBp { words, saved_bp } => (1, words, saved_bp),
            Step::Realigned { words } => (2, words, 0),
            Step::Signal => (3, 0, 0),
            Step::Guess => (4, 0, 0),
            Step::End => (5, 0, 0),
        };
        if words >> Self::SAVED_BP_SHIFT != 0 {
            return Self::new(Step::End, code);
        }
        let saved_bp = u32::from(if saved_bp > Self::MAX_SAVED_BP { 0 } else { saved_bp }) << Self::SAVED_BP_SHIFT;
        Self(kind << Self::KIND_SHIFT | (code as u32) << Self::CODE_SHIFT | saved_bp | words)
    }

    #[inline(always)]
    fn kind(self) -> u32 {
        self.0 >> Self::KIND_SHIFT
    }

    #[inline(always)]
    fn words(self) -> u32 {
        self.0 % (1 << Self::SAVED_BP_SHIFT)
    }

    #[inline(always)]
    fn saved_bp(self) -> u8 {
        (self.0 >> Self::SAVED_BP_SHIFT) as u8 & Self::MAX_SAVED_BP
    }

    #[inline(always)]
    pub fn step(self) -> Step {
        let (words, saved_bp) = (self.words(), self.saved_bp());
        match self.kind() {
            0 => Step::FromSp { words, saved_bp },
            1 => Step::FromBp { words, saved_bp },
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
            _ => Code::Machinery,
        }
    }

    pub fn whose(self) -> Whose {
        match self.code() {
            Code::Own => Whose::Own,
            Code::Library | Code::Generated | Code::BufferMaker => Whose::Library,
            Code::Machinery | Code::Engine => Whose::Machinery,
        }
    }

    #[inline(always)]
    pub fn at(pc: usize) -> Self {
        Self::cached(pc, Self::BITS).unwrap_or_else(|| Self::look_up(pc))
    }

    #[inline(always)]
    fn cache_entry(pc: usize) -> &'static AtomicU64 {
        &RECENT_RULES[pc % RECENT_RULES.len()]
    }

    /// It covers the bits of the address that the entry's place does not. So another address, or an empty entry,
    /// leaves bits above the rule.
    #[inline(always)]
    fn tag(pc: usize) -> u64 {
        (!pc as u64) << (Self::BITS - RECENT_RULES.len().ilog2())
    }

    /// The cached rule, if it has no more bits than this.
    #[inline(always)]
    fn cached(pc: usize, bits: u32) -> Option<Self> {
        let rule = Self::cache_entry(pc).load(Relaxed) ^ Self::tag(pc);
        (rule >> bits == 0).then_some(Self(rule as u32))
    }

    /// The rule, if it was learned lately and its frame has a fixed size.
    #[inline(always)]
    pub fn with_fixed_size(pc: usize) -> Option<Self> {
        Self::cached(pc, Self::KIND_SHIFT)
    }

    /// For such a rule, the bytes from its return address to the next.
    #[inline(always)]
    pub fn frame_size(self) -> usize {
        self.words() as usize * 8
    }

    pub fn forget_cached() {
        RECENT_RULES.iter().filter(|entry| entry.load(Relaxed) != 0).for_each(|entry| entry.store(0, Relaxed));
    }

    /// The root's child for a return address keeps its rule for good.
    #[inline(never)]
    fn look_up(pc: usize) -> Self {
        let Some(shared) = Path::ROOT.child(Key::native(pc)).map(Path::node) else { return Self::work_out(pc) };
        if shared.words[0].load(Relaxed) == 0 {
            shared.words[0].store(Self::work_out(pc).0, Relaxed);
        }
        let rule = shared.words[0].load(Relaxed);
        Self::cache_entry(pc).store(Self::tag(pc) ^ u64::from(rule), Relaxed);
        Self(rule)
    }

    fn work_out(pc: usize) -> Self {
        let address = pc.wrapping_sub(1);
        if let Some(step) = jit::step_at(address) {
            return Self::new(step, Code::Generated);
        }
        let Some(module) = modules::at(address) else {
            let step = runtime::active().find_map(|(_, runtime)| runtime.step_in_generated_code(address));
            return Self::new(step.unwrap_or(Step::Guess), Code::Library);
        };
        let special = || runtime::active().find_map(|(_, runtime)| runtime.code_at(module, address));
        let code = match module.whose {
            Whose::Own => Code::Own,
            Whose::Library => special().unwrap_or(Code::Library),
            Whose::Machinery => special().unwrap_or(Code::Machinery),
        };
        Self::new(cfi::step_in_module(module, address).unwrap_or(Step::Guess), code)
    }
}

impl Cursor {
    /// The frame that a signal interrupted, from the address of its `ucontext_t`.
    pub fn interrupted(context: usize) -> Self {
        let register = |number: i32| peek(context + offset_of!(libc::ucontext_t, uc_mcontext) + number as usize * 8);
        Self { pc: register(libc::REG_RIP).wrapping_add(1), sp: register(libc::REG_RSP), bp: register(libc::REG_RBP) }
    }

    /// The caller's frame. None at the end of the stack, or where the stack makes no sense.
    #[inline(always)]
    pub fn step(self, rule: Rule) -> Option<Self> {
        // Which register a frame goes by is hard to predict, so this does not branch on it.
        if rule.kind() > 1 {
            return self.step_rarely(rule.step());
        }
        let base = if rule.kind() == 0 { self.sp } else { self.bp };
        let (sp, saved_bp) = (base.wrapping_add(rule.words() as usize * 8), rule.saved_bp());
        let saved = peek(sp.wrapping_sub(usize::from(saved_bp.max(1)) * 8));
        Self::returning_to(sp, core::hint::select_unpredictable(saved_bp == 0, self.bp, saved))
    }

    #[inline(always)]
    fn returning_to(sp: usize, bp: usize) -> Option<Self> {
        let pc = peek(sp.wrapping_sub(8));
        (4096..1 << 47).contains(&pc).then_some(Self { pc, sp, bp })
    }

    #[inline(never)]
    fn step_rarely(self, step: Step) -> Option<Self> {
        const MAX_FRAME: usize = 1 << 20;
        match step {
            Step::Realigned { words } => {
                Self::returning_to(peek(self.bp.wrapping_sub(words as usize * 8)), peek(self.bp))
            }
            Step::Signal => Some(Self::interrupted(self.sp)),
            Step::Guess if self.bp.wrapping_sub(self.sp) < MAX_FRAME && self.bp.is_multiple_of(8) => {
                Self::returning_to(self.bp + 16, peek(self.bp))
            }
            _ => None,
        }
    }

    /// This frame and its callers.
    pub fn frames(self) -> impl Iterator<Item = Self> {
        // Each step is taken only when its frame is asked for.
        let (mut first, mut last) = (Some(self), None::<Self>);
        core::iter::from_fn(move || {
            last = first.take().or_else(|| last?.step(Rule::at(last?.pc)));
            last
        })
    }
}
