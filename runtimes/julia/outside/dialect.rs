//! Declarations for `ccall`.

use seamsan_signatures::is_union;
use seamsan_wire::foreign::{Field, Record, Sign, Type};

use crate::declarations::help::{self, Callee, Dialect};

pub const CCALL: Dialect = Dialect { caller: "the ccall", declare, define, convert: |_| None };

fn spell(kind: &Type) -> Option<String> {
    Some(match kind {
        Type::Void => "Cvoid".into(),
        Type::Integer(_, Sign::Boolean) => "Bool".into(),
        Type::Integer(_, Sign::Character) => "Cchar".into(),
        Type::Integer(4, Sign::Signed) => "Cint".into(),
        Type::Integer(size, sign) => {
            format!("{}Int{}", if *sign == Sign::Signed { "" } else { "U" }, u32::from(*size) * 8)
        }
        Type::Float(4) => "Cfloat".into(),
        Type::Float(8) => "Cdouble".into(),
        Type::Record(record) => record.name.clone(),
        Type::Array(item, length) => format!("NTuple{{{length}, {}}}", spell(item)?),
        _ if help::is_text(kind) => "Cstring".into(),
        Type::Pointer(..) => format!("Ptr{{{}}}", spell(help::scalar_behind(kind).unwrap_or(&Type::Void))?),
        Type::Float(_) | Type::Unknown | Type::Function(_) => return None,
    })
}

fn declare(&Callee { name, library, signature }: &Callee) -> Option<Vec<String>> {
    let parameters = help::listed(signature, |kind, name| Some(format!("{name}::{}", spell(kind)?)))?;
    let more = if signature.is_variadic { "; ..." } else { "" };
    Some(vec![format!("@ccall {library}.{name}({parameters}{more})::{}", spell(&signature.result.kind)?)])
}

/// Julia has no unions, bit fields or packing.
fn define(record: &Record) -> Option<Vec<String>> {
    if is_union(record) || help::is_packed(record) {
        return None;
    }
    let mut lines = vec![format!("struct {}", record.name)];
    for Field { name, kind, bits, .. } in &record.fields {
        lines.push(format!("    {name}::{}", spell(kind).filter(|_| bits.is_none())?));
    }
    lines.push("end".into());
    Some(lines)
}
