//! Declarations for Fiddle, which passes no structures.

use seamsan_wire::foreign::{Sign, Signature, Type};

use crate::declarations::help::{self, Callee, Dialect};

pub const FIDDLE: Dialect = Dialect { caller: "Fiddle", declare, define: |_| None, convert: |_| None };

fn spell(kind: &Type) -> Option<String> {
    let name = match kind {
        Type::Void => "VOID",
        Type::Integer(1, _) => "CHAR",
        Type::Integer(2, _) => "SHORT",
        Type::Integer(4, _) => "INT",
        Type::Integer(8, _) => "LONG_LONG",
        Type::Float(4) => "FLOAT",
        Type::Float(8) => "DOUBLE",
        Type::Pointer(..) => "VOIDP",
        _ => return None,
    };
    // Every version takes a negative type for an unsigned one.
    Some(format!("{}Fiddle::TYPE_{name}", if matches!(kind, Type::Integer(_, Sign::Unsigned)) { "-" } else { "" }))
}

fn types(signature: &Signature) -> Option<(String, String)> {
    let more = if signature.is_variadic { ", Fiddle::TYPE_VARIADIC" } else { "" };
    Some((format!("[{}{more}]", help::listed(signature, |it, _| spell(it))?), spell(&signature.result.kind)?))
}

fn declare(&Callee { name, library, signature }: &Callee) -> Option<Vec<String>> {
    let (parameters, result) = types(signature)?;
    let mut lines = vec![format!("Fiddle::Function.new({library}[\"{name}\"], {parameters}, {result})")];
    for parameter in &signature.parameters {
        if let Some((parameters, result)) = help::callback_of(&parameter.kind).and_then(types) {
            lines.push(format!(
                "Fiddle::Closure::BlockCaller.new({result}, {parameters}) {{ }}  # for {}",
                parameter.name
            ));
        }
    }
    Some(lines)
}
