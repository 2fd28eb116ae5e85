//! What a P/Invoke passes to C. Whatever the marshaller converts in a way that is not known here is [`Type::Unknown`].

use seamsan_wire::foreign::{Argument, Field, Items, Sign, Signature, Type};

use super::bytes::Bytes;
use super::metadata::{
    ASSEMBLY, CLASS_LAYOUT, CUSTOM_ATTRIBUTE, FIELD, FIELD_LAYOUT, FIELD_MARSHAL, MEMBER_REF, Metadata, PARAM,
    TYPE_DEF, TYPE_REF, TYPE_SPEC, Token,
};

/// Structures within structures are followed so far, which also ends a cycle.
const MAX_DEPTH: usize = 8;

/// A type as a signature has it.
enum Managed {
    Boolean,
    Character,
    /// It is passed as it is.
    Plain(Type),
    Pointer(Box<Managed>),
    Reference(Box<Managed>),
    Array(Box<Managed>),
    /// A string, a delegate, a `SafeHandle` or another class.
    Object,
    Value(Token),
}

/// None for a generic type and the like, behind which the signature can't be read.
fn read_type(signature: &mut Bytes, depth: usize) -> Option<Managed> {
    if depth >= MAX_DEPTH {
        return None;
    }
    let inner = |signature: &mut Bytes| read_type(signature, depth + 1).map(Box::new);
    let token = |signature: &mut Bytes| {
        let coded = signature.compressed()?;
        Some(Token { table: *[TYPE_DEF, TYPE_REF, TYPE_SPEC].get(coded & 3)?, row: coded >> 2 })
    };
    let integer =
        |size, code: usize| Type::Integer(size, if code.is_multiple_of(2) { Sign::Signed } else { Sign::Unsigned });
    Some(match signature.number(1)? {
        0x01 => Managed::Plain(Type::Void),
        0x02 => Managed::Boolean,
        0x03 => Managed::Character,
        code @ 0x04..=0x0B => Managed::Plain(integer(1 << ((code - 0x04) / 2), code)),
        0x0C => Managed::Plain(Type::Float(4)),
        0x0D => Managed::Plain(Type::Float(8)),
        0x0E => Managed::Object,
        0x0F => Managed::Pointer(inner(signature)?),
        0x10 => Managed::Reference(inner(signature)?),
        0x11 => Managed::Value(token(signature)?),
        0x12 => token(signature).map(|_| Managed::Object)?,
        code @ (0x18 | 0x19) => Managed::Plain(integer(8, code)),
        0x1B => read_method(signature, depth + 1).map(|_| Managed::Plain(Type::pointer_to(Type::Void)))?,
        0x1D => Managed::Array(inner(signature)?),
        // A modifier, which changes nothing that is passed.
        0x1F | 0x20 => token(signature).and_then(|_| read_type(signature, depth + 1))?,
        _ => return None,
    })
}

/// The result, and then the parameters.
fn read_method(signature: &mut Bytes, depth: usize) -> Option<Vec<Managed>> {
    const VARIADIC: usize = 5;
    signature.number(1).filter(|convention| convention & 0xF != VARIADIC)?;
    (0..=signature.compressed()?).map(|_| read_type(signature, depth)).collect()
}

pub fn signature(metadata: &Metadata, method: Token) -> Option<(Signature, Vec<Argument>)> {
    /// Without it, the runtime takes the result for an HRESULT and adds a parameter.
    const PRESERVES_SIGNATURE: usize = 0x80;
    const IN_OR_OUT: usize = 3;
    const OUT: usize = 2;
    metadata.number(method, 1).filter(|flags| flags & PRESERVES_SIGNATURE != 0)?;
    let converts = !has_attribute(metadata, Token { table: ASSEMBLY, row: 1 }, "DisableRuntimeMarshallingAttribute");
    let marshaller = Marshaller { metadata, converts, depth: 0 };
    let rows: Vec<_> = metadata.owned(method, 5)?.map(|row| Token { table: PARAM, row }).collect();
    let describe = |(place, managed): (usize, &Managed)| {
        let row = rows.iter().copied().find(|&row| metadata.number(row, 1) == Some(place));
        let kind = marshaller.native(managed, row);
        let is_out = row.and_then(|row| metadata.number(row, 0)).is_some_and(|flags| flags & IN_OR_OUT == OUT);
        // A `ref` may be to an array's first item, or into C's own memory.
        let argument = match (managed, &kind) {
            (Managed::Reference(_), Type::Pointer(target, _)) if is_out => {
                Argument { items: Items::One, room: target.size(), given: None }
            }
            _ => Argument::default(),
        };
        (kind, argument)
    };
    let types = read_method(&mut metadata.blob(method, 4)?, 0)?;
    let mut values = types.iter().enumerate().map(describe);
    let (result, _) = values.next()?;
    let (parameters, arguments): (Vec<_>, _) = values.unzip();
    Some((Signature::new(parameters, result), arguments))
}

fn has_attribute(metadata: &Metadata, owner: Token, name: &str) -> bool {
    let class_of = |attribute| {
        let constructor = metadata.target(attribute, 1).filter(|constructor| constructor.table == MEMBER_REF)?;
        metadata.type_name(metadata.target(constructor, 0)?)
    };
    metadata.referring(CUSTOM_ATTRIBUTE, 0, owner).filter_map(class_of).any(|(_, class)| class == name)
}

