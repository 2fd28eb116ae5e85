//! The right declaration, ready to paste. Each interface's [`Dialect`] lives in its runtime's folder.

use seamsan_report::Sources;
use seamsan_signatures::{Difference, Subject};
use seamsan_wire::foreign::{Access, Items, Record, Sign, Signature, Type, Value};

use super::{Case, words};
use crate::dialects;

pub struct Dialect {
    /// Who makes a call, as the subject of a sentence.
    pub caller: &'static str,
    /// Both give lines of code, or none if a type can't be written.
    pub declare: fn(&Callee) -> Option<Vec<String>>,
    pub define: fn(&Record) -> Option<Vec<String>>,
    /// An expression for an array's copy with these items side by side.
    pub convert: fn(&Type) -> Option<String>,
}

pub struct Callee<'a> {
    pub name: &'a str,
    /// What the program calls the library.
    pub library: &'a str,
    pub signature: &'a Signature,
}

/// A line that starts with a space goes on from the one before.
pub(super) fn lines(case: &Case) -> Vec<String> {
    let dialect = dialects::of(case.declaration.interface);
    let (advice, code) = match (&case.problem.difference, words::items(case)) {
        (Difference::Layout { declared, defined, .. }, items) if !matches!(items, Items::Array(_)) => {
            let name = if declared.is_empty() { &defined.name } else { declared }.clone();
            ("declare the structure as C lays it out", definitions(&Record { name, ..(**defined).clone() }, dialect))
        }
        (Difference::Layout { .. }, _) => ("give the array a dtype with C's fields, and `align=True`", None),
        (Difference::Pointee { defined, .. }, Items::Array(_)) => {
            ("convert the array before the call", (dialect.convert)(defined).map(|line| vec![line]))
        }
        (Difference::Order(_), _) => ("unless the function expects that, pass numpy.ascontiguousarray(array)", None),
        (Difference::Pointee { .. }, _) => ("make the object of the type that C points to", declaration(case, dialect)),
        _ if case.function.signature.is_none() => {
            ("declare it as a pointer, here and wherever it is passed on", declaration(case, dialect))
        }
        (Difference::Cut(_), _) if case.problem.subject == Subject::Result => {
            ("declare the pointer, here and in each function that is given it", declaration(case, dialect))
        }
        _ => ("declare the function as it is defined", declaration(case, dialect)),
    };
    let first = format!("{advice}{}", if code.is_some() { ':' } else { '.' });
    [first].into_iter().chain(code.into_iter().flatten().map(|line| format!("  {line}"))).collect()
}

fn declaration(case: &Case, dialect: &Dialect) -> Option<Vec<String>> {
    let signature = case.function.signature.clone().unwrap_or_else(|| mended(case));
    let name = &case.function.name;
    let receiver = |line: &str| {
        let before = &line[..line.find(&format!(".{name}("))?];
        before.rsplit(|it: char| !it.is_alphanumeric() && !"_.".contains(it)).next().map(String::from)
    };
    let mut sources = Sources::new("");
    let library = case.callers.iter().find_map(|frame| receiver(sources.line(frame)?)).filter(|it| !it.is_empty());
    (dialect.declare)(&Callee { name, library: library.as_deref().unwrap_or("lib"), signature: &signature })
}

/// Without a definition, only the pointer is known to be wrong.
fn mended(case: &Case) -> Signature {
    let (mut signature, pointer) = (case.declaration.signature.clone(), Value::from(Type::pointer_to(Type::Void)));
    match case.problem.subject {
        Subject::Parameter(index) => {
            if let Some(it) = signature.parameters.get_mut(index) {
                *it = pointer.clone();
            }
        }
        Subject::Result => signature.result = pointer,
    }
    signature
}

/// The records within a record come first.
fn definitions(record: &Record, dialect: &Dialect) -> Option<Vec<String>> {
    fn collect<'a>(record: &'a Record, all: &mut Vec<&'a Record>) {
        for field in &record.fields {
            if let (Type::Record(inner), _) = items_of(&field.kind) {
                collect(inner, all);
            }
        }
        if !all.contains(&record) {
            all.push(record);
        }
    }
    /// A longer text is better taken from the header.
    const MAX_LINES: usize = 80;
    let mut all = Vec::new();
    collect(record, &mut all);
    let is_named = |record: &&Record| !record.name.is_empty() && record.fields.iter().all(|it| !it.name.is_empty());
    let lines = all.into_iter().map(|it| (dialect.define)(Some(it).filter(is_named)?)).collect::<Option<Vec<_>>>()?;
    Some(lines.concat()).filter(|lines| lines.len() <= MAX_LINES)
}

