//! The sentence of a finding about a declaration.

use seamsan_report::{counted, grouped};
use seamsan_signatures::{Difference, Flaw, Subject};
use seamsan_wire::foreign::{Items, Order, Sign, Test, Type, Value, extend};

use super::Case;
use crate::dialects;

pub fn sentence(case: &Case) -> String {
    let (name, caller) = (&case.function.name, dialects::of(case.declaration.interface).caller);
    let (is_result, value) = (case.problem.subject == Subject::Result, defined_value(case));
    let defined = match (case.problem.subject, value) {
        (Subject::Result, Some(value)) => format!("{name}() returns `{}`", value.spelling),
        (Subject::Result, None) => format!("{name}() returns a pointer"),
        (Subject::Parameter(index), Some(value)) => format!("{name}() takes {}", parameter(value, index)),
        (Subject::Parameter(index), None) => format!("{name}() takes a pointer as argument {}", index + 1),
    };
    let (deed, bits) = (if is_result { "reads" } else { "passes" }, |kind: &Type| kind.size().unwrap_or(0) * 8);
    match &case.problem.difference {
        Difference::Cut(kind) if is_result => {
            format!("{name}() returns a pointer, and {caller} cut it to {} bits", bits(kind))
        }
        Difference::Cut(kind) => format!("{defined}, and {caller} cut the address to {} bits", bits(kind)),
        Difference::Missing => format!("{defined}, which {caller} does not pass"),
        Difference::Class(kind) => format!("{defined}, and {caller} {deed} {}", described(kind)),
        Difference::Narrow(Type::Integer(size, sign)) if matches!(case.problem.watch.test, Test::Differs { .. }) => {
            let (meant, arrived) = (number(extend(case.value, *size, *sign)), number(case.value));
            format!(
                "{defined}, and {caller} sets only {} bits of it, so {meant} arrives as {arrived}",
                u32::from(*size) * 8
            )
        }
        Difference::Narrow(kind) => {
            format!("{defined}, and {caller} cut {} to {} bits", number(case.value), bits(kind))
        }
        Difference::Unfilled(kind) => {
            format!("{defined} on the stack, and {caller} sets only {} bits of it", bits(kind))
        }
        Difference::Wide(kind) => {
            let as_seen_by = |kind: Option<&Type>| match kind {
                Some(&Type::Integer(size, sign)) => number(extend(case.value, size, sign)),
                _ => number(case.value),
            };
            let (meant, read) = (as_seen_by(value.map(|it| &it.kind)), as_seen_by(Some(kind)));
            format!("{defined}, and {caller} reads {}, so {meant} comes back as {read}", described(kind))
        }
        Difference::Pointee { declared, .. } => {
            let object = match items(case) {
                Items::Array(_) => "a NumPy array, each of whose items is",
                Items::Many => "an array, each of whose items is",
                Items::One | Items::Unknown => "a pointer to",
            };
            format!("{defined}, and {caller} {deed} {object} {}", described(declared))
        }
        Difference::Layout { declared, defined: record, flaw } => {
            let declared = if declared.is_empty() { "its declaration".into() } else { format!("`{declared}`") };
            format!("{defined}, {}", flaw_clause(flaw, record.size, &declared))
        }
        Difference::Order(Order::Columns) => format!("{defined}, and the NumPy array is stored by columns"),
        Difference::Order(_) => format!("{defined}, and the NumPy array's items do not lie side by side"),
        Difference::Callback { part: Subject::Result, declared, defined } => {
            format!("{name}() reads {} from its callback, which returns {}", described(defined), described(declared))
        }
        Difference::Callback { part: Subject::Parameter(index), declared, defined } => format!(
            "{name}() gives its callback {} as argument {}, and the callback reads {}",
            described(defined),
            index + 1,
            described(declared)
        ),
        Difference::ComesCut | Difference::Unexamined => format!("{defined}, which {caller} passes otherwise"),
    }
}

pub fn defined_value(case: &Case) -> Option<&Value> {
    let signature = case.function.signature.as_ref()?;
    match case.problem.subject {
        Subject::Parameter(index) => signature.parameters.get(index),
        Subject::Result => Some(&signature.result),
    }
}

pub fn items(case: &Case) -> Items {
    let Subject::Parameter(index) = case.problem.subject else { return Items::Unknown };
    case.declaration.arguments.get(index).map_or(Items::Unknown, |argument| argument.items)
}

fn parameter(value: &Value, index: usize) -> String {
    match (value.name.as_str(), value.spelling.ends_with(['*', '&'])) {
        ("", _) => format!("`{}` as argument {}", value.spelling, index + 1),
        (name, true) => format!("`{}{name}`", value.spelling),
        (name, false) => format!("`{} {name}`", value.spelling),
    }
}

fn flaw_clause(flaw: &Flaw, size: u64, declared: &str) -> String {
    let field = |name: &str| if name.is_empty() { "one field".into() } else { format!("the field `{name}`") };
    match flaw {
        Flaw::Moved { field: name, declared: ours, defined } => {
            format!(
                "where {} is at offset {}, and {declared} has it at {}",
                field(name),
                grouped(*defined),
                grouped(*ours)
            )
        }
        Flaw::Retyped { field: name, declared: ours, defined } => {
            format!("where {} is {}, and {declared} has {}", field(name), described(defined), described(ours))
        }
        Flaw::Astride { field: name, offset, other } => {
            format!(
                "and {} of {declared}, at offset {}, lies across the edge of {}",
                field(name),
                grouped(*offset),
                field(other)
            )
        }
        Flaw::Short { room, field: name } => {
            format!(
                "which has {}, and {declared} ends after {}, short of {}",
                counted(size, "byte"),
                grouped(*room),
                field(name)
            )
        }
        Flaw::Stride(ours) => {
            format!(
                "whose items have {}, and those of an array of {declared} have {}",
                counted(size, "byte"),
                grouped(*ours)
            )
        }
    }
}

fn described(kind: &Type) -> String {
    match kind {
        Type::Void => "nothing".into(),
        Type::Integer(_, Sign::Boolean) => "a bool".into(),
        Type::Integer(1, _) => "an 8-bit integer".into(),
        Type::Integer(size, _) => format!("a {}-bit integer", u32::from(*size) * 8),
        Type::Float(4) => "a float".into(),
        Type::Float(8) => "a double".into(),
        Type::Float(_) => "a long double".into(),
        Type::Pointer(..) | Type::Function(_) => "a pointer".into(),
        Type::Record(record) => format!("a structure of {}", counted(record.size, "byte")),
        Type::Array(..) | Type::Unknown => "another type".into(),
    }
}

fn number(value: u64) -> String {
    let value = value as i64;
    format!("{}{}", if value < 0 { "-" } else { "" }, grouped(value.unsigned_abs()))
}
