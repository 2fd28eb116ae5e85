//! An instrumented copy of machine code, as the supervisor makes it and a process loads it.
//!
//! The copy is made as if it lay at the module's address zero. Addresses in the module count from the start of its code.
//! Just below the copy lie its writable words: the [`WATCHPOINT`], and a cell for each [`ProbeSite`].

use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Bytes;

/// Redzones hold this byte, and so does the shadow of what no live block has.
pub const CANARY: u8 = 0xFB;
/// A byte of shadow stands for two to the power of this many.
pub const SHADOW_SHIFT: u32 = 3;
/// One check covers at most so many bytes: four words of shadow, which keeps its jumps short.
pub const MAX_CHECKED: usize = 256;
/// The widest vector. Longer accesses save the processor's state.
pub const MAX_ACCESS: usize = 64;
/// How far a probe's slow path goes below the program's stack pointer: a red zone, and another for what it saves.
pub const SLOW_PATH_DEPTH: usize = 256;
/// The addresses around the stack pointer that a probe for [`Purpose::Stack`] takes to be the stack's.
pub const STACK_REACH: Range<i32> = -(64 << 10)..1 << 20;

/// Where a copy has the watched address, less [`MAX_ACCESS`].
pub const WATCHPOINT: isize = -8;

/// Where the two words of a site's cell are. For [`Purpose::Bounds`] they are the lowest distance from the base that
/// passes, and how many do. For [`Purpose::Race`] the first is what the write takes off its thread's countdown.
pub const fn cell_offset(site: usize) -> isize {
    // The watchpoint changes all the time, and has a cache line of its own.
    -64 - 16 * (site as isize + 1)
}

/// Says where the parts of the file are. All but the code and the labels are arrays of [`Row`]s.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Image {
    /// The module's code, as its symbols count.
    pub text: Range<u64>,
    pub code: Range<usize>,
    /// The pages of the code that seldom run, and have no relocation.
    pub cold: Vec<Range<usize>>,
    pub relocations: Range<usize>,
    /// For each byte of the module's code, where its instruction lies in the copy, or zero.
    pub translations: Range<usize>,
    /// The next five are in order of address.
    pub places: Range<usize>,
    pub sites: Range<usize>,
    pub frames: Range<usize>,
    pub globals: Range<usize>,
    pub locals: Range<usize>,
    /// Each is a [`Label`], as [`crate::encode`] writes it.
    pub labels: Range<usize>,
    pub patches: Range<usize>,
    /// How many instructions make accesses that should be checked, and how many of those are.
    pub accesses: u64,
    pub checked: u64,
}

/// What a compiler has put into a process's memory.
#[derive(Debug, Serialize, Deserialize)]
pub struct GeneratedCode {
    /// Such as "Numba".
    pub compiler: alloc::string::String,
    pub is_own: bool,
    pub address: u64,
    pub bytes: Bytes,
    /// Their addresses.
    pub functions: Vec<Range<u64>>,
}

/// An entry of a table, which is stored as words of 32 bits.
pub trait Row<const WORDS: usize>: Sized {
    fn to_words(&self) -> [u32; WORDS];
    fn from_words(words: [u32; WORDS]) -> Self;
}

impl Row<1> for u32 {
    fn to_words(&self) -> [u32; 1] {
        [*self]
    }

    fn from_words([word]: [u32; 1]) -> Self {
        word
    }
}

/// The words with which a copy starts. The process fills them in.
#[derive(Clone, Copy)]
pub enum Constant {
    /// The function that answers a [`Question`].
    Verify,
    TextStart,
    Translations,
    CopyStart,
    /// The addresses that have a shadow. No block lies above them.
    ShadowedStart,
    ShadowedEnd,
    /// What is added to a shifted address to find its shadow.
    ShadowOffset,
    /// Where a thread has its countdown, for a processor whose instructions have no room for that.
    Countdown,
}

