//! What ctypes' objects say of a call. No code of the program's is run to learn it, so an argument that a `from_param` or
//! an `_as_parameter_` of its own converts stays unknown.

use alloc::{string::String, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::call_address;
use seamsan_host::foreign::{Argument, Call, Field, Interface, Items, Sign, Signature, Type, objects};
use seamsan_host::memory::{peek, read_array, string_at};
use seamsan_host::modules;
use seamsan_host::stacks::mix;

use super::arrays;
use super::object::{Borrowed, Object};
use crate::interpreter::Interpreter;
use crate::layout::{INT_DIGITS, OBJECT_SIZE, TYPE_NAME};

/// Offsets in each of ctypes' instances.
const DATA: usize = 16;
const OWNS_DATA: usize = 24;
const DATA_SIZE: usize = 40;
/// In what `byref` returns.
const REFERENCE_VALUE: usize = 32;
/// In a type.
const GET_ATTRIBUTE: usize = 144;
const MEMBERS: usize = 240;
const FLAG_IS_CLASS: usize = 1 << 9;
/// Records and arrays within each other.
const MAX_DEPTH: usize = 12;

/// The type of what `byref` returns, once it has been met, and where that has its object.
static REFERENCE_TYPE: AtomicUsize = AtomicUsize::new(0);
static REFERENCE_OBJECT: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Category {
    Simple,
    Record,
    Array,
    Pointer,
    Function,
}

/// # Safety
/// These must be the first arguments of `tp_call`.
#[inline(always)]
pub unsafe fn before_call(interpreter: &Interpreter, function: usize, arguments: usize) {
    // SAFETY: as the caller promised.
    let (function, arguments) =
        unsafe { (Borrowed::new(interpreter, function), Borrowed::new(interpreter, arguments).members()) };
    let (address, family) = (peek(function.word(DATA)), function.family());
    // `cast` may be called while another call's arguments are converted.
    if super::CTYPES.is_in_module(address) {
        return;
    }
    let shape =
        arguments.clone().fold(mix(address as u64, function.address as u64), |all, it| mix(all, shape(it, family)));
    objects::expect(address, shape, || {
        modules::at(address)?;
        let (mut parameters, mut facts) = (Vec::new(), Vec::new());
        let declared = function.attribute(c"argtypes")?.items().unwrap_or_default();
        let given: Vec<_> = arguments.collect();
        // With `paramflags`, ctypes adds arguments of its own.
        if given.len() < declared.len() {
            parameters.extend(
                declared.iter().map(|kind| convert(**kind, 0).filter(|_| is_plain(**kind)).unwrap_or_default()),
            );
        } else {
            let pairs =
                given.iter().enumerate().map(|(index, &it)| describe(it, declared.get(index).map(|it| **it), family));
            (parameters, facts) = pairs.map(Option::unwrap_or_default).unzip();
        }
        let result = function.attribute(c"restype").and_then(|kind| convert(*kind, 0)).unwrap_or_default();
        Some(Call {
            interface: Interface::Ctypes,
            function: address,
            signature: Signature::new(parameters, result),
            arguments: facts,
        })
    });
}

/// All that [`describe`] goes by. `family` is the base of ctypes' types.
#[inline(always)]
fn shape(argument: Borrowed, family: usize) -> u64 {
    if argument.is_int() {
        return magnitude(argument);
    }
    let kind = argument.kind();
    let more = if argument.family() == family {
        let is_null =
            argument.word(OWNS_DATA) as u32 != 0 && argument.word(DATA_SIZE) == 8 && peek(argument.word(DATA)) == 0;
        u64::from(argument.word(OWNS_DATA) as u32) << 1 | u64::from(is_null)
    } else if let Some(object) = referent(argument) {
        (object.kind().address | object.word(OWNS_DATA) & 1) as u64
    } else {
        0
    };
    mix(kind.address as u64 ^ more.rotate_left(32), with_array(argument, family, arrays::shape).unwrap_or(0))
}

/// 0 if an `int` has at most 31 bits, 1 if 32, and else 2.
#[inline(always)]
fn magnitude(number: Borrowed) -> u64 {
    const DIGIT_BITS: u32 = 30;
    let digits = match number.interpreter.layout.minor {
        ..12 => (number.word(OBJECT_SIZE) as isize).unsigned_abs(),
        _ => number.word(OBJECT_SIZE) >> 3,
    };
    match digits {
        ..2 => 0,
        2 => u64::from((number.word(INT_DIGITS) >> 32 >> (31 - DIGIT_BITS)).min(2) as u32),
        _ => 2,
    }
}

/// The instance to whose start `byref` has made a pointer.
#[inline(always)]
fn referent(argument: Borrowed) -> Option<Borrowed> {
    if REFERENCE_TYPE.load(Relaxed) == 0 {
        learn_reference_type(argument.kind());
    }
    if argument.kind().address != REFERENCE_TYPE.load(Relaxed) {
        return None;
    }
    // SAFETY: the type's own list of members has an object there.
    let object = unsafe { argument.part(REFERENCE_OBJECT.load(Relaxed)) }?;
    // The same type carries converted numbers and strings, whose objects may be too short to have data.
    let is_instance = object.kind().word(crate::layout::TYPE_FLAGS) & FLAG_IS_CLASS != 0 && !object.is_int();
    (is_instance && object.word(DATA) == argument.word(REFERENCE_VALUE)).then_some(object)
}

#[inline(always)]
fn learn_reference_type(kind: Borrowed) {
    const MEMBER_OFFSET: usize = 16;
    let name = kind.word(TYPE_NAME);
    if matches!(read_array(name), [b'C' | b'_']) && string_at(name).ends_with(b"CArgObject") {
        let member = kind.word(MEMBERS);
        if member != 0 && string_at(peek(member)) == b"_obj" {
            REFERENCE_OBJECT.store(peek(member + MEMBER_OFFSET) - kind.interpreter.layout.longer_head, Relaxed);
            REFERENCE_TYPE.store(kind.address, Relaxed);
        }
    }
}

/// Looks at the NumPy array that an argument is, or that NumPy has made it from. Those it keeps as `_arr`.
#[inline(always)]
fn with_array<T>(argument: Borrowed, family: usize, look: impl FnOnce(Borrowed) -> T) -> Option<T> {
    if !arrays::may_exist() {
        return None;
    } else if arrays::is_array(argument) {
        return Some(look(argument));
    }
    let lookup = Lookup::get(argument.interpreter)?;
    let kind = argument.kind();
    // `array.ctypes.data_as(...)`, or `array.ctypes` itself.
    let may_have_one = match argument.family() == family {
        true => argument.word(DATA_SIZE) == size_of::<usize>(),
        false => read_array(kind.word(TYPE_NAME)) == *b"_" && string_at(kind.word(TYPE_NAME)) == b"_ctypes",
    };
    if !may_have_one || kind.word(GET_ATTRIBUTE) != lookup.usual {
        return None;
    }
    let mut found = 0usize;
    // SAFETY: the function takes an object, a name and a place for a new reference, and raises nothing if there is none.
    unsafe {
        if (call_address(lookup.optional, [argument.address, lookup.name, &raw mut found as usize]) as i32) < 0 {
            argument.interpreter.call("PyErr_Clear", []);
        }
        let array = (found != 0).then(|| Borrowed::new(argument.interpreter, found))?;
        let seen = arrays::is_array(array).then(|| look(array));
        call_address(lookup.release, [found]);
        seen
    }
}

/// What looks for `_arr` in each call, and so must not look for these.
struct Lookup {
    usual: usize,
    optional: usize,
    release: usize,
    /// The string is kept for good.
    name: usize,
}

impl Lookup {
    #[inline(always)]
    fn get(interpreter: &Interpreter) -> Option<&'static Self> {
        static LOOKUP: once_cell::race::OnceBox<Option<Lookup>> = once_cell::race::OnceBox::new();
        let find = || {
            let export = |name| interpreter.module.export(name);
            // SAFETY: the thread is attached.
            let new_name = || unsafe { interpreter.call("PyUnicode_FromString", [c"_arr".as_ptr() as usize]) };
            Some(Self {
                usual: export("PyObject_GenericGetAttr")?,
                optional: export("PyObject_GetOptionalAttr").or_else(|| export("_PyObject_LookupAttr"))?,
                release: export("Py_DecRef")?,
                name: seamsan_host::thread::in_checker(new_name).filter(|&name| name != 0)?,
            })
        };
        LOOKUP.get_or_init(|| find().into()).as_ref()
    }
}

