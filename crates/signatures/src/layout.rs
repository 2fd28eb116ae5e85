//! Compares two records by what lies at each offset.
//!
//! Bindings rename fields, cover those that they don't need with filler, and split or join integers. So a difference
//! counts only where the names show that the same field is meant, or where no value could be right.

use std::collections::HashMap;

use seamsan_wire::foreign::{Record, Type};

use crate::Weight;

/// These bound the work. An array's first items show all that its others would.
const MAX_LEAVES: usize = 2048;
const MAX_ITEMS: u64 = 16;
/// What fields that nobody uses are called.
const FILLERS: [&str; 8] = ["pad", "reserved", "unused", "private", "opaque", "spare", "dummy", "internal"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    Moved {
        field: String,
        declared: u64,
        defined: u64,
    },
    Retyped {
        field: String,
        declared: Type,
        defined: Type,
    },
    /// A declared field lies across the edge of a defined one.
    Astride {
        field: String,
        offset: u64,
        other: String,
    },
    /// The program's object ends before this field does.
    Short {
        room: u64,
        field: String,
    },
    /// The size of a declared array's items.
    Stride(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Integer,
    Pointer,
    Float,
    /// A part of a bit field's storage.
    Bits,
    Unknown,
}

/// A value that has no parts.
#[derive(Clone, Debug)]
pub struct Leaf<'a> {
    pub offset: u64,
    pub size: u64,
    pub class: Class,
    pub kind: &'a Type,
    path: String,
    /// It may hold anything: it is filler, in a union, or one of an array of bytes.
    is_loose: bool,
    is_in_array: bool,
}

impl Leaf<'_> {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    fn overlaps(&self, other: &Leaf) -> bool {
        self.offset < other.end() && other.offset < self.end()
    }

    fn contains(&self, other: &Leaf) -> bool {
        self.offset <= other.offset && other.end() <= self.end()
    }

    fn has_name_of(&self, other: &Leaf) -> bool {
        !self.path.is_empty() && plain(&self.path) == plain(&other.path)
    }
}

pub fn leaves(kind: &Type) -> Vec<Leaf<'_>> {
    let mut all = Vec::new();
    let (path, class) = (String::new(), Class::Unknown);
    add_leaves(Leaf { offset: 0, size: 0, class, kind, path, is_loose: false, is_in_array: false }, &mut all);
    all
}

/// `place` is a value that may have parts.
fn add_leaves<'a>(place: Leaf<'a>, all: &mut Vec<Leaf<'a>>) {
    let size = place.kind.size().unwrap_or(1);
    match place.kind {
        _ if all.len() >= MAX_LEAVES || size == 0 => {}
        Type::Integer(..) => all.push(Leaf { size, class: Class::Integer, ..place }),
        Type::Pointer(..) => all.push(Leaf { size, class: Class::Pointer, ..place }),
        Type::Float(_) => all.push(Leaf { size, class: Class::Float, ..place }),
        Type::Array(item, length) if item.size().is_some() => {
            let is_loose = place.is_loose || matches!(**item, Type::Integer(1, _));
            for index in 0..MAX_ITEMS.min(*length) {
                let offset = place.offset.saturating_add(index * (size / length));
                let path = if place.path.is_empty() { String::new() } else { format!("{}[{index}]", place.path) };
                add_leaves(Leaf { offset, kind: item, path, is_loose, is_in_array: true, ..place }, all);
            }
        }
        Type::Record(record) if !record.fields.is_empty() => {
            let is_union = is_union(record);
            for field in &record.fields {
                let (offset, path) = (place.offset.saturating_add(field.offset), joined(&place.path, &field.name));
                let is_loose = place.is_loose || is_union || is_filler(&field.name);
                let part = Leaf { offset, kind: &field.kind, path, is_loose, ..place };
                match field.bits {
                    Some(bits) => {
                        all.push(Leaf { size: bits.div_ceil(8).into(), class: Class::Bits, is_loose: true, ..part })
                    }
                    None => add_leaves(part, all),
                }
            }
        }
        _ => all.push(Leaf { size, class: Class::Unknown, is_loose: true, ..place }),
    }
}

pub fn is_union(record: &Record) -> bool {
    let whole = record.fields.iter().filter(|field| field.bits.is_none() && field.kind.size() != Some(0));
    whole.filter(|field| field.offset == 0).count() > 1
}

fn joined(path: &str, name: &str) -> String {
    if path.is_empty() || name.is_empty() { [path, name].concat() } else { format!("{path}.{name}") }
}

fn is_filler(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with('_') || FILLERS.iter().any(|filler| name.contains(filler))
}

/// `maxSize` and `max_size` are one name.
pub(crate) fn plain(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}

