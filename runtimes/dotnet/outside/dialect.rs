//! Declarations for P/Invoke, in C#.

use seamsan_signatures::is_union;
use seamsan_wire::foreign::{Access, Field, Record, Sign, Type};

use crate::declarations::help::{self, Callee, Dialect};

pub const P_INVOKE: Dialect = Dialect { caller: "the P/Invoke", declare, define, convert: |_| None };

/// Without it, a `bool` has four bytes.
const ONE_BYTE: &str = "MarshalAs(UnmanagedType.U1)";

fn spell(kind: &Type) -> Option<&str> {
    Some(match kind {
        Type::Void => "void",
        Type::Integer(_, Sign::Boolean) => "bool",
        Type::Integer(1, Sign::Signed) => "sbyte",
        Type::Integer(1, _) => "byte",
        Type::Integer(2, Sign::Signed) => "short",
        Type::Integer(2, _) => "ushort",
        Type::Integer(4, Sign::Signed) => "int",
        Type::Integer(4, _) => "uint",
        Type::Integer(8, Sign::Signed) => "long",
        Type::Integer(8, _) => "ulong",
        Type::Float(4) => "float",
        Type::Float(8) => "double",
        Type::Record(record) => &record.name,
        Type::Pointer(..) => "IntPtr",
        _ => return None,
    })
}

fn attribute(kind: &Type, target: &str) -> String {
    if matches!(kind, Type::Integer(_, Sign::Boolean)) { format!("[{target}{ONE_BYTE}] ") } else { String::new() }
}

fn parameter(kind: &Type, name: &str) -> Option<String> {
    Some(match (kind, help::scalar_behind(kind)) {
        _ if help::is_text(kind) => format!("string {name}"),
        (Type::Pointer(_, Access::Constant), Some(item)) => format!("{}[] {name}", spell(item)?),
        (_, Some(item)) => format!("ref {} {name}", spell(item)?),
        _ => format!("{}{} {name}", attribute(kind, ""), spell(kind)?),
    })
}

fn declare(&Callee { name, signature, .. }: &Callee) -> Option<Vec<String>> {
    let (result, parameters) = (&signature.result.kind, help::listed(signature, parameter)?);
    let line = format!("{}static extern {} {name}({parameters});", attribute(result, "return: "), spell(result)?);
    (!signature.is_variadic).then(|| vec![line])
}

/// C# has no bit fields. Explicit offsets cover unions and packing.
fn define(record: &Record) -> Option<Vec<String>> {
    let is_explicit = is_union(record) || help::is_packed(record);
    let mut lines =
        Vec::from_iter(is_explicit.then(|| format!("[StructLayout(LayoutKind.Explicit, Size = {})]", record.size)));
    let has_array = record.fields.iter().any(|field| matches!(field.kind, Type::Array(..)));
    lines.push(format!("{}struct {} {{", if has_array { "unsafe " } else { "" }, record.name));
    for Field { name, offset, kind, bits } in &record.fields {
        let place = if is_explicit { format!("[FieldOffset({offset})] ") } else { String::new() };
        lines.push(match help::items_of(kind) {
            _ if bits.is_some() => return None,
            (Type::Record(_) | Type::Pointer(..), Some(_)) => return None,
            (item, Some(length)) => format!("    {place}public fixed {} {name}[{length}];", spell(item)?),
            (item, None) => format!("    {place}{}public {} {name};", attribute(item, ""), spell(item)?),
        });
    }
    lines.push("}".into());
    Some(lines)
}
