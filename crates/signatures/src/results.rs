//! Compares the result of a call. A program may ignore it, so little here is proven.

use seamsan_wire::foreign::{Argument, Declaration, Interface, Sign, Signature, Slot, Test, Type, View};

use crate::arch::{self, Home, Passing};
use crate::calls::{by_value, unwrapped};
use crate::{Difference, Problem, Subject, Weight, pointees};

/// A result that only one side returns in memory moves all arguments, and is written to a wrong address.
pub fn displacement(declared: &Signature, defined: &Signature) -> Option<Problem> {
    let is_in_memory = |it: &Signature| arch::passing(&it.result.kind).map(|passing| passing == Passing::Memory);
    let (hidden, spelled_out) = match (is_in_memory(declared)?, is_in_memory(defined)?) {
        (true, false) => (declared, defined),
        (false, true) => (defined, declared),
        _ => return None,
    };
    // The address may be written as a first parameter.
    if spelled_out.parameters.len() > hidden.parameters.len() {
        return None;
    }
    let (ours, theirs) = (&declared.result.kind, &defined.result.kind);
    let difference =
        by_value(ours, theirs).map_or_else(|| Difference::Class(ours.clone()), |(difference, _)| difference);
    Some(Problem::fixed(Subject::Result, difference, Weight::Proven))
}

/// A hook around a call can't pass on arguments that are on the stack.
pub fn can_be_watched(declaration: &Declaration) -> bool {
    let (signature, homes) = (&declaration.signature, arch::homes(&declaration.signature));
    declaration.view != View::Objects
        && homes.len() == signature.parameters.len()
        && !homes.iter().flatten().any(|home| matches!(home, Home::Stack(_)))
}

pub fn compare(declaration: &Declaration, defined: &Signature) -> Option<Problem> {
    let declared = &declaration.signature.result.kind;
    let (ours, theirs) = (unwrapped(declared), unwrapped(&defined.result.kind));
    let fixed = |difference, weight| Problem::fixed(Subject::Result, difference, weight);
    let if_read = |(difference, weight): (_, Weight)| fixed(difference, weight.max(Weight::IfRead));
    let class = || fixed(Difference::Class(declared.clone()), Weight::IfRead);
    let watched = |difference, weight, test| {
        can_be_watched(declaration).then(|| fixed(difference, weight).when(Slot::Result, test))
    };
    let passings = (arch::passing(ours)?, arch::passing(theirs)?);
    match (ours, theirs) {
        (Type::Void, _) | (_, Type::Void) => None,
        (Type::Pointer(..), Type::Pointer(..)) => {
            let (difference, weight) = pointees::compare(ours, theirs, &Argument::default(), defined)?;
            Some(fixed(difference, weight.max(Weight::IfUsed)))
        }
        (Type::Record(ours_record), Type::Record(theirs_record)) => {
            let found = by_value(ours, theirs);
            // The function fills in as much as it has defined.
            let overflows = passings == (Passing::Memory, Passing::Memory) && ours_record.size < theirs_record.size;
            match found {
                Some((difference, _)) if overflows => Some(fixed(difference, Weight::Proven)),
                Some(found) => Some(if_read(found)),
                None => is_elsewhere(&passings).then(class),
            }
        }
        _ if declaration.view == View::Objects => None,
        _ if is_elsewhere(&passings) => Some(class()),
        (&Type::Integer(kept @ ..8, _), Type::Pointer(..)) => {
            watched(Difference::Cut(ours.clone()), Weight::IfFollowed, Test::Loses { kept, whole: 8 })
        }
        // Any value but zero is true, and libffi's view does not tell a declared `bool` from a byte.
        (&Type::Integer(kept @ 2.., _), &Type::Integer(whole, _)) if kept < whole => {
            watched(Difference::Narrow(ours.clone()), Weight::IfUsed, Test::Loses { kept, whole })
        }
        // JNA takes every narrower integer as an `int`, and then cuts it.
        (Type::Integer(4, _), Type::Integer(..4, _)) if declaration.interface == Interface::Jna => None,
        (Type::Integer(..) | Type::Pointer(..), &Type::Integer(set, sign)) if ours.size() > theirs.size() => {
            let sign = if set == 1 { Sign::Unsigned } else { sign };
            let test = Test::Differs { set, read: ours.size()? as u8, sign };
            watched(Difference::Wide(ours.clone()), Weight::IfRead, test)
        }
        (Type::Float(_), Type::Float(_)) => (ours != theirs).then(class),
        _ => None,
    }
}

/// Whether the declared result is taken from a register that the function does not set.
fn is_elsewhere(passings: &(Passing, Passing)) -> bool {
    match passings {
        (Passing::Registers(ours), Passing::Registers(theirs)) => ours.iter().zip(theirs).any(|(a, b)| a != b),
        // That is a displacement, or the address is a parameter.
        (Passing::Memory, _) | (_, Passing::Memory) => false,
        (ours, theirs) => ours != theirs,
    }
}
