//! What cffi's objects say of a call in its ABI mode. In its API mode a compiler has checked the declarations.

use alloc::vec::Vec;

use seamsan_host::foreign::{Argument, Call, Field, Interface, Items, Sign, Signature, Type, objects};
use seamsan_host::memory::peek;
use seamsan_host::modules;
use seamsan_host::stacks::mix;

use super::arrays;
use super::object::Borrowed;
use crate::interpreter::Interpreter;
use crate::layout::TYPE_NAME;

/// Offsets in each `cdata`.
const CTYPE: usize = 16;
const DATA: usize = 24;
/// Where the result of `from_buffer` has its `Py_buffer`, and where that has its object.
const BUFFER: usize = 48;
const EXPORTER: usize = 8;
/// Records and arrays within each other.
const MAX_DEPTH: usize = 12;

/// # Safety
/// These must be the first arguments of `tp_call`.
#[inline(always)]
pub unsafe fn before_call(interpreter: &Interpreter, function: usize, arguments: usize) {
    // SAFETY: as the caller promised.
    let (function, arguments) =
        unsafe { (Borrowed::new(interpreter, function), Borrowed::new(interpreter, arguments).members()) };
    let (address, family) = (function.word(DATA), function.family());
    let add = |all, argument: Borrowed| match argument.family() == family {
        true => {
            let kinds = (argument.word(CTYPE) | usize::from(argument.word(DATA) == 0)) as u64;
            mix(mix(all, kinds), array_in(argument).map_or(argument.kind().address as u64, arrays::shape))
        }
        false => mix(all, argument.kind().address as u64),
    };
    let shape = arguments.clone().fold(mix(address as u64, function.word(CTYPE) as u64), add);
    objects::expect(address, shape, || {
        modules::at(address)?;
        let ctype = ctype_of(function)?;
        let declared = ctype.attribute(c"args")?.items()?;
        let described = arguments.zip(&declared).map(|(argument, declared)| describe(argument, **declared, family));
        let (parameters, arguments): (Vec<_>, _) = described.map(Option::unwrap_or_default).unzip();
        let signature = Signature::new(parameters, convert(*ctype.attribute(c"result")?, 0).unwrap_or_default());
        Some(Call { interface: Interface::Cffi, function: address, signature, arguments })
    });
}

fn ctype_of(cdata: Borrowed) -> Option<Borrowed> {
    // SAFETY: each `cdata` holds its type.
    unsafe { cdata.part(CTYPE) }
}

/// The NumPy array from which `from_buffer` has made a `cdata`.
#[inline(always)]
fn array_in(cdata: Borrowed) -> Option<Borrowed> {
    let mut name = [0; 29];
    if !arrays::may_exist() || !read_name(cdata, &mut name) || name != *b"_cffi_backend.__CDataFromBuf\0" {
        return None;
    }
    let exporter = Some(cdata.word(BUFFER)).filter(|&buffer| buffer != 0).map(|buffer| peek(buffer + EXPORTER))?;
    // SAFETY: a buffer holds the object that it is of, until it is released.
    (exporter != 0).then(|| unsafe { Borrowed::new(cdata.interpreter, exporter) }).filter(|&it| arrays::is_array(it))
}

/// cffi's names lie among other constants, so what follows a shorter one can be read.
#[inline(always)]
fn read_name(cdata: Borrowed, name: &mut [u8; 29]) -> bool {
    let start = cdata.kind().word(TYPE_NAME);
    super::CFFI.is_in_module(start) && seamsan_host::memory::read(start, name)
}

fn describe(argument: Borrowed, declared: Borrowed, family: usize) -> Option<(Type, Argument)> {
    let declared = convert(declared, 0)?;
    if !matches!(declared, Type::Pointer(..)) {
        return Some((declared, Argument::default()));
    } else if argument.family() != family {
        // cffi makes an array of the declared type from a list.
        let is_list = matches!(&argument.kind().name()[..], b"list" | b"tuple") && argument.length() != Some(0);
        return is_list.then(|| (declared, Argument::default()));
    } else if let Some(array) = array_in(argument) {
        return Some(arrays::describe(array));
    }
    let ctype = ctype_of(argument).filter(|_| argument.word(DATA) != 0)?;
    let item = convert(*ctype.attribute(c"item")?, 1)?;
    let is_array = ctype.attribute(c"kind")?.text()? == "array";
    let is_owned = argument.kind().name().ends_with(b"CDataOwn");
    let count = if is_array { argument.length().map(|length| length as u64) } else { is_owned.then_some(1) };
    let room = count.zip(item.size()).filter(|_| is_owned).and_then(|(count, size)| count.checked_mul(size));
    let items = match count {
        Some(0) => return None,
        Some(1) => Items::One,
        Some(_) => Items::Many,
        None => Items::Unknown,
    };
    Some((Type::pointer_to(item), Argument { room, items, given: None }))
}

/// Only the outermost pointer is followed.
fn convert(ctype: Borrowed, depth: usize) -> Option<Type> {
    let (size, name) = (|| ctype.size_by(c"_cffi_backend"), ctype.attribute(c"cname")?.text()?);
    let small = || u8::try_from(size()?).ok();
    let item = || convert(*ctype.attribute(c"item")?, depth + 1);
    Some(match ctype.attribute(c"kind").filter(|_| depth < MAX_DEPTH)?.text()?.as_str() {
        "void" => Type::Void,
        "primitive" if name.to_ascii_lowercase().contains("complex") => Type::array_of(Type::Float(small()? / 2), 2),
        "primitive" if name == "float" || name.ends_with("double") => Type::Float(small()?),
        "primitive" if name == "_Bool" => Type::Integer(small()?, Sign::Boolean),
        "primitive" if name.starts_with('u') || name == "size_t" => Type::Integer(small()?, Sign::Unsigned),
        "primitive" | "enum" => Type::Integer(small()?, Sign::Signed),
        "pointer" if depth == 0 => Type::pointer_to(item().unwrap_or_default()),
        "pointer" | "function" => Type::pointer_to(Type::Unknown),
        "array" => Type::array_of(item()?, ctype.attribute(c"length")?.number().unwrap_or(0)),
        "struct" | "union" => {
            let field = |listed: &super::object::Object| {
                let parts = listed.items()?;
                let (name, field) = (parts.first()?.text()?, parts.get(1)?);
                let bits = u8::try_from(field.attribute(c"bitsize")?.number()?).ok();
                let kind = convert(*field.attribute(c"type")?, depth + 1).unwrap_or_default();
                Some(Field { name, offset: field.attribute(c"offset")?.number()?, kind, bits })
            };
            // An opaque type has no size, and cffi 2 aborts when it is asked for its fields.
            let size = size()?;
            let fields = ctype.attribute(c"fields")?.items()?.iter().map(field).collect::<Option<_>>()?;
            Type::record(name, size, fields)
        }
        _ => return None,
    })
}
