//! Declarations for ctypes and cffi.

use seamsan_signatures::is_union;
use seamsan_wire::foreign::{Field, Record, Sign, Type};

use crate::declarations::help::{self, Callee, Dialect};

pub const CTYPES: Dialect = Dialect { caller: "ctypes", declare, define, convert };

pub const CFFI: Dialect = Dialect {
    caller: "cffi",
    declare: |it| Some(vec![format!("ffi.cdef(\"{};\")", help::prototype(it.name, it.signature, help::in_c)?)]),
    define: define_in_c,
    convert,
};

fn spell(kind: &Type) -> Option<String> {
    let name = match kind {
        Type::Void => return Some("None".into()),
        Type::Record(record) => return Some(record.name.clone()),
        Type::Array(item, length) => return Some(format!("{} * {length}", spell(item)?)),
        Type::Integer(_, Sign::Boolean) => "c_bool".into(),
        Type::Integer(_, Sign::Character) => "c_char".into(),
        Type::Integer(4, Sign::Signed) => "c_int".into(),
        Type::Integer(..) => format!("c_{}", help::in_c(kind, "")?.trim_end_matches("_t")),
        Type::Float(_) => format!("c_{}", help::in_c(kind, "")?.replace(' ', "")),
        _ if help::is_text(kind) => "c_char_p".into(),
        _ if let Some(callback) = help::callback_of(kind) => {
            let parts = [spell(&callback.result.kind)?, help::listed(callback, |it, _| spell(it))?];
            format!("CFUNCTYPE({})", parts.join(", ").trim_end_matches([',', ' ']))
        }
        _ if let Some(scalar) = help::scalar_behind(kind) => format!("POINTER({})", spell(scalar)?),
        Type::Pointer(..) => "c_void_p".into(),
        Type::Unknown | Type::Function(_) => return None,
    };
    Some(format!("ctypes.{name}"))
}

fn declare(&Callee { name, library, signature }: &Callee) -> Option<Vec<String>> {
    let arguments =
        help::listed(signature, |it, _| spell(it)).map(|all| format!("{library}.{name}.argtypes = [{all}]"));
    let result = spell(&signature.result.kind).map(|result| format!("{library}.{name}.restype = {result}"));
    Some(Vec::from_iter(arguments.into_iter().chain(result))).filter(|lines| !lines.is_empty())
}

fn define(record: &Record) -> Option<Vec<String>> {
    let base = if is_union(record) { "Union" } else { "Structure" };
    let mut lines = vec![format!("class {}(ctypes.{base}):", record.name)];
    lines.extend(help::is_packed(record).then(|| "    _pack_ = 1".into()));
    lines.push("    _fields_ = [".into());
    for Field { name, kind, bits, .. } in &record.fields {
        let bits = bits.map_or_else(String::new, |bits| format!(", {bits}"));
        lines.push(format!("        (\"{name}\", {}{bits}),", spell(kind)?));
    }
    lines.push("    ]".into());
    Some(lines)
}

/// cffi's name for a structure has `struct` in front, unless it is a typedef's.
fn define_in_c(record: &Record) -> Option<Vec<String>> {
    let keyword = if is_union(record) { "union" } else { "struct" };
    let (start, end) = match record.name.contains(' ') {
        true => (record.name.clone(), String::new()),
        false => (format!("typedef {keyword}"), format!(" {}", record.name)),
    };
    let mut lines = vec![format!("ffi.cdef(\"\"\"{start} {{")];
    for Field { name, kind, bits, .. } in &record.fields {
        let bits = bits.map_or_else(String::new, |bits| format!(" : {bits}"));
        lines.push(format!("    {}{bits};", help::in_c(kind, name)?));
    }
    lines.push(format!("}}{end};\"\"\"{})", if help::is_packed(record) { ", packed=True" } else { "" }));
    Some(lines)
}

fn convert(item: &Type) -> Option<String> {
    let dtype = match *item {
        Type::Float(size @ ..=8) => format!("float{}", size * 8),
        Type::Integer(_, Sign::Boolean) => "bool_".into(),
        Type::Integer(..) => help::in_c(item, "")?.trim_end_matches("_t").into(),
        Type::Pointer(..) => "uintp".into(),
        _ => return None,
    };
    Some(format!("array = numpy.ascontiguousarray(array, dtype=numpy.{dtype})"))
}