/// Whether a declared type converts its arguments as ctypes or NumPy's `ndpointer` do.
fn is_plain(declared: Borrowed) -> bool {
    let Some(converter) = category(declared).and_then(|_| declared.attribute(c"from_param")) else { return false };
    let name = || converter.attribute(c"__qualname__")?.text();
    converter.kind().name().starts_with(b"builtin_") || name().is_some_and(|name| name == "_ndptr.from_param")
}

fn describe(argument: Borrowed, declared: Option<Borrowed>, family: usize) -> Option<(Type, Argument)> {
    let passed = match declared {
        Some(declared) => Some(convert(declared, 0).filter(|_| is_plain(declared))?),
        None => None,
    };
    let is_instance = argument.family() == family;
    let own_category = category(argument.kind()).filter(|_| is_instance);
    let opaque = || (Type::pointer_to(Type::Unknown), Argument::default());
    Some(match passed {
        None | Some(Type::Integer(..)) if argument.is_int() => {
            let given = argument.number().filter(|_| magnitude(argument) > 0);
            (passed.unwrap_or(Type::Integer(4, Sign::Signed)), Argument { given, ..Argument::default() })
        }
        Some(kind) if !matches!(kind, Type::Pointer(..) | Type::Array(..)) => (kind, Argument::default()),
        _ if let Some(described) = with_array(argument, family, arrays::describe) => described,
        _ if let Some(object) = referent(argument) => address_of(object)?,
        _ => match own_category {
            Some(Category::Array) => address_of(argument)?,
            // For a declared pointer, ctypes takes the address of what it points to.
            Some(_) if declared.is_some_and(|it| is_pointer_to(it, argument.kind())) => address_of(argument)?,
            Some(Category::Pointer) if peek(argument.word(DATA)) != 0 => {
                let target = argument.attribute(c"_objects").and_then(|kept| kept.entry(c"1"));
                let is_there = |it: &Object| it.family() == family && it.word(DATA) == peek(argument.word(DATA));
                let is_its = |it: &Object| is_there(it) && is_pointer_to(argument.kind(), it.kind());
                match target.filter(is_its) {
                    Some(target) => address_of(*target)?,
                    None => (convert(argument.kind(), 0)?, Argument::default()),
                }
            }
            Some(Category::Record | Category::Simple) if passed.is_none() => {
                (convert(argument.kind(), 0)?, Argument::default())
            }
            _ => passed.map(|_| opaque())?,
        },
    })
}