impl Constant {
    pub const COUNT: usize = Self::Countdown as usize + 1;

    pub const fn offset(self) -> usize {
        self as usize * 8
    }
}

/// Four bytes of the copy that hold a distance, to which the process adds something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relocation {
    /// The distance from the copy to the module.
    Module(u32),
    /// Where a thread has its countdown to the next watchpoint.
    Countdown(u32),
}

impl Row<1> for Relocation {
    fn to_words(&self) -> [u32; 1] {
        match *self {
            Self::Module(at) => [at << 1],
            Self::Countdown(at) => [at << 1 | 1],
        }
    }

    fn from_words([word]: [u32; 1]) -> Self {
        if word & 1 == 0 { Self::Module(word >> 1) } else { Self::Countdown(word >> 1) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The access may lie outside a live block.
    Heap,
    /// Its address was formed from a place in the frame or in the module, and lies outside what its cell allows.
    Bounds,
    /// A pointer leads to somewhere near the stack pointer.
    Stack,
    /// It is near the watchpoint, or its thread is due to set one.
    Race,
}

impl Purpose {
    #[inline(always)]
    fn from_number(number: u32) -> Self {
        match number % 4 {
            0 => Self::Heap,
            1 => Self::Bounds,
            2 => Self::Stack,
            _ => Self::Race,
        }
    }
}

/// What a probe's slow path tells the library of an access, besides its address and length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub purpose: Purpose,
    pub is_read: bool,
    pub is_write: bool,
    /// The instruction is locked.
    pub is_atomic: bool,
    /// It writes what was just read from there, and changed.
    pub is_update: bool,
    /// It stands for two accesses of the program's, so no part of it is read only for speed.
    pub is_pair: bool,
    /// For a vector that is read as one of several in a row, how many bytes of them lie before it.
    pub lead: u8,
}

impl Question {
    pub fn to_word(self) -> u32 {
        let flags = [self.is_read, self.is_write, self.is_atomic, self.is_update, self.is_pair];
        let bits = flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u32::from(flag));
        self.purpose as u32 | bits << 2 | u32::from(self.lead) << 8
    }

    #[inline(always)]
    pub fn from_word(word: u32) -> Self {
        let has = |flag: u32| word >> (2 + flag) & 1 != 0;
        let (is_read, is_write, is_atomic, is_update, is_pair) = (has(0), has(1), has(2), has(3), has(4));
        Self {
            purpose: Purpose::from_number(word),
            is_read,
            is_write,
            is_atomic,
            is_update,
            is_pair,
            lead: (word >> 8) as u8,
        }
    }
}

/// What the code stands for from an offset in the copy up to the next place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub copy: u32,
    /// [`Place::SHARED`] for code that many slow paths call.
    pub original: u32,
    /// The instructions are the module's own, and as long. Otherwise all stand for the one at `original`.
    pub is_verbatim: bool,
    /// How far the stack pointer is below the program's.
    pub lowered: u16,
    /// For a check, its length. If it faults, the thread is to go on behind it.
    pub check_length: u8,
}

impl Place {
    pub const SHARED: u32 = u32::MAX;
}

impl Row<3> for Place {
    fn to_words(&self) -> [u32; 3] {
        let [low, high] = self.lowered.to_le_bytes();
        [self.copy, self.original, u32::from_le_bytes([self.is_verbatim.into(), self.check_length, low, high])]
    }

    fn from_words([copy, original, rest]: [u32; 3]) -> Self {
        let [is_verbatim, check_length, lowered @ ..] = rest.to_le_bytes();
        Self { copy, original, is_verbatim: is_verbatim != 0, lowered: u16::from_le_bytes(lowered), check_length }
    }
}

/// A jump that is written over the module's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    pub at: u32,
    /// An offset in the copy or, for a short jump, the address of another patch.
    pub target: u32,
    pub is_short: bool,
    /// What the file has there. Other bytes show that somebody else has changed the code.
    pub replaced: [u8; 5],
    /// How many of those it covers.
    pub length: u8,
}

