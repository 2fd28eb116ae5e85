//! How code in R's memory is found in a source file. Both halves include this file.
//!
//! R keeps no lines unless it is told to, and telling it would change what programs print. So a piece of code is known
//! by its words: its names, strings and numbers. Their order does not count, since pipes and `->` change it.

extern crate alloc;

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

pub const RUNTIME_NAME: &str = "r";

/// What the parser drops or turns into a constant.
const NO_WORDS: &str = "function else in TRUE FALSE NULL NA NA_integer_ NA_real_ NA_character_ NA_complex_ Inf NaN";

#[derive(Default, Serialize, Deserialize)]
pub struct Sources {
    pub paths: Vec<Vec<u8>>,
    /// Each with its line.
    pub words: Vec<(Word, u32)>,
    /// By their sums.
    pub pieces: Vec<Piece>,
}

/// A function, a block in braces or an expression at the top level.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Piece {
    pub sum: u64,
    pub path: u32,
    pub first_word: u32,
    /// None if the file has the same piece twice, so that no line can be told.
    pub length: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Word(u32);

impl Word {
    /// Only the plain start counts, which needs no rule on escapes. An operator has none.
    pub fn of_text(text: impl IntoIterator<Item = u8>) -> Option<Self> {
        const MAX_LENGTH: usize = 64;
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._ ".contains(byte);
        let (mut plain, mut length) = ([0; MAX_LENGTH], 0);
        for byte in text.into_iter().take_while(is_plain).take(MAX_LENGTH) {
            (plain[length], length) = (byte, length + 1);
        }
        let plain = &plain[..length];
        let is_word = length > 0 && !NO_WORDS.split(' ').any(|keyword| keyword.as_bytes() == plain);
        is_word.then(|| {
            Self(plain.iter().fold(0, |hash, &byte| (scramble(u64::from(hash) << 8 | u64::from(byte)) >> 32) as u32))
        })
    }

    /// R's parser may round the last digits otherwise.
    pub fn of_number(number: f64) -> Option<Self> {
        number.is_finite().then(|| Self((number as f32).to_bits()))
    }

    pub fn add_to(self, sum: u64) -> u64 {
        sum.wrapping_add(scramble(self.0.into()))
    }
}

/// Sums of these must differ, so it can't be linear.
fn scramble(number: u64) -> u64 {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let product = (number + 1).wrapping_mul(ODD);
    (product ^ product >> 29).wrapping_mul(ODD)
}
