//! From a function's entry in DWARF to its signature, and from a variable's to its type.
#![expect(non_upper_case_globals, reason = "DWARF's own names")]

use gimli::constants::*;
use seamsan_wire::foreign::{Access, Field, Sign, Signature, Type, Value};

use super::debug_info::Entry;

/// These end the reading of a file whose entries form a cycle, or of a vast record.
const MAX_DEPTH: usize = 48;
const MAX_ENTRIES: usize = 20_000;

/// How far pointers are followed. Records point to each other without end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Pointees,
    /// Only to text, which the help spells otherwise.
    Values,
}

/// The signature and the line of the definition. None if the entry does not tell how the function is called.
pub fn of_function(entry: Entry, reach: Reach) -> Option<(Signature, Option<u32>)> {
    let language = super::dwarf::language_name(entry.language()?);
    // A concrete copy of a function may have lost parameters. Fortran's do not say whether they come by address.
    let function = entry.follow(DW_AT_abstract_origin).unwrap_or(entry);
    let declared = function.follow(DW_AT_specification).unwrap_or_else(|| function.clone());
    let has_usual_convention =
        declared.number(DW_AT_calling_convention).is_none_or(|it| it == u64::from(DW_CC_normal.0));
    if !["c", "c++", "rust"].contains(&language) || !has_usual_convention {
        return None;
    }
    let mut reader = Reader { depth: 0, entries: 0, is_cxx: language == "c++", has_seen_methods: false };
    let signature = reader.signature(&function, if function.has(DW_AT_type) { &function } else { &declared }, reach);
    // With line tables alone, every function looks like this. An old-style C function is given promoted values.
    let is_bare = signature.parameters.is_empty() && signature.result.kind == Type::Void;
    let has_float = signature.parameters.iter().any(|it| it.kind == Type::Float(4));
    let is_unsure = !declared.has(DW_AT_prototyped) && (is_bare || language == "c" && has_float);
    let line = function.number(DW_AT_decl_line).and_then(|line| line.try_into().ok());
    (!is_unsure).then_some((signature, line))
}

pub fn of_variable(entry: Entry) -> Option<Value> {
    let declared = if entry.has(DW_AT_type) { entry } else { entry.follow(DW_AT_specification)? };
    let mut reader = Reader { depth: 0, entries: 0, is_cxx: false, has_seen_methods: false };
    Some(reader.value(&declared, Reach::Pointees))
}

struct Reader {
    depth: usize,
    entries: usize,
    is_cxx: bool,
    has_seen_methods: bool,
}

impl Reader {
    fn signature(&mut self, function: &Entry, result: &Entry, reach: Reach) -> Signature {
        let children = function.children();
        let parameters = children.iter().filter(|child| child.tag() == DW_TAG_formal_parameter);
        let parameters = parameters.map(|it| Value { name: it.name().unwrap_or_default(), ..self.value(it, reach) });
        Signature {
            parameters: parameters.collect(),
            result: self.value(result, reach),
            is_variadic: children.iter().any(|child| child.tag() == DW_TAG_unspecified_parameters),
        }
    }

    /// C++ passes a class by address if copying it runs code, which DWARF seldom says.
    fn value(&mut self, owner: &Entry, reach: Reach) -> Value {
        self.has_seen_methods = false;
        let kind = self.type_of(owner, reach);
        let is_unsure = self.is_cxx && self.has_seen_methods && matches!(kind, Type::Record(_))
            || owner.tag() == DW_TAG_formal_parameter && kind == Type::Void;
        let spelling = spelling(owner.follow(DW_AT_type), 0);
        Value { kind: if is_unsure { Type::Unknown } else { kind }, name: String::new(), spelling }
    }

    fn type_of(&mut self, owner: &Entry, reach: Reach) -> Type {
        if !owner.has(DW_AT_type) {
            return Type::Void;
        }
        (self.depth, self.entries) = (self.depth + 1, self.entries + 1);
        let entry = owner.follow(DW_AT_type).filter(|_| self.depth < MAX_DEPTH && self.entries < MAX_ENTRIES);
        let kind = entry.and_then(|entry| self.convert(&entry, reach)).unwrap_or_default();
        self.depth -= 1;
        kind
    }

