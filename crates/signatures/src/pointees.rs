//! Compares what a pointer points to.

use seamsan_wire::foreign::{Access, Argument, Items, Order, Record, Sign, Signature, Type};

use crate::layout::{self, Class, Flaw};
use crate::{Difference, Weight};

/// How a function learns which version of a record it is given, or how long that is.
const SIZE_WORDS: [&str; 3] = ["size", "len", "version"];

/// `function` is the definition that takes or returns the pointer.
pub fn compare(
    declared: &Type,
    defined: &Type,
    argument: &Argument,
    function: &Signature,
) -> Option<(Difference, Weight)> {
    let (Type::Pointer(ours, _), Type::Pointer(theirs, access)) = (declared, defined) else { return None };
    let (our_item, their_item) = (item_of(ours), item_of(theirs));
    let found = match (our_item, their_item) {
        _ if is_raw(our_item) || is_raw(their_item) => None,
        (Type::Record(_), Type::Record(record)) => in_record(our_item, their_item, record, argument, function),
        (_, Type::Record(_)) => numbers_for_record(our_item, their_item),
        (Type::Record(_), _) => {
            let first = layout::leaves(our_item).into_iter().next().filter(|leaf| leaf.class == Class::Float)?;
            scalars(first.kind, their_item, argument.items, *access)
        }
        _ => scalars(our_item, their_item, argument.items, *access),
    };
    found.or_else(|| order(argument.items, theirs, function).map(|order| (Difference::Order(order), Weight::Suspect)))
}

fn item_of(kind: &Type) -> &Type {
    if let Type::Array(item, _) = kind { item_of(item) } else { kind }
}

/// Whether it stands for any memory.
fn is_raw(kind: &Type) -> bool {
    match kind {
        Type::Integer(size, sign) => *size == 1 && *sign != Sign::Boolean,
        Type::Record(record) => record.fields.is_empty(),
        Type::Float(_) | Type::Pointer(..) => false,
        Type::Void | Type::Unknown | Type::Function(_) | Type::Array(..) => true,
    }
}

fn scalars(declared: &Type, defined: &Type, items: Items, access: Access) -> Option<(Difference, Weight)> {
    let is_float = |kind: &Type| matches!(kind, Type::Float(_));
    if declared.size() == defined.size() && is_float(declared) == is_float(defined) {
        return None;
    }
    // A small number reads the same in the first bytes of one wider integer.
    let may_be_one = items == Items::One || items == Items::Unknown && access == Access::Writable;
    let is_roomy = declared.size() > defined.size() && !is_float(declared) && !is_float(defined);
    let weight = if may_be_one && is_roomy { Weight::Suspect } else { Weight::Proven };
    Some((Difference::Pointee { declared: declared.clone(), defined: defined.clone() }, weight))
}

/// Integers may be storage for any record. Floats stand for a record of floats, such as a point.
fn numbers_for_record(declared: &Type, defined: &Type) -> Option<(Difference, Weight)> {
    let leaves = layout::leaves(defined);
    let first = leaves.first()?;
    let is_uniform = leaves.iter().all(|leaf| leaf.class == Class::Float && leaf.size == first.size);
    let differs = is_uniform && matches!(declared, Type::Float(_)) && declared != first.kind;
    differs.then(|| (Difference::Pointee { declared: declared.clone(), defined: first.kind.clone() }, Weight::Proven))
}

fn in_record(
    declared: &Type,
    defined: &Type,
    record: &Record,
    argument: &Argument,
    function: &Signature,
) -> Option<(Difference, Weight)> {
    let size = declared.size()?;
    let is_array = matches!(argument.items, Items::Many | Items::Array(_));
    let names = record.fields.iter().take(2).map(|it| &it.name).chain(function.parameters.iter().map(|it| &it.name));
    let is_told_size = names.map(|name| layout::plain(name)).any(|it| SIZE_WORDS.iter().any(|word| it.contains(word)));
    let short = argument.room.and_then(|room| {
        let flaw = Flaw::Short { room, field: layout::field_beyond(record, room)?.into() };
        Some((flaw, if is_told_size { Weight::Suspect } else { Weight::Proven }))
    });
    // An array of pairs may stand for one of quadruples, which is no flaw if the fields agree.
    let is_tiled = size > 0 && (record.size.is_multiple_of(size) && !shares_names(declared, record));
    let stride = (is_array && size != record.size && !is_tiled).then_some((Flaw::Stride(size), Weight::Proven));
    let flaws = [layout::compare(declared, defined), short, stride];
    let (flaw, weight) = flaws.into_iter().flatten().min_by_key(|&(_, weight)| weight)?;
    Some((in_layout(declared, record, flaw), weight))
}

fn shares_names(declared: &Type, defined: &Record) -> bool {
    let Type::Record(declared) = declared else { return false };
    let first = |record: &Record| record.fields.first().map(|field| layout::plain(&field.name));
    first(declared) == first(defined)
}

pub fn in_layout(declared: &Type, defined: &Record, flaw: Flaw) -> Difference {
    let declared = if let Type::Record(record) = declared { record.name.clone() } else { String::new() };
    Difference::Layout { declared, defined: Box::new(defined.clone()), flaw }
}

/// An array's order that the function is not likely to know of. It may be told by a second integer, beside a length.
fn order(items: Items, defined: &Type, function: &Signature) -> Option<Order> {
    let integers = function.parameters.iter().filter(|it| matches!(it.kind, Type::Integer(..))).count();
    match items {
        Items::Array(Order::Strided) if integers < 2 => Some(Order::Strided),
        Items::Array(Order::Columns) if matches!(defined, Type::Array(..)) => Some(Order::Columns),
        _ => None,
    }
}
