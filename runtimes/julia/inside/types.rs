//! How `ccall` passes each of Julia's types.

use alloc::{string::String, vec::Vec};

use seamsan_host::foreign::{Argument, Field, Sign, Type};
use seamsan_host::memory::{read_array, string_at};

use super::blocks::type_name;
use super::declarations::runtime;
use super::field;
use super::versions::SYMBOL_NAME;

/// Words of a `DataType`.
const NAME: usize = 0;
const PARAMETERS: usize = 2;
const FIELD_TYPES: usize = 3;
const LAYOUT: usize = 5;
/// The words of a `TypeName` that have held the names of its fields.
const FIELD_NAMES: [usize; 2] = [2, 3];
/// Bytes of a layout, which starts with its size.
const FIELD_COUNT: usize = 4;
const POINTER_COUNT: usize = 8;
const FLAGS: usize = 18;
const PLACES: usize = 20;
/// Records within records.
const MAX_DEPTH: usize = 12;

/// Those of a `SimpleVector`.
pub fn items(vector: usize) -> impl Iterator<Item = usize> {
    let length = if is_vector(vector) { field(vector, 0) } else { 0 };
    (1..=length).map(move |index| field(vector, index))
}

/// False for every object if Julia's table of small types has lost its symbol.
pub fn is_vector(object: usize) -> bool {
    is_a(object, b"SimpleVector")
}

fn is_a(object: usize, kind: &[u8]) -> bool {
    object != 0 && type_name(object).is_some_and(|name| name == kind)
}

fn text(symbol: usize) -> String {
    String::from_utf8_lossy(&string_at(symbol + SYMBOL_NAME)).into_owned()
}

/// None for what is no `DataType`, as a static parameter is not.
fn name_of(kind: usize) -> Option<String> {
    is_a(kind, b"DataType").then(|| text(field(field(kind, NAME), 0)))
}

fn target_of(pointer: usize) -> Type {
    items(field(pointer, PARAMETERS)).next().and_then(|target| contents(target, 1)).unwrap_or_default()
}

pub fn parameter(kind: usize) -> (Type, Argument) {
    if name_of(kind).is_some_and(|name| name == "Ref") {
        let target = target_of(kind);
        // A `Ref` is how a program lends an object of its own.
        let argument = Argument { room: target.size(), ..Argument::default() };
        return (Type::pointer_to(target), argument);
    }
    (result(kind), Argument::default())
}

pub fn result(kind: usize) -> Type {
    match name_of(kind).as_deref() {
        None if is_a(kind, b"TypeofBottom") => Type::Void,
        None => Type::Unknown,
        Some("Any" | "Ref") => Type::pointer_to(Type::Unknown),
        Some(_) if runtime("ijl_stored_inline", [kind]) as u32 == 0 => Type::Unknown,
        Some(_) => contents(kind, 0).unwrap_or_default(),
    }
}

/// Only the outermost pointer is followed.
fn contents(kind: usize, depth: usize) -> Option<Type> {
    let (name, layout) = (name_of(kind).filter(|_| depth < MAX_DEPTH)?, field(kind, LAYOUT));
    let number = |offset| (layout != 0).then(|| u32::from_ne_bytes(read_array(layout + offset)));
    let (size, count) = (number(0)?, number(FIELD_COUNT)?);
    let small = u8::try_from(size).ok().filter(|size| [1, 2, 4, 8].contains(size));
    Some(match name.as_str() {
        _ if number(POINTER_COUNT)? != 0 => return None,
        "VecElement" | "Float16" | "BFloat16" | "String" | "Symbol" => return None,
        _ if size == 0 => Type::Void,
        "Ptr" if depth == 0 => Type::pointer_to(target_of(kind)),
        "Ptr" | "Cstring" | "Cwstring" => Type::pointer_to(Type::Unknown),
        "Float32" | "Float64" => Type::Float(small?),
        "Bool" => Type::Integer(small?, Sign::Boolean),
        _ if count == 0 => Type::Integer(small?, if name.starts_with("UInt") { Sign::Unsigned } else { Sign::Signed }),
        _ => {
            let kinds: Vec<_> = items(field(kind, FIELD_TYPES)).collect();
            if kinds.len() != count as usize {
                return None;
            }
            if name == "Tuple" && kinds.iter().all(|&other| other == kinds[0]) {
                return Some(Type::array_of(contents(kinds[0], depth + 1)?, count.into()));
            }
            let mut names =
                FIELD_NAMES.into_iter().flat_map(|word| items(field(field(kind, NAME), word))).take(kinds.len());
            let describe = |(index, &kind)| {
                let name = names.next().filter(|&name| is_a(name, b"Symbol")).map(text).unwrap_or_default();
                Some(Field { name, offset: offset_of(layout, index)?, kind: contents(kind, depth + 1)?, bits: None })
            };
            Type::record(name, size.into(), kinds.iter().enumerate().map(describe).collect::<Option<_>>()?)
        }
    })
}

/// Each field has its size and then its offset, in one, two or four bytes each.
fn offset_of(layout: usize, index: usize) -> Option<u64> {
    let width = Some(1 << (read_array::<1>(layout + FLAGS)[0] >> 1 & 3)).filter(|&width: &usize| width <= 4)?;
    let mut bytes = [0; 8];
    seamsan_host::memory::read(layout + PLACES + (2 * index + 1) * width, &mut bytes[..width]);
    Some(u64::from_le_bytes(bytes))
}
