//! Tells two copies of one function from two functions.

use seamsan_a64::{self as a64, Flow, Operation, encode};

/// The number in an addition, or the offset of an access.
const IMMEDIATE: u32 = 0xFFF << 10;

/// Whether they differ in nothing but where their callees and their data lie.
pub fn is_same_code(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && without_addresses(one).eq(without_addresses(other))
}

fn without_addresses(code: &[u8]) -> impl Iterator<Item = u32> {
    // The registers that hold a page, to which the rest of an address is added.
    a64::words(code).scan(0, |pages: &mut a64::Registers, word| {
        let instruction = a64::decode(word);
        let is_rest = instruction.reads & *pages != 0
            && (instruction.access.is_some() || matches!(instruction.operation, Operation::Add { .. }));
        *pages &= !instruction.changes;
        Some(match instruction.flow {
            _ if let Some((register, _)) = instruction.operation.fixed_address(0) => {
                *pages |= 1 << register;
                encode::page(register, 0, 0)
            }
            Flow::Call(_) | Flow::Jump(_) | Flow::Branch(_) => encode::aimed(word, 0),
            _ if is_rest => word & !IMMEDIATE,
            _ => word,
        })
    })
}
