//! Where the System V convention puts each value.

use seamsan_wire::foreign::{Signature, Type};

use crate::layout::{self, Class};
use crate::places::post_increment;
pub use crate::places::{Bank, Home, Passing};

/// libffi leaves the rest of a narrow integer's place on the stack as it was.
pub const LIBFFI_FILLS_STACK_WORDS: bool = false;
/// A large argument is copied to the stack.
pub const PASSES_LARGE_BY_ADDRESS: bool = false;

const WORD: u64 = 8;
const INTEGER_REGISTERS: usize = 6;
const VECTOR_REGISTERS: usize = 8;
/// A larger value is passed in memory.
const MAX_IN_REGISTERS: u64 = 16;
/// Two large values that start at the same place are compared by their fields, not word by word.
const MAX_HOMES: u64 = 64;

/// None if the type does not tell.
pub fn passing(kind: &Type) -> Option<Passing> {
    if *kind == Type::Void {
        return Some(Passing::Registers(Vec::new()));
    }
    let (size, leaves) = (kind.size()?, layout::leaves(kind));
    if leaves.iter().any(|leaf| leaf.class == Class::Float && leaf.size > WORD) {
        return (leaves.len() == 1).then_some(Passing::LongDouble);
    }
    if size > MAX_IN_REGISTERS {
        return Some(Passing::Memory);
    }
    if leaves.iter().any(|leaf| leaf.class == Class::Unknown || leaf.size > WORD) {
        return None;
    }
    if leaves.iter().any(|leaf| leaf.class != Class::Bits && !leaf.offset.is_multiple_of(leaf.size.max(1))) {
        return Some(Passing::Memory);
    }
    let bank = |word: u64| {
        let inside = leaves.iter().filter(|leaf| leaf.offset < (word + 1) * WORD && leaf.end() > word * WORD);
        let is_vector = inside.map(|leaf| leaf.class == Class::Float).reduce(|all, this| all && this)?;
        Some(if is_vector { Bank::Vector } else { Bank::Integer })
    };
    (0..size.div_ceil(WORD)).map(bank).collect::<Option<_>>().map(Passing::Registers)
}

/// Those of each parameter, up to the first whose type does not tell.
pub fn homes(signature: &Signature) -> Vec<Vec<Home>> {
    let Some(result) = passing(&signature.result.kind) else { return Vec::new() };
    let (mut integers, mut vectors, mut stack) = (usize::from(result == Passing::Memory), 0, 0u64);
    let mut all = Vec::new();
    for parameter in &signature.parameters {
        let Some(passing) = passing(&parameter.kind) else { break };
        if let Passing::Registers(banks) = &passing {
            let needed = |wanted| banks.iter().filter(|&&bank| bank == wanted).count();
            if integers + needed(Bank::Integer) <= INTEGER_REGISTERS
                && vectors + needed(Bank::Vector) <= VECTOR_REGISTERS
            {
                let take = |bank: &Bank| match bank {
                    Bank::Integer => Home::Integer(post_increment(&mut integers)),
                    Bank::Vector => Home::Vector(post_increment(&mut vectors)),
                };
                all.push(banks.iter().map(take).collect());
                continue;
            }
        }
        if passing == Passing::LongDouble {
            stack = stack.saturating_add(stack % (2 * WORD));
        }
        let words = parameter.kind.size().unwrap_or(0).div_ceil(WORD);
        all.push((0..words.min(MAX_HOMES)).map(|word| Home::Stack(stack.saturating_add(word * WORD))).collect());
        stack = stack.saturating_add(words.saturating_mul(WORD));
    }
    all
}

#[cfg(test)]
mod tests {
    use seamsan_wire::foreign::{Field, Sign};

    use super::*;

    const INT: Type = Type::Integer(4, Sign::Signed);

    fn record(size: u64, fields: &[(u64, Type)]) -> Type {
        let field = |(offset, kind): &(u64, Type)| Field { offset: *offset, kind: kind.clone(), ..Field::default() };
        Type::record(String::new(), size, fields.iter().map(field).collect())
    }

    #[test]
    fn each_word_of_a_small_record_has_its_own_bank() {
        let mixed = record(16, &[(0, Type::Float(4)), (4, INT), (8, Type::Float(8))]);
        assert_eq!(passing(&mixed), Some(Passing::Registers(vec![Bank::Integer, Bank::Vector])));
        assert_eq!(passing(&record(5, &[(0, Type::Integer(1, Sign::Signed)), (1, INT)])), Some(Passing::Memory));
        assert_eq!(passing(&record(8, &[])), None);
    }

    #[test]
    fn a_record_that_does_not_fit_leaves_the_last_register_to_the_next_value() {
        let pair = record(16, &[(0, Type::Integer(8, Sign::Signed)), (8, INT)]);
        let homes = homes(&Signature::new([INT, INT, INT, INT, INT, pair, INT, INT], Type::Void));
        assert_eq!(homes[5..], [vec![Home::Stack(0), Home::Stack(8)], vec![Home::Integer(5)], vec![Home::Stack(16)]]);
    }

    #[test]
    fn a_large_result_takes_the_first_register() {
        let signature = Signature::new([INT, Type::Unknown, INT], record(24, &[]));
        assert_eq!(homes(&signature), [vec![Home::Integer(1)]]);
    }
}
