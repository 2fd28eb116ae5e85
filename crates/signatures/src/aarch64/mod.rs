//! Where the AArch64 convention puts each value.

use seamsan_wire::foreign::{Signature, Type};

use crate::layout::{self, Class};
use crate::places::post_increment;
pub use crate::places::{Bank, Home, Passing};

/// libffi extends a narrow integer on the stack as it does in a register.
pub const LIBFFI_FILLS_STACK_WORDS: bool = true;
/// The caller passes the address of its copy of a large argument.
pub const PASSES_LARGE_BY_ADDRESS: bool = true;

const WORD: u64 = 8;
/// Of each bank.
const REGISTERS: usize = 8;
/// A larger value is passed in memory, unless it has only floats of one kind, and at most so many.
const MAX_IN_REGISTERS: u64 = 16;
const MAX_FLOATS: u64 = 4;
const LARGEST_FLOAT: u64 = 16;

/// None if the type does not tell.
pub fn passing(kind: &Type) -> Option<Passing> {
    if *kind == Type::Void {
        return Some(Passing::Registers(Vec::new()));
    }
    let (size, leaves) = (kind.size()?, layout::leaves(kind));
    if size > MAX_FLOATS * LARGEST_FLOAT {
        return Some(Passing::Memory);
    }
    let first = leaves.first().filter(|_| leaves.iter().all(|leaf| leaf.class != Class::Unknown))?;
    let has_only_floats = leaves.iter().all(|leaf| leaf.class == Class::Float && leaf.size == first.size);
    match size.checked_div(first.size) {
        Some(count @ ..=MAX_FLOATS) if has_only_floats => Some(Passing::Registers(vec![Bank::Vector; count as usize])),
        _ if size > MAX_IN_REGISTERS => Some(Passing::Memory),
        // An integer of 16 bytes starts at an even register.
        _ if first.size > WORD => None,
        _ => Some(Passing::Registers(vec![Bank::Integer; size.div_ceil(WORD) as usize])),
    }
}

/// Those of each parameter, up to the first whose type does not tell. A result's address has a register of its own.
pub fn homes(signature: &Signature) -> Vec<Vec<Home>> {
    let (mut integers, mut vectors, mut stack, mut all) = (0, 0, 0u64, Vec::new());
    for kind in signature.parameters.iter().map(|parameter| &parameter.kind) {
        let (banks, size) = match passing(kind) {
            Some(Passing::Registers(banks)) => (banks, kind.size().unwrap_or(0)),
            Some(_) => (vec![Bank::Integer], WORD),
            None => break,
        };
        let (used, home): (_, fn(usize) -> Home) =
            if banks.contains(&Bank::Vector) { (&mut vectors, Home::Vector) } else { (&mut integers, Home::Integer) };
        if *used + banks.len() <= REGISTERS {
            all.push(banks.iter().map(|_| home(post_increment(used))).collect());
            continue;
        }
        // What does not fit leaves no register of its bank to a later value.
        *used = REGISTERS;
        if size / banks.len() as u64 == LARGEST_FLOAT {
            stack = stack.next_multiple_of(LARGEST_FLOAT);
        }
        all.push((0..size.div_ceil(WORD)).map(|word| Home::Stack(stack + word * WORD)).collect());
        stack += size.next_multiple_of(WORD);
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
    fn only_floats_of_one_kind_go_in_vectors() {
        let doubles = record(24, &[(0, Type::array_of(Type::Float(8), 3))]);
        assert_eq!(passing(&doubles), Some(Passing::Registers(vec![Bank::Vector; 3])));
        let mixed = record(16, &[(0, Type::Float(4)), (8, Type::Float(8))]);
        assert_eq!(passing(&mixed), Some(Passing::Registers(vec![Bank::Integer; 2])));
        assert_eq!(passing(&record(24, &[])), None);
    }

    #[test]
    fn a_record_that_does_not_fit_uses_up_its_bank_and_a_large_result_takes_no_register() {
        let pair = record(16, &[(0, Type::Integer(8, Sign::Signed)), (8, INT)]);
        let homes = homes(&Signature::new([INT; 7].into_iter().chain([pair, INT]), record(80, &[])));
        assert_eq!(homes[6..], [vec![Home::Integer(6)], vec![Home::Stack(0), Home::Stack(8)], vec![Home::Stack(16)]]);
    }
}
