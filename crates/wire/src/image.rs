//! A module's instrumented copy, as the supervisor stores it and a process loads it.
//!
//! The copy is made as if it lay at the module's address zero. Addresses in the module count from the start of its code.

use core::ops::Range;

use serde::{Deserialize, Serialize};

/// Redzones hold this byte, and so does the shadow of what no live block has.
pub const CANARY: u8 = 0xFB;
/// A byte of shadow stands for two to the power of this many.
pub const SHADOW_SHIFT: u32 = 3;
/// One test covers at most so many bytes: four words of shadow, which keeps its jumps short.
pub const MAX_TESTED: usize = 256;
/// They say what the instruction does, in the length that is given to [`Constant::Verify`].
pub const WRITE_BIT: u32 = 63;
pub const READ_BIT: u32 = 62;

/// Says where the parts of the file are. All but the code are arrays of 32-bit words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Image {
    /// The module's code, as its symbols count.
    pub text: Range<u64>,
    pub code: Range<usize>,
    /// Each place in the copy that holds a distance to the module.
    pub relocations: Range<usize>,
    /// For each byte of the module's code, where its instruction lies in the copy, or zero.
    pub translations: Range<usize>,
    /// [`Place`]s, in order.
    pub places: Range<usize>,
    /// [`Patch`]es.
    pub patches: Range<usize>,
    /// How many instructions may touch the heap, and how many of those are checked.
    pub accesses: u64,
    pub checked: u64,
}

/// The words with which a copy starts. The process fills them in.
#[derive(Clone, Copy)]
pub enum Constant {
    /// The function that decides on an access which the inline test has not cleared.
    Verify,
    TextStart,
    Translations,
    CopyStart,
    /// The addresses that have a shadow. No block lies above them.
    ShadowedStart,
    ShadowedEnd,
    /// What is added to a shifted address to find its shadow.
    ShadowOffset,
}

impl Constant {
    pub const COUNT: usize = Self::ShadowOffset as usize + 1;

    pub const fn offset(self) -> usize {
        self as usize * 8
    }
}

/// What the code stands for from an offset in the copy up to the next place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub copy: u32,
    /// [`Place::SHARED`] for code that serves many instructions.
    pub original: u32,
    /// The instructions are the module's own, and as long. Otherwise all stand for the one at `original`.
    pub is_verbatim: bool,
    /// How far the stack pointer is below the program's.
    pub lowered: u8,
    /// For a test, its length. If it faults, the thread is to go on behind it.
    pub test_length: u8,
}

impl Place {
    pub const SHARED: u32 = u32::MAX;

    pub fn to_words(self) -> [u32; 3] {
        [self.copy, self.original, u32::from_le_bytes([self.is_verbatim.into(), self.lowered, self.test_length, 0])]
    }

    pub fn from_words([copy, original, rest]: [u32; 3]) -> Self {
        let [is_verbatim, lowered, test_length, _] = rest.to_le_bytes();
        Self { copy, original, is_verbatim: is_verbatim != 0, lowered, test_length }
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
}

impl Patch {
    pub fn to_words(self) -> [u32; 4] {
        let [first @ .., last] = self.replaced;
        [self.at, self.target, u32::from_le_bytes(first), u32::from_le_bytes([last, self.is_short.into(), 0, 0])]
    }

    pub fn from_words([at, target, first, rest]: [u32; 4]) -> Self {
        let ([a, b, c, d], [last, is_short, ..]) = (first.to_le_bytes(), rest.to_le_bytes());
        Self { at, target, is_short: is_short != 0, replaced: [a, b, c, d, last] }
    }

    /// The bytes that it covers.
    pub fn covered(&self) -> &[u8] {
        if self.is_short { &self.replaced[..2] } else { &self.replaced }
    }
}
