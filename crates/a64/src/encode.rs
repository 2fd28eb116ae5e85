//! The instructions that probes and stubs are made of. All work on whole registers, and none changes the flags.

use crate::{Index, Register, Word};

pub const NOP: u32 = 0xD503_201F;
pub const JUMP: u32 = 0x1400_0000;
pub const CALL: u32 = 0x9400_0000;
/// How far those two reach, and a conditional branch.
pub const JUMP_REACH: i64 = 128 << 20;
pub const BRANCH_REACH: i64 = 1 << 20;
/// The largest number in an addition. It may be shifted by 12 bits.
pub const MAX_IMMEDIATE: i64 = 0xFFF;

pub fn page_of(address: u64) -> u64 {
    address & !(MAX_IMMEDIATE as u64)
}

fn two(opcode: u32, to: Register, from: Register) -> u32 {
    opcode | u32::from(from) << 5 | u32::from(to)
}

fn three(opcode: u32, to: Register, from: Register, other: Register) -> u32 {
    two(opcode, to, from) | u32::from(other) << 16
}

/// The additions that come to an amount: at least one. Either register may be the stack pointer.
pub fn add(to: Register, mut from: Register, amount: i64) -> Vec<u32> {
    let (opcode, mut rest, mut words) = (if amount < 0 { 0xD100_0000 } else { 0x9100_0000 }, amount.abs(), Vec::new());
    while rest > 0 || words.is_empty() {
        let shift = if rest > MAX_IMMEDIATE { 12 } else { 0 };
        let part = (rest >> shift).min(MAX_IMMEDIATE);
        words.push(two(opcode | u32::from(shift != 0) << 22 | (part as u32) << 10, to, from));
        (rest, from) = (rest - (part << shift), to);
    }
    words
}

/// The base may be the stack pointer, and the shift must be at most four.
pub fn add_index(to: Register, base: Register, Index { register, extension, shift }: Index) -> u32 {
    three(0x8B20_0000 | u32::from(extension.0) << 13 | u32::from(shift) << 10, to, base, register)
}

/// Adds a register that is shifted to the right.
pub fn add_fraction(to: Register, base: Register, other: Register, shift: u32) -> u32 {
    three(0x8B40_0000 | shift << 10, to, base, other)
}

pub fn subtract(to: Register, from: Register, other: Register) -> u32 {
    three(0xCB00_0000, to, from, other)
}

pub fn and(to: Register, one: Register, other: Register) -> u32 {
    three(0x8A00_0000, to, one, other)
}

pub fn and_not(to: Register, one: Register, other: Register) -> u32 {
    three(0x8A20_0000, to, one, other)
}

pub fn or(to: Register, one: Register, other: Register) -> u32 {
    three(0xAA00_0000, to, one, other)
}

pub fn xor(to: Register, one: Register, other: Register) -> u32 {
    three(0xCA00_0000, to, one, other)
}

pub fn shift_right(to: Register, from: Register, bits: u32) -> u32 {
    two(0xD340_FC00 | bits << 16, to, from)
}

pub fn thread_pointer(to: Register) -> u32 {
    0xD53B_D040 | u32::from(to)
}

/// Of 1, 2, 4 or 8 bytes, at an offset that is a multiple of that or less than 256.
pub fn load(to: Register, base: Register, offset: i64, size: u32) -> u32 {
    store(to, base, offset, size) | 1 << 22
}

pub fn store(from: Register, base: Register, offset: i64, size: u32) -> u32 {
    let place = match u32::try_from(offset) {
        Ok(offset) if offset.is_multiple_of(size) => 1 << 24 | (offset / size) << 10,
        _ => (offset as u32 & 0x1FF) << 12,
    };
    two(0x3800_0000 | size.ilog2() << 30 | place, from, base)
}

/// Lowers the stack pointer by at most 512 bytes, and stores two registers there.
pub fn push(first: Register, second: Register, bytes: u16) -> u32 {
    two(0xA980_0000 | (u32::from(bytes / 8).wrapping_neg() & 0x7F) << 15 | u32::from(second) << 10, first, crate::SP)
}

pub fn pop(first: Register, second: Register, bytes: u16) -> u32 {
    two(0xA8C0_0000 | u32::from(bytes / 8) << 15 | u32::from(second) << 10, first, crate::SP)
}

/// An `adrp` at `own` for the page of `target`. A distance that is too far wraps around.
pub fn page(to: Register, own: u64, target: u64) -> u32 {
    let pages = (page_of(target).wrapping_sub(page_of(own)) >> 12) as u32;
    0x9000_0000 | (pages & 3) << 29 | (pages & 0x1F_FFFC) << 3 | u32::from(to)
}

pub fn jump_to(register: Register) -> u32 {
    two(0xD61F_0000, 0, register)
}

/// Unlike a jump, it needs no landing mark in protected code.
pub fn return_to(register: Register) -> u32 {
    two(0xD65F_0000, 0, register)
}

pub fn call_of(register: Register) -> u32 {
    two(0xD63F_0000, 0, register)
}

// Each of these has no target until it is aimed.

pub fn if_zero(register: Register) -> u32 {
    0xB400_0000 | u32::from(register)
}

pub fn if_negative(register: Register) -> u32 {
    0xB7F8_0000 | u32::from(register)
}

/// The branch that is taken when this one is not. One that is always taken has none.
pub fn inverted(branch: u32) -> Option<u32> {
    match Word(branch) {
        word if word.is(0xFF00_0000, 0x5400_0000) => (word.field(1, 3) != 7).then_some(branch ^ 1),
        word => word.is(0x7C00_0000, 0x3400_0000).then_some(branch ^ 1 << 24),
    }
}

/// The lowest bit and the width of the distance in a branch, a jump or a call.
fn distance_field(branch: u32) -> (u32, u32) {
    match Word(branch) {
        word if word.is(0x7C00_0000, JUMP) => (0, 26),
        word if word.is(0x7E00_0000, 0x3600_0000) => (5, 14),
        _ => (5, 19),
    }
}

pub fn reaches(branch: u32, distance: i64) -> bool {
    let reach = 2 << distance_field(branch).1;
    (-reach..reach).contains(&distance)
}

/// A distance that it does not reach wraps around.
pub fn aimed(branch: u32, distance: i64) -> u32 {
    let (lowest, width) = distance_field(branch);
    let mask = ((1 << width) - 1) << lowest;
    branch & !mask | ((distance >> 2) as u32) << lowest & mask
}