/// The innermost items of an array, and how many it has of them.
pub fn items_of(kind: &Type) -> (&Type, Option<u64>) {
    let Type::Array(item, length) = kind else { return (kind, None) };
    let (item, count) = items_of(item);
    (item, Some(count.unwrap_or(1).saturating_mul(*length)))
}

pub fn is_text(kind: &Type) -> bool {
    matches!(kind, Type::Pointer(to, Access::Constant) if **to == Type::Integer(1, Sign::Character))
}

pub fn callback_of(kind: &Type) -> Option<&Signature> {
    let Type::Pointer(target, _) = kind else { return None };
    if let Type::Function(signature) = &**target { Some(signature) } else { None }
}

/// The number or pointer that a pointer points to.
pub fn scalar_behind(kind: &Type) -> Option<&Type> {
    let Type::Pointer(target, _) = kind else { return None };
    let (item, _) = items_of(target);
    matches!(item, Type::Integer(2.., _) | Type::Float(_) | Type::Pointer(..)).then_some(item)
}

/// Each parameter as `spell` writes it, with commas between them.
pub fn listed(signature: &Signature, spell: impl Fn(&Type, &str) -> Option<String>) -> Option<String> {
    let spell = |(index, it): (usize, &Value)| match it.name.as_str() {
        "" => spell(&it.kind, &format!("argument{}", index + 1)),
        name => spell(&it.kind, name),
    };
    signature.parameters.iter().enumerate().map(spell).collect::<Option<Vec<_>>>().map(|all| all.join(", "))
}

/// Whether a record has less padding than its fields would get.
pub fn is_packed(record: &Record) -> bool {
    fn alignment(kind: &Type) -> u64 {
        match items_of(kind).0 {
            Type::Record(record) if is_packed(record) => 1,
            Type::Record(record) => record.fields.iter().map(|it| alignment(&it.kind)).max().unwrap_or(1),
            item => item.size().unwrap_or(1).max(1),
        }
    }
    let mut fields = record.fields.iter().filter(|field| field.bits.is_none());
    fields.any(|field| [field.offset, record.size].iter().any(|it| !it.is_multiple_of(alignment(&field.kind))))
}

/// A type in C's own words, with those of `stdint.h`, and a name or an empty text.
pub fn in_c(kind: &Type, name: &str) -> Option<String> {
    let base = match kind {
        Type::Void => "void".into(),
        Type::Integer(_, Sign::Boolean) => "bool".into(),
        Type::Integer(_, Sign::Character) => "char".into(),
        Type::Integer(size, sign) => {
            format!("{}int{}_t", if *sign == Sign::Signed { "" } else { "u" }, u32::from(*size) * 8)
        }
        Type::Float(4) => "float".into(),
        Type::Float(8) => "double".into(),
        Type::Float(_) => "long double".into(),
        Type::Record(record) => record.name.clone(),
        Type::Array(item, length) => return in_c(item, &format!("{name}[{length}]")),
        _ if is_text(kind) => return Some(format!("const char *{name}")),
        _ if let Some(callback) = callback_of(kind) => {
            return in_c(&callback.result.kind, &format!("(*{name})({})", listed(callback, |it, _| in_c(it, ""))?));
        }
        Type::Pointer(..) => return in_c(scalar_behind(kind).unwrap_or(&Type::Void), &format!("*{name}")),
        Type::Unknown | Type::Function(_) => return None,
    };
    Some(format!("{base} {name}").trim_end().into())
}

/// A function's prototype in C, without a semicolon.
pub fn prototype(name: &str, signature: &Signature, spell: fn(&Type, &str) -> Option<String>) -> Option<String> {
    let more = if signature.is_variadic { ", ..." } else { "" };
    spell(&signature.result.kind, &format!("{name}({}{more})", listed(signature, spell)?))
}