    fn convert(&mut self, entry: &Entry, reach: Reach) -> Option<Type> {
        let small_size = || u8::try_from(entry.number(DW_AT_byte_size)?).ok();
        Some(match entry.tag() {
            DW_TAG_base_type => base_type(entry, small_size()?)?,
            DW_TAG_enumeration_type => match self.type_of(entry, reach) {
                underlying @ Type::Integer(_, Sign::Signed | Sign::Unsigned) => underlying,
                _ => Type::Integer(small_size()?, Sign::Unsigned),
            },
            DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type | DW_TAG_atomic_type => {
                self.type_of(entry, reach)
            }
            DW_TAG_typedef => {
                let mut kind = self.type_of(entry, reach);
                if let Type::Record(record) = &mut kind
                    && record.name.is_empty()
                {
                    record.name = entry.name()?;
                }
                kind
            }
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => self.pointer(entry, reach),
            DW_TAG_array_type if !entry.has(DW_AT_GNU_vector) => {
                let length = |range: &Entry| {
                    range.number(DW_AT_count).or_else(|| range.number(DW_AT_upper_bound)?.checked_add(1)).unwrap_or(0)
                };
                let item = self.type_of(entry, reach);
                entry.children().iter().take(MAX_DEPTH).rev().map(length).fold(item, Type::array_of)
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => self.record(entry)?,
            DW_TAG_subroutine_type => Type::Function(Box::new(self.signature(entry, entry, Reach::Values))),
            _ => return None,
        })
    }

    fn pointer(&mut self, entry: &Entry, reach: Reach) -> Type {
        let targets = std::iter::successors(entry.follow(DW_AT_type), |it| it.follow(DW_AT_type)).take(MAX_DEPTH);
        let is_alias = |it: &Entry| matches!(it.tag(), DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type);
        let (mut access, mut is_text) = (Access::Writable, false);
        for target in targets {
            if target.tag() == DW_TAG_const_type {
                access = Access::Constant;
            } else if !is_alias(&target) {
                is_text = target.name().is_some_and(|name| name == "char");
                break;
            }
        }
        let had_seen_methods = self.has_seen_methods;
        let target =
            if reach == Reach::Pointees || is_text { self.type_of(entry, Reach::Values) } else { Type::Unknown };
        self.has_seen_methods = had_seen_methods;
        Type::Pointer(Box::new(target), access)
    }

    fn record(&mut self, entry: &Entry) -> Option<Type> {
        let mut fields = Vec::new();
        for child in entry.children() {
            match child.tag() {
                DW_TAG_member | DW_TAG_inheritance if !child.has(DW_AT_declaration) => fields.push(self.field(&child)?),
                DW_TAG_subprogram => self.has_seen_methods = true,
                _ => {}
            }
        }
        Some(Type::record(entry.name().unwrap_or_default(), entry.number(DW_AT_byte_size)?, fields))
    }

    /// None for a place that is computed, as that of a virtual base.
    fn field(&mut self, member: &Entry) -> Option<Field> {
        let start =
            if member.has(DW_AT_data_member_location) { member.number(DW_AT_data_member_location)? } else { 0 };
        let bits = member.number(DW_AT_bit_size);
        // Before DWARF 4, bits are counted from the top of their storage.
        let from_top = || {
            let above = member.number(DW_AT_bit_offset)?.checked_add(bits?)?;
            member.number(DW_AT_byte_size)?.checked_mul(8)?.checked_sub(above)
        };
        let first_bit = member.number(DW_AT_data_bit_offset).or_else(from_top).unwrap_or(0);
        Some(Field {
            name: member.name().unwrap_or_default(),
            offset: start.checked_add(first_bit / 8)?,
            kind: self.type_of(member, Reach::Values),
            bits: bits.and_then(|bits| bits.try_into().ok()),
        })
    }
}

fn base_type(entry: &Entry, size: u8) -> Option<Type> {
    let name = entry.name().unwrap_or_default();
    Some(match DwAte(entry.number(DW_AT_encoding)?.try_into().ok()?) {
        // Rust's `()`.
        _ if size == 0 => Type::Void,
        // `_Float128` has the size of `long double`, and is passed otherwise.
        _ if size > 8 && !name.contains("double") => return None,
        DW_ATE_float => Type::Float(size),
        DW_ATE_complex_float => Type::array_of(Type::Float(size / 2), 2),
        DW_ATE_boolean => Type::Integer(size, Sign::Boolean),
        DW_ATE_signed_char if name == "char" => Type::Integer(size, Sign::Character),
        DW_ATE_signed | DW_ATE_signed_char => Type::Integer(size, Sign::Signed),
        DW_ATE_unsigned | DW_ATE_unsigned_char | DW_ATE_UTF => Type::Integer(size, Sign::Unsigned),
        _ => return None,
    })
}

fn spelling(entry: Option<Entry>, depth: usize) -> String {
    let Some(entry) = entry.filter(|_| depth < MAX_DEPTH) else { return "void".into() };
    let inner = || spelling(entry.follow(DW_AT_type), depth + 1);
    match (entry.tag(), entry.name()) {
        (DW_TAG_structure_type, Some(name)) => format!("struct {name}"),
        (_, Some(name)) => name,
        (DW_TAG_pointer_type, _) => format!("{} *", inner()).replace("* *", "**"),
        (DW_TAG_reference_type | DW_TAG_rvalue_reference_type, _) => format!("{} &", inner()),
        (DW_TAG_const_type, _) => match inner() {
            pointer if pointer.ends_with('*') => pointer,
            value => format!("const {value}"),
        },
        (DW_TAG_array_type, _) => format!("{}[]", inner()),
        (DW_TAG_subroutine_type, _) => "function".into(),
        _ => inner(),
    }
}