/// The gravest flaw in the part that both describe.
pub fn compare(declared: &Type, defined: &Type) -> Option<(Flaw, Weight)> {
    let (ours, theirs) = (leaves(declared), leaves(defined));
    let mut flaws = Vec::new();
    for leaf in ours.iter().filter(|leaf| !leaf.is_loose) {
        let others = theirs.iter().filter(|other| !other.is_loose && other.overlaps(leaf));
        flaws.extend(others.filter_map(|other| clash(leaf, other, &ours, &theirs)));
    }
    // A field with the wrong type is the cause, and those that it moves are the effect.
    let is_cause = |(flaw, weight): &&(Flaw, Weight)| {
        let Flaw::Retyped { field, .. } = flaw else { return false };
        let is_named_in =
            |leaves: &[Leaf]| leaves.iter().find(|it| plain(&it.path) == plain(field)).map(|it| it.offset);
        *weight == Weight::Proven && is_named_in(&ours) == is_named_in(&theirs)
    };
    let cause = flaws.iter().find(is_cause).cloned();
    let moved = || moved_field(declared, defined, "", (0, 0)).map(|flaw| (flaw, Weight::Proven));
    cause.or_else(moved).or_else(|| flaws.into_iter().min_by_key(|&(_, weight)| weight))
}

/// A field that both have under one name, at different offsets.
fn moved_field(declared: &Type, defined: &Type, path: &str, starts: (u64, u64)) -> Option<Flaw> {
    let (Type::Record(declared), Type::Record(defined)) = (declared, defined) else { return None };
    let named = defined.fields.iter().filter(|field| !field.name.is_empty() && !is_filler(&field.name));
    let mut by_name = HashMap::<_, Vec<_>>::new();
    named.for_each(|field| by_name.entry(plain(&field.name)).or_default().push(field));
    declared.fields.iter().filter(|field| field.bits.is_none() && !is_filler(&field.name)).find_map(|field| {
        let &[other] = by_name.get(&plain(&field.name))?.as_slice() else { return None };
        let offsets = (starts.0.saturating_add(field.offset), starts.1.saturating_add(other.offset));
        let name = joined(path, &other.name);
        if other.bits.is_some() {
            None
        } else if offsets.0 == offsets.1 {
            moved_field(&field.kind, &other.kind, &name, offsets)
        } else {
            Some(Flaw::Moved { field: name, declared: offsets.0, defined: offsets.1 })
        }
    })
}

/// Two leaves that overlap.
fn clash(leaf: &Leaf, other: &Leaf, ours: &[Leaf], theirs: &[Leaf]) -> Option<(Flaw, Weight)> {
    let has_float = leaf.class == Class::Float || other.class == Class::Float;
    let is_alike = leaf.size == other.size && (leaf.class == other.class || !has_float);
    let is_same_field = leaf.has_name_of(other);
    let is_storage = |it: &Leaf| it.is_in_array && it.class != Class::Float && !is_same_field;
    if is_alike && leaf.offset == other.offset || is_storage(leaf) || is_storage(other) {
        return None;
    }
    if !leaf.contains(other) && !other.contains(leaf) {
        let flaw = Flaw::Astride { field: leaf.path.clone(), offset: leaf.offset, other: other.path.clone() };
        return Some((flaw, Weight::Proven));
    }
    let is_shared = |one: &Leaf, side: &[Leaf]| side.iter().filter(|it| !it.is_loose && it.overlaps(one)).count() > 1;
    let weight = match (is_same_field, has_float) {
        _ if leaf.offset != other.offset => return None,
        (true, true) => Weight::Proven,
        (false, true) if leaf.class == Class::Float || other.class == Class::Float && leaf.size <= other.size => {
            Weight::Proven
        }
        (true, false) if is_shared(leaf, theirs) || is_shared(other, ours) || other.class == Class::Pointer => {
            Weight::Proven
        }
        // The difference lies in padding, so small values survive.
        (true, false) => Weight::Suspect,
        (false, _) => return None,
    };
    let field = if other.path.is_empty() { &leaf.path } else { &other.path }.clone();
    Some((Flaw::Retyped { field, declared: leaf.kind.clone(), defined: other.kind.clone() }, weight))
}

/// The first field that does not fit into so many bytes.
pub fn field_beyond(record: &Record, room: u64) -> Option<&str> {
    let end = |field: &seamsan_wire::foreign::Field| match (&field.kind, field.bits) {
        (_, Some(bits)) => field.offset.saturating_add(bits.div_ceil(8).into()),
        // The old way to write a flexible array.
        (Type::Array(_, 1), _) => field.offset,
        (kind, _) => field.offset.saturating_add(kind.size().unwrap_or(0)),
    };
    // A program may well make only the member of a union that it needs.
    let beyond = record.fields.iter().find(|field| !is_union(record) && end(field) > room)?;
    Some(&beyond.name)
}