#[derive(Clone, Copy)]
struct Marshaller<'a> {
    metadata: &'a Metadata<'a>,
    /// If not, C gets the bytes that managed code has.
    converts: bool,
    depth: usize,
}

impl Marshaller<'_> {
    /// `row` is the parameter or the field, which may have a `MarshalAs`.
    fn native(self, managed: &Managed, row: Option<Token>) -> Type {
        /// `UnmanagedType`'s `Bool`, `I1` and `U1`.
        const BOOL: usize = 2;
        const BYTES: [usize; 2] = [3, 4];
        let marshal_as = row.and_then(|row| self.metadata.referring(FIELD_MARSHAL, 0, row).next());
        let wish = marshal_as.filter(|_| self.converts).and_then(|it| self.metadata.blob(it, 1)?.number(1));
        let is_field = row.is_some_and(|row| row.table == FIELD);
        match (managed, wish) {
            (Managed::Reference(target), _) => Type::pointer_to(self.native(target, row)),
            (Managed::Boolean, None | Some(BOOL)) if self.converts => Type::Integer(4, Sign::Signed),
            (Managed::Boolean, _) if wish.is_none_or(|wish| BYTES.contains(&wish)) => Type::Integer(1, Sign::Boolean),
            (Managed::Character, None) if !self.converts => Type::Integer(2, Sign::Unsigned),
            // In a structure, these may be laid out in place.
            (Managed::Object | Managed::Array(_), _) if is_field => Type::Unknown,
            (Managed::Array(item), None) if matches!(**item, Managed::Plain(_) | Managed::Value(_)) => {
                Type::pointer_to(self.native(item, None))
            }
            (Managed::Object | Managed::Array(_), _) => Type::pointer_to(Type::Void),
            (Managed::Pointer(_), None) if is_field => Type::pointer_to(Type::Void),
            (Managed::Pointer(target), None) => Type::pointer_to(Self { converts: false, ..self }.native(target, None)),
            (Managed::Plain(kind), None) => kind.clone(),
            (Managed::Value(kind), None) => self.value(*kind).unwrap_or_default(),
            _ => Type::Unknown,
        }
    }

    /// An enumeration or a structure of this assembly, if all its fields are known.
    fn value(self, kind: Token) -> Option<Type> {
        const LAYOUT: usize = 0x18;
        const EXPLICIT: usize = 0x10;
        const STATIC: usize = 0x10;
        let (metadata, inner) = (self.metadata, Self { depth: self.depth + 1, ..self });
        if kind.table != TYPE_DEF || self.depth >= MAX_DEPTH {
            return None;
        }
        let rows = metadata.owned(kind, 4)?.map(|row| Token { table: FIELD, row });
        let rows = rows.filter(|&row| metadata.number(row, 0).is_some_and(|flags| flags & STATIC == 0));
        let typed = |row| Some((row, inner.native(&read_type(&mut metadata.blob(row, 2)?.at(1)?, 0)?, Some(row))));
        let mut typed: Vec<_> = rows.map(typed).collect::<Option<_>>()?;
        if metadata.type_name(metadata.target(kind, 3)?)? == ("System", "Enum") {
            return typed.pop().map(|(_, underlying)| underlying);
        }
        let layout = Some(metadata.number(kind, 0)? & LAYOUT).filter(|&layout| layout != 0)?;
        let class_layout = metadata.referring(CLASS_LAYOUT, 2, kind).next();
        let [packing, least] =
            [0, 1].map(|it| class_layout.and_then(|row| metadata.number(row, it)).unwrap_or(0) as u64);
        if has_attribute(metadata, kind, "UnsafeValueTypeAttribute") {
            // The compiler makes such a structure for a `fixed` buffer.
            let (_, item) = typed.pop()?;
            return least.checked_div(item.size()?).map(|length| Type::array_of(item, length));
        }
        // One without fields stands for an opaque type.
        if typed.is_empty() || has_attribute(metadata, kind, "InlineArrayAttribute") {
            return None;
        }
        let (mut fields, mut end, mut alignment) = (Vec::new(), 0u64, 1);
        for (row, kind) in typed {
            let own_alignment = alignment_of(&kind, packing)?;
            let offset = match layout {
                EXPLICIT => metadata.number(metadata.referring(FIELD_LAYOUT, 1, row).next()?, 0)? as u64,
                _ => end.next_multiple_of(own_alignment),
            };
            (end, alignment) = (end.max(offset + kind.size()?), alignment.max(own_alignment));
            // A property's field is named `<Width>k__BackingField`.
            let name = metadata.text(row, 1)?.trim_start_matches('<').split('>').next()?.into();
            fields.push(Field { name, offset, kind, bits: None });
        }
        let size = if least == 0 { end.next_multiple_of(alignment) } else { end.max(least) };
        // The alignment of a packed structure would be lost in the one around it.
        if packing != 0 && packing < 8 && self.depth != 0 {
            return None;
        }
        Some(Type::record(metadata.text(kind, 1)?.into(), size, fields))
    }
}

fn alignment_of(kind: &Type, packing: u64) -> Option<u64> {
    let natural = match kind {
        Type::Array(item, _) => alignment_of(item, 0)?,
        Type::Record(record) => record.fields.iter().map(|field| alignment_of(&field.kind, 0)).max()??,
        scalar => scalar.size()?,
    };
    Some(if packing == 0 { natural } else { natural.min(packing) })
}