fn is_pointer_to(pointer: Borrowed, kind: Borrowed) -> bool {
    let target = pointer.attribute(c"_type_").filter(|_| category(pointer) == Some(Category::Pointer));
    target.is_some_and(|target| kind.lineage().any(|base| base.address == target.address))
}

fn address_of(instance: Borrowed) -> Option<(Type, Argument)> {
    let kind = convert(instance.kind(), 1)?;
    // Other data may be the start of anything, as that of `from_address` or of a pointer's `contents`.
    let room = (instance.word(OWNS_DATA) as u32 != 0).then(|| instance.word(DATA_SIZE) as u64);
    let (kind, items) = match kind {
        Type::Array(_, 0) => (Type::Unknown, Items::Unknown),
        Type::Array(_, 2..) => (kind, Items::Many),
        _ if room == kind.size() => (kind, Items::One),
        _ => (kind, Items::Unknown),
    };
    Some((Type::pointer_to(kind), Argument { room, items, given: None }))
}

fn category(kind: Borrowed) -> Option<Category> {
    kind.lineage().find_map(|base| match base.name().strip_prefix(b"_ctypes.")? {
        b"_SimpleCData" => Some(Category::Simple),
        b"Structure" | b"Union" => Some(Category::Record),
        b"Array" => Some(Category::Array),
        b"_Pointer" => Some(Category::Pointer),
        b"CFuncPtr" | b"PyCFuncPtr" => Some(Category::Function),
        _ => None,
    })
}

/// Only the outermost pointer is followed.
fn convert(kind: Borrowed, depth: usize) -> Option<Type> {
    let inner = || convert(*kind.attribute(c"_type_")?, depth + 1);
    Some(match category(kind).filter(|_| depth < MAX_DEPTH)? {
        Category::Simple => {
            let size = u8::try_from(kind.size_by(c"_ctypes")?).ok()?;
            match kind.attribute(c"_type_")?.text()?.as_str() {
                "b" | "h" | "i" | "l" | "q" | "u" => Type::Integer(size, Sign::Signed),
                "B" | "H" | "I" | "L" | "Q" => Type::Integer(size, Sign::Unsigned),
                "c" => Type::Integer(size, Sign::Character),
                "?" => Type::Integer(size, Sign::Boolean),
                "f" | "d" | "g" => Type::Float(size),
                "P" | "z" | "Z" | "O" => Type::pointer_to(Type::Unknown),
                _ => return None,
            }
        }
        Category::Pointer if depth == 0 => Type::pointer_to(inner().unwrap_or_default()),
        Category::Pointer | Category::Function => Type::pointer_to(Type::Unknown),
        Category::Array => Type::array_of(inner()?, kind.attribute(c"_length_")?.number()?),
        Category::Record => Type::record(
            String::from_utf8_lossy(&kind.name()).into_owned(),
            kind.size_by(c"_ctypes")?,
            fields(kind, depth)?,
        ),
    })
}

/// Those of its bases come first.
fn fields(record: Borrowed, depth: usize) -> Option<Vec<Field>> {
    let mut all = Vec::new();
    for class in record.lineage().collect::<Vec<_>>().into_iter().rev() {
        let members = class.attribute(c"__dict__")?;
        for listed in members.entry(c"_fields_").and_then(|fields| fields.items()).unwrap_or_default() {
            let parts = listed.items()?;
            let (name, bits) = (parts.first()?, parts.get(2).and_then(|bits| bits.number()));
            let descriptor = members.entry_for(**name).filter(|it| it.kind().name().ends_with(b"CField"))?;
            let kind = convert(**parts.get(1)?, depth + 1).unwrap_or_default();
            let offset = descriptor.attribute(c"offset")?.number()?;
            all.push(Field { name: name.text()?, offset, kind, bits: bits.map(|bits| bits as u8) });
        }
    }
    // Of fields with one name, only the last has its offset on record.
    let mut names: Vec<_> = all.iter().map(|field| field.name.clone()).collect();
    names.sort();
    let repeated: Vec<_> = names.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| &pair[0]).collect();
    all.retain(|field| repeated.binary_search(&&field.name).is_err());
    Some(all)
}
