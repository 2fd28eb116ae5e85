//! Instructions that only compute.

use crate::{A, Address, D, Extension, Index, Instruction, M, N, Operation, Word, set_of};

/// Where it has 64 bits, subtracts, and sets the flags.
const IS_WIDE: u32 = 31;
const SUBTRACTS: u32 = 30;
const SETS_FLAGS: u32 = 29;

pub fn with_immediate(word: Word) -> Instruction {
    let (to, from) = (word.register(D), word.register(N));
    let with = |operation: Option<Operation>, instruction| Instruction {
        operation: operation.unwrap_or_default(),
        ..instruction
    };
    match word.field(23, 3) {
        0 | 1 => {
            let distance = word.signed(5, 19) << 2 | i64::from(word.field(29, 2));
            let operation = to.map(|to| match word.has(31) {
                true => Operation::Page { to, distance: distance << 12 },
                false => Operation::Near { to, distance },
            });
            with(operation, Instruction::computing(to, 0))
        }
        // Additions, and those that also change a pointer's tag.
        group @ (2 | 3) => {
            let (to, base) =
                (if word.has(SETS_FLAGS) { to } else { Some(word.register_or_sp(D)) }, word.register_or_sp(N));
            let amount = i64::from(word.field(10, 12)) << (12 * word.field(22, 1));
            let sum = Address::at(base, if word.has(SUBTRACTS) { -amount } else { amount });
            let operation = to.filter(|_| group == 2 && word.has(IS_WIDE)).map(|to| Operation::Add { to, sum });
            with(operation, Instruction::computing(to, set_of([Some(base)])))
        }
        4 => Instruction::computing(
            if word.field(29, 2) == 3 { to } else { Some(word.register_or_sp(D)) },
            set_of([from]),
        ),
        // `movk` and `bfm` keep some of the result's bits.
        5 => Instruction::computing(to, set_of([to.filter(|_| word.field(29, 2) == 3)])),
        6 => Instruction::computing(to, set_of([from, to.filter(|_| word.field(29, 2) == 1)])),
        _ => Instruction::computing(to, set_of([from, word.register(M)])),
    }
}

pub fn with_registers(word: Word) -> Instruction {
    let (to, first, second) = (word.register(D), word.register(N), word.register(M));
    let plain = Instruction::computing(to, set_of([first, second]));
    let with = |operation: Option<Operation>, instruction| Instruction {
        operation: operation.filter(|_| word.has(IS_WIDE)).unwrap_or_default(),
        ..instruction
    };
    let sum_or_difference = |to, base: Option<_>, index: Option<Index>| match (to, word.has(SUBTRACTS)) {
        (Some(to), false) => Some(Operation::Add { to, sum: Address { index, ..Address::at(base?, 0) } }),
        (Some(to), true) => Some(Operation::Subtract { to, from: base?, other: index?.register }),
        (None, _) => Some(Operation::Compare(base?, index?.register)),
    };
    let index = |register: Option<_>, extension, shift| register.map(|register| Index { register, extension, shift });
    match word.field(24, 5) {
        0b01010 => {
            let is_copy = word.is(0xFFE0_FFE0, 0xAA00_03E0);
            with(
                to.zip(second).filter(|_| is_copy).map(|(to, from)| Operation::Add { to, sum: Address::at(from, 0) }),
                plain,
            )
        }
        0b01011 if word.has(21) => {
            let (to, base) =
                (if word.has(SETS_FLAGS) { to } else { Some(word.register_or_sp(D)) }, Some(word.register_or_sp(N)));
            let index = index(second, Extension(word.field(13, 3) as u8), word.field(10, 3) as u8);
            with(sum_or_difference(to, base, index), Instruction::computing(to, set_of([base, second])))
        }
        0b01011 => {
            let (is_left, amount) = (word.field(22, 2) == 0, word.field(10, 6) as u8);
            let shift = if is_left && amount < 8 { amount } else { 1 };
            with(sum_or_difference(to, first, index(second, Extension::NONE, shift)), plain)
        }
        0b11011 => {
            let is_sum = matches!(word.field(21, 3), 0 | 1 | 5) && !word.has(15);
            let sum = word
                .register(A)
                .map(|base| Address { index: index(first, Extension::NONE, 1), ..Address::at(base, 0) });
            let operation = to.zip(sum).filter(|_| is_sum).map(|(to, sum)| Operation::Add { to, sum });
            with(operation, Instruction::computing(to, plain.reads | set_of([word.register(A)])))
        }
        // A conditional comparison has flags where others have their result.
        _ if word.field(21, 4) == 0b0010 => Instruction::computing(None, plain.reads),
        _ if word.field(21, 4) == 0b0100 => plain,
        // Among the rest are those that sign a register, or only set flags.
        _ => Instruction { reads: plain.reads | plain.changes, overwrites: 0, ..plain },
    }
}

/// Only moves and conversions have a general register.
pub fn with_vectors(word: Word) -> Instruction {
    let is_conversion = word.is(0x5F20_0000, 0x1E00_0000) || word.is(0x5F20_FC00, 0x1E20_0000);
    let is_copy = word.is(0x9FE0_8400, 0x0E00_0400);
    if !is_conversion && !is_copy {
        return Instruction::default();
    }
    let to_general = if is_copy { matches!(word.field(11, 4), 5 | 7) } else { !matches!(word.field(16, 3), 2 | 3 | 7) };
    match to_general {
        true => Instruction { changes: set_of([word.register(D)]), ..Instruction::default() },
        false => Instruction::computing(None, set_of([word.register(N)])),
    }
}
