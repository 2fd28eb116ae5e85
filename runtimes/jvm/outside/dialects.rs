//! Declarations for JNA and the Foreign Function API.

use seamsan_signatures::is_union;
use seamsan_wire::foreign::{Field, Record, Sign, Signature, Type};

use crate::declarations::help::{self, Callee, Dialect};

pub const JNA: Dialect = Dialect { caller: "JNA", declare: methods, define: structure, convert: |_| None };

pub const LINKER: Dialect =
    Dialect { caller: "the method handle", declare: descriptors, define: group_layout, convert: |_| None };

fn primitive(kind: &Type) -> Option<&'static str> {
    Some(match kind {
        Type::Void => "void",
        // JNA's `boolean` has four bytes.
        Type::Integer(1, _) => "byte",
        Type::Integer(2, _) => "short",
        Type::Integer(4, _) => "int",
        Type::Integer(8, _) => "long",
        Type::Float(4) => "float",
        Type::Float(8) => "double",
        _ => return None,
    })
}

fn in_jna(kind: &Type, name: &str) -> Option<String> {
    let spelled = match kind {
        Type::Record(record) => format!("{}.ByValue", record.name),
        _ if help::is_text(kind) => "String".into(),
        _ if help::callback_of(kind).is_some() => "Callback".into(),
        _ if let Some(item) = help::scalar_behind(kind) => {
            primitive(item).map_or_else(|| "PointerByReference".into(), |item| format!("{item}[]"))
        }
        Type::Pointer(..) => "Pointer".into(),
        _ => primitive(kind)?.into(),
    };
    Some(format!("{spelled} {name}"))
}

fn methods(&Callee { name, signature, .. }: &Callee) -> Option<Vec<String>> {
    let method = |name, signature: &Signature| {
        // JNA can't know how long an array is that C returns.
        let result = Some(&signature.result.kind).filter(|it| help::scalar_behind(it).is_none());
        let start = result.map_or_else(|| Some(format!("Pointer {name}")), |result| in_jna(result, name))?;
        let more = if signature.is_variadic { ", Object... more" } else { "" };
        Some(format!("{start}({}{more});", help::listed(signature, in_jna)?))
    };
    let mut lines = vec![method(name, signature)?];
    for parameter in &signature.parameters {
        if let Some(callback) = help::callback_of(&parameter.kind) {
            lines.push(format!("{}  // in the Callback for {}", method("invoke", callback)?, parameter.name));
        }
    }
    Some(lines)
}

fn structure(record: &Record) -> Option<Vec<String>> {
    let names: Vec<_> = record.fields.iter().map(|field| format!("\"{}\"", field.name)).collect();
    let base = if is_union(record) { "Union" } else { "Structure" };
    let mut lines = vec![
        format!("@Structure.FieldOrder({{{}}})", names.join(", ")),
        format!("public static class {} extends {base} {{", record.name),
    ];
    lines.extend(help::is_packed(record).then(|| format!("    public {}() {{ super(ALIGN_NONE); }}", record.name)));
    for Field { name, kind, bits, .. } in &record.fields {
        let (item, length) = help::items_of(kind);
        let item = match item {
            _ if bits.is_some() => return None,
            Type::Record(inner) => &inner.name,
            Type::Pointer(..) => "Pointer",
            _ => primitive(item)?,
        };
        lines.push(match length {
            Some(length) => format!("    public {item}[] {name} = new {item}[{length}];"),
            None => format!("    public {item} {name};"),
        });
    }
    lines.push("}".into());
    Some(lines)
}

fn layout(kind: &Type) -> Option<String> {
    Some(match kind {
        Type::Record(record) => record.name.clone(),
        Type::Array(item, length) => format!("MemoryLayout.sequenceLayout({length}, {})", layout(item)?),
        Type::Pointer(..) => "ValueLayout.ADDRESS".into(),
        Type::Integer(1, Sign::Boolean) => "ValueLayout.JAVA_BOOLEAN".into(),
        _ => format!("ValueLayout.JAVA_{}", primitive(kind)?.to_uppercase()),
    })
}

fn descriptor(signature: &Signature) -> Option<String> {
    let parameters = help::listed(signature, |it, _| layout(it))?;
    Some(match &signature.result.kind {
        Type::Void => format!("FunctionDescriptor.ofVoid({parameters})"),
        result => {
            format!("FunctionDescriptor.of({})", [layout(result)?, parameters].join(", ").trim_end_matches([',', ' ']))
        }
    })
}

fn descriptors(&Callee { signature, .. }: &Callee) -> Option<Vec<String>> {
    let mut lines = vec![descriptor(signature)?];
    for parameter in &signature.parameters {
        if let Some(callback) = help::callback_of(&parameter.kind) {
            lines.push(format!("{}  // for {}", descriptor(callback)?, parameter.name));
        }
    }
    Some(lines)
}

/// Such a layout has no padding but what is written.
fn group_layout(record: &Record) -> Option<Vec<String>> {
    let (mut members, mut end) = (Vec::new(), 0);
    let padding = |from: u64, to: u64| (from < to).then(|| format!("MemoryLayout.paddingLayout({})", to - from));
    for Field { name, offset, kind, bits } in &record.fields {
        if bits.is_some() || help::is_packed(record) || is_union(record) {
            return None;
        }
        members.extend(padding(end, *offset));
        members.push(format!("{}.withName(\"{name}\")", layout(kind)?));
        end = offset.saturating_add(kind.size()?);
    }
    members.extend(padding(end, record.size));
    let text = format!("MemoryLayout {} = MemoryLayout.structLayout(\n    {});", record.name, members.join(",\n    "));
    Some(text.lines().map(String::from).collect())
}
