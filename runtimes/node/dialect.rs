//! Declarations for koffi, which reads C's own.

use seamsan_signatures::is_union;
use seamsan_wire::foreign::{Access, Field, Record, Type};

use crate::declarations::help::{self, Callee, Dialect};

pub const KOFFI: Dialect = Dialect { caller: "koffi", declare, define, convert: |_| None };

/// A callback's type needs a name, and what C writes is copied back only if it is marked.
fn spell(kind: &Type, name: &str) -> Option<String> {
    let is_function = name.ends_with(')');
    match kind {
        _ if help::callback_of(kind).is_some() && !is_function => Some(format!("{name}_callback *{name}")),
        Type::Pointer(_, Access::Writable) if help::scalar_behind(kind).is_some() && !is_function => {
            Some(format!("_Inout_ {}", help::in_c(kind, name)?))
        }
        _ => help::in_c(kind, name),
    }
}

fn declare(&Callee { name, library, signature }: &Callee) -> Option<Vec<String>> {
    let mut lines = Vec::new();
    for parameter in &signature.parameters {
        if let Some(callback) = help::callback_of(&parameter.kind) {
            let prototype = help::prototype(&format!("{}_callback", parameter.name), callback, help::in_c)?;
            lines.push(format!("koffi.proto('{prototype}');"));
        }
    }
    lines.push(format!("{library}.func('{}');", help::prototype(name, signature, spell)?));
    Some(lines)
}

fn define(record: &Record) -> Option<Vec<String>> {
    let maker = match (is_union(record), help::is_packed(record)) {
        (true, _) => "union",
        (false, true) => "pack",
        (false, false) => "struct",
    };
    let mut lines = vec![format!("koffi.{maker}('{}', {{", record.name)];
    for Field { name, kind, bits, .. } in &record.fields {
        lines.push(format!("    {name}: '{}',", help::in_c(kind, "").filter(|_| bits.is_none())?));
    }
    lines.push("});".into());
    Some(lines)
}
