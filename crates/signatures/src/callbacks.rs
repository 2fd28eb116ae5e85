//! Compares a callback with the type through which C calls it. The roles are reversed: C sets the arguments, of which
//! the callback may leave out the last, and reads the result.

use seamsan_wire::foreign::{Signature, Slot, Test, Type};

use crate::arch::{self, Home};
use crate::calls::{by_value, unwrapped};
use crate::{Difference, Problem, Subject, Weight};

/// `subject` and `slot` are the parameter and the argument that hold the callback.
pub fn compare(declared: &Signature, defined: &Signature, subject: Subject, slot: Slot) -> Vec<Problem> {
    let problem = |part, ours: &Type, theirs: &Type, weight| {
        let difference = Difference::Callback { part, declared: ours.clone(), defined: theirs.clone() };
        Problem::fixed(subject, difference, weight).when(slot, Test::Large)
    };
    let (our_homes, their_homes) = (arch::homes(declared), arch::homes(defined));
    let is_all_known = their_homes.len() == defined.parameters.len() && !defined.is_variadic;
    let is_set = |home: &Home| their_homes.iter().any(|homes| homes.contains(home));
    let mut problems = Vec::new();
    for (index, homes) in our_homes.iter().enumerate() {
        let ours = unwrapped(&declared.parameters[index].kind);
        if let Some(place) = their_homes.iter().position(|theirs| theirs == homes) {
            let (part, theirs) = (Subject::Parameter(place), unwrapped(&defined.parameters[place].kind));
            let cut = |kept, weight| {
                problem(part, ours, theirs, weight).when(Slot::CallbackArgument(index), Test::Loses { kept, whole: 8 })
            };
            problems.extend(match (ours, theirs) {
                (&Type::Integer(kept @ 4, _), Type::Integer(8, _)) => Some(cut(kept, Weight::Proven)),
                (&Type::Integer(kept @ 4, _), Type::Pointer(..)) => Some(cut(kept, Weight::IfFollowed)),
                _ => misreading(ours, theirs).map(|weight| problem(part, ours, theirs, weight)),
            });
        } else if is_all_known && !homes.iter().all(is_set) {
            // A parameter beyond C's holds rubbish, which does no harm while it is not used.
            let theirs = defined.parameters.get(index);
            problems.extend(theirs.map(|it| problem(Subject::Parameter(index), ours, &it.kind, Weight::Proven)));
        }
    }
    let (ours, theirs) = (unwrapped(&declared.result.kind), unwrapped(&defined.result.kind));
    let weight = match (ours, theirs, arch::passing(ours).zip(arch::passing(theirs))) {
        (_, Type::Void, _) | (_, _, None) => None,
        (Type::Void, ..) => Some(Weight::Suspect),
        (.., Some((ours, theirs))) if ours != theirs => Some(Weight::Proven),
        _ => misreading(ours, theirs),
    };
    problems.extend(weight.map(|weight| problem(Subject::Result, ours, theirs, weight)));
    problems
}

/// For two values that are in the same place.
fn misreading(declared: &Type, defined: &Type) -> Option<Weight> {
    match (declared, defined) {
        (Type::Record(_), _) | (_, Type::Record(_)) => by_value(declared, defined).map(|(_, weight)| weight),
        (Type::Float(_), _) | (_, Type::Float(_)) => (declared != defined).then_some(Weight::Proven),
        _ => None,
    }
}
