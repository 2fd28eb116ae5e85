//! Compares two definitions of one name, to tell whether code that was built for the one can use the other.

use seamsan_wire::foreign::{Field, Record, Sign, Signature, Type, Value};

/// The first parameter, or else the result, that the two functions take for different things.
pub fn disagreement<'a>(expected: &'a Signature, bound: &'a Signature) -> Option<(&'a Value, &'a Value)> {
    let parameters = expected.parameters.iter().zip(&bound.parameters);
    parameters.chain([(&expected.result, &bound.result)]).find(|(one, other)| conflict(&one.kind, &other.kind))
}

/// Whether the bound function reads a parameter that it is not passed. To ignore one is harmless.
pub fn lacks_arguments(expected: &Signature, bound: &Signature) -> bool {
    !expected.is_variadic && bound.parameters.len() > expected.parameters.len()
}

/// Whether the same bytes certainly mean different things. Names, signs and what is unknown don't count.
pub fn conflict(one: &Type, other: &Type) -> bool {
    match (one, other) {
        (Type::Void | Type::Unknown, _) | (_, Type::Void | Type::Unknown) => false,
        (Type::Pointer(one, _), Type::Pointer(other, _)) => pointees_conflict(one, other),
        (Type::Record(one), Type::Record(other)) => records_conflict(one, other),
        (Type::Array(item, length), Type::Array(other, other_length)) => {
            length != other_length || conflict(item, other)
        }
        (Type::Function(one), Type::Function(other)) => disagreement(one, other).is_some(),
        (Type::Float(_), Type::Integer(..) | Type::Pointer(..))
        | (Type::Integer(..) | Type::Pointer(..), Type::Float(_)) => true,
        _ => one.size().zip(other.size()).is_some_and(|(one, other)| one != other),
    }
}

/// Any memory can be given as bytes, but not as text.
fn pointees_conflict(one: &Type, other: &Type) -> bool {
    let is_bytes = |kind: &Type| matches!(kind, Type::Integer(1, Sign::Unsigned));
    !is_bytes(one) && !is_bytes(other) && conflict(one, other)
}

fn records_conflict(one: &Record, other: &Record) -> bool {
    let has_changed = |field: &Field| {
        let twin = other.fields.iter().find(|twin| !field.name.is_empty() && twin.name == field.name);
        twin.is_some_and(|twin| twin.offset != field.offset || conflict(&field.kind, &twin.kind))
    };
    one.size != other.size || one.fields.iter().any(has_changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT: Type = Type::Integer(4, Sign::Signed);

    fn record(names: &[&str]) -> Type {
        let field = |(index, name): (usize, &&str)| Field {
            name: (*name).into(),
            offset: index as u64 * 4,
            kind: INT,
            bits: None,
        };
        Type::record("date".into(), names.len() as u64 * 4, names.iter().enumerate().map(field).collect())
    }

    #[test]
    fn a_field_that_was_added_or_moved_conflicts_and_one_that_was_renamed_does_not() {
        let old = Type::pointer_to(record(&["year", "month"]));
        assert!(conflict(&old, &Type::pointer_to(record(&["era", "year", "month"]))));
        assert!(conflict(&old, &Type::pointer_to(record(&["month", "year"]))));
        assert!(!conflict(&old, &Type::pointer_to(record(&["year", "moon"]))));
    }

    #[test]
    fn signs_and_untyped_pointers_do_not_conflict() {
        let typed = Type::pointer_to(record(&["year"]));
        assert!(!conflict(&INT, &Type::Integer(4, Sign::Unsigned)));
        assert!(!conflict(&typed, &Type::pointer_to(Type::Void)));
        assert!(!conflict(&typed, &Type::pointer_to(Type::Integer(1, Sign::Unsigned))));
        assert!(conflict(&typed, &Type::pointer_to(Type::Integer(1, Sign::Character))));
        assert!(conflict(&INT, &Type::Float(4)));
    }

    #[test]
    fn a_stand_in_may_ignore_parameters_and_the_result() {
        let (long, short) = (Signature::new([INT, INT], INT), Signature::new([INT], Type::Void));
        assert!(disagreement(&long, &short).is_none() && !lacks_arguments(&long, &short));
        assert!(lacks_arguments(&short, &long));
    }
}
