//! Reads R's objects with plain loads. Their layout has not changed since R 3.5.

#![forbid(unsafe_code)]

use seamsan_host::memory::{peek, read_array};

use super::words::Word;

pub const SYMBOL: usize = 1;
pub const PAIRS: usize = 2;
pub const CLOSURE: usize = 3;
pub const CALL: usize = 6;
pub const LOGICALS: usize = 10;
pub const INTEGERS: usize = 13;
pub const REALS: usize = 14;
pub const COMPLEXES: usize = 15;
pub const STRINGS: usize = 16;
pub const LIST: usize = 19;
pub const BYTECODE: usize = 21;
pub const RAW: usize = 24;
/// What lies before a vector's data.
pub const HEADER: usize = 48;

/// It may be null.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node(pub usize);

impl Node {
    fn word(self, offset: usize) -> usize {
        if self.0 == 0 { 0 } else { peek(self.0 + offset) }
    }

    /// Zero for NULL, and for a vector whose data lies elsewhere.
    pub fn kind(self) -> usize {
        const IS_ALTERNATIVE: usize = 1 << 7;
        let info = self.word(0);
        if info & IS_ALTERNATIVE == 0 { info & 31 } else { 0 }
    }

    pub fn attributes(self) -> Self {
        Self(self.word(8))
    }

    /// Also a closure's parameters, a symbol's name and the instructions of bytecode.
    pub fn first(self) -> Self {
        Self(self.word(32))
    }

    /// Also a closure's body and the constants of bytecode.
    pub fn rest(self) -> Self {
        Self(self.word(40))
    }

    pub fn tag(self) -> Self {
        Self(self.word(48))
    }

    pub fn length(self) -> usize {
        self.word(32)
    }

    pub fn item(self, index: usize) -> Self {
        Self(if index < self.length() { self.word(HEADER + index * 8) } else { 0 })
    }

    pub fn integer(self, index: usize) -> Option<i32> {
        (index < self.length()).then(|| i32::from_ne_bytes(read_array(self.0 + HEADER + index * 4)))
    }

    /// Of a symbol, or of the first of some strings.
    pub fn text(self) -> impl Iterator<Item = u8> + Clone {
        let text = match self.kind() {
            SYMBOL => self.first(),
            STRINGS => self.item(0),
            _ => Self(0),
        };
        (0..text.length()).map(move |index| read_array::<1>(text.0 + HEADER + index)[0])
    }

    pub fn is_text(self, text: &str) -> bool {
        self.text().eq(text.bytes())
    }

    /// The code that a closure's body or a promise was compiled from.
    pub fn source(self) -> Self {
        if self.kind() == BYTECODE { self.rest().item(0) } else { self }
    }

    /// The call that bytecode is at, by the address of its instruction.
    pub fn call_at(self, instruction: usize) -> Option<Self> {
        /// The tables are the last constants.
        const TABLES: usize = 3;
        let constants = (self.kind() == BYTECODE).then(|| self.rest())?;
        let is_table = |it: &Self| it.kind() == INTEGERS && it.attributes().first().is_text("expressionsIndex");
        let table = (0..constants.length()).rev().take(TABLES).map(|index| constants.item(index)).find(is_table)?;
        let index = table.integer(instruction.checked_sub(self.first().0 + HEADER)? / 8)?;
        Some(constants.item(usize::try_from(index).ok()?)).filter(|call| call.kind() == CALL)
    }

    pub fn as_word(self) -> Option<Word> {
        match self.kind() {
            SYMBOL | STRINGS => Word::of_text(self.text()),
            INTEGERS => Word::of_number(self.integer(0).filter(|&number| number != i32::MIN)?.into()),
            REALS => Word::of_number(f64::from_bits(Some(self.item(0).0).filter(|_| self.length() == 1)? as u64)),
            _ => None,
        }
    }
}