impl Patch {
    /// The bytes that it covers.
    pub fn covered(&self) -> &[u8] {
        &self.replaced[..self.replaced.len().min(self.length.into())]
    }
}

impl Row<4> for Patch {
    fn to_words(&self) -> [u32; 4] {
        let [first @ .., last] = self.replaced;
        [
            self.at,
            self.target,
            u32::from_le_bytes(first),
            u32::from_le_bytes([last, self.is_short.into(), self.length, 0]),
        ]
    }

    fn from_words([at, target, first, rest]: [u32; 4]) -> Self {
        let ([a, b, c, d], [last, is_short, length, _]) = (first.to_le_bytes(), rest.to_le_bytes());
        Self { at, target, is_short: is_short != 0, replaced: [a, b, c, d, last], length }
    }
}

/// A probe that has a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeSite {
    pub original: u32,
    pub purpose: Purpose,
    pub base: Base,
    /// The place from which the address was formed, as a [`Variable`]'s extent counts.
    pub origin: i64,
}

/// What a probe for [`Purpose::Bounds`] counts an address from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Zero,
    /// Each with the distance from there to the frame's top.
    StackPointer(i32),
    FramePointer(i32),
}

impl Row<5> for ProbeSite {
    fn to_words(&self) -> [u32; 5] {
        let (base, distance) = match self.base {
            Base::Zero => (0, 0),
            Base::StackPointer(distance) => (1, distance),
            Base::FramePointer(distance) => (2, distance),
        };
        [
            self.original,
            self.purpose as u32 | base << 2,
            distance as u32,
            self.origin as u32,
            (self.origin >> 32) as u32,
        ]
    }

    fn from_words([original, kinds, distance, low, high]: [u32; 5]) -> Self {
        let base = match kinds >> 2 {
            0 => Base::Zero,
            1 => Base::StackPointer(distance as i32),
            _ => Base::FramePointer(distance as i32),
        };
        Self { original, purpose: Purpose::from_number(kinds), base, origin: i64::from(high) << 32 | i64::from(low) }
    }
}

/// A function's frame. Places in it count from its top, which is its caller's stack pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameLayout {
    pub function: Range<u32>,
    /// Its rows among the locals.
    pub locals: Range<u32>,
    /// The return address, and the saved registers next to it.
    pub saved: Range<i32>,
    /// The stack protector's word.
    pub canary: Option<i32>,
}

impl Row<7> for FrameLayout {
    fn to_words(&self) -> [u32; 7] {
        let Self { function, locals, saved, canary } = self;
        let [low, high, canary] = [saved.start, saved.end, canary.unwrap_or(0)].map(|place| place as u32);
        [function.start, function.end, locals.start, locals.end, low, high, canary]
    }

    fn from_words([start, end, first, last, low, high, canary]: [u32; 7]) -> Self {
        Self {
            function: start..end,
            locals: first..last,
            saved: low as i32..high as i32,
            canary: (canary != 0).then_some(canary as i32),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// In a frame, or as the module's symbols count. It includes the variables that share some of it.
    pub extent: Range<i32>,
    /// The code in which a local is known.
    pub scope: Range<u32>,
    /// An offset among the labels.
    pub label: u32,
}

impl Row<5> for Variable {
    fn to_words(&self) -> [u32; 5] {
        [self.extent.start as u32, self.extent.end as u32, self.scope.start, self.scope.end, self.label]
    }

    fn from_words([low, high, start, end, label]: [u32; 5]) -> Self {
        Self { extent: low as i32..high as i32, scope: start..end, label }
    }
}

/// What a report says of a variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub name: alloc::string::String,
    pub size: u64,
    /// It is volatile or atomic.
    pub may_change_unseen: bool,
    /// The file and the line of its declaration.
    pub declared: Option<(alloc::string::String, u32)>,
}
