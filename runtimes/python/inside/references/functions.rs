//! Finds the functions of own extensions that Python calls, and puts a hook at the entry of each. No table is changed,
//! since extensions compare the pointers in them.

use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::hooks::{Callers, Entry, Hook};
use seamsan_host::memory::{peek, read_array, string_at};
use seamsan_host::modules::{self, Module, Whose};
use seamsan_host::tables::Table;
use seamsan_host::thread;

use super::super::layout::{OBJECT_TYPE, TYPE_DEALLOC, TYPE_NAME};
use super::balance;
use super::call::{Arguments, Outcome, Signature};

/// A `PyMethodDef` and a `PyGetSetDef`.
const METHOD: usize = 32;
const PROPERTY: usize = 40;

/// Offsets in a type.
const VECTORCALL_OFFSET: usize = 56;
const AS_NUMBER: usize = 96;
const AS_SEQUENCE: usize = 104;
const AS_MAPPING: usize = 112;
const AS_BUFFER: usize = 160;
const METHODS: usize = 232;
const PROPERTIES: usize = 248;

macro_rules! hook {
    ($arguments:ident, $outcome:ident) => {
        Hook {
            enter: |call, original| {
                balance::enter(call, Signature { arguments: Arguments::$arguments, outcome: Outcome::$outcome });
                original
            },
            leave: Some(balance::leave),
        }
    };
}

static NO_ARGUMENT: Hook = hook!(None, Object);
static ONE_ARGUMENT: Hook = hook!(One, Object);
static TUPLE: Hook = hook!(Tuple, Object);
static TUPLE_AND_DICT: Hook = hook!(TupleAndDict, Object);
static ARRAY: Hook = hook!(Array, Object);
static ARRAY_AND_NAMES: Hook = hook!(ArrayAndNames, Object);
static CLASS_ARRAY_AND_NAMES: Hook = hook!(ClassArrayAndNames, Object);
static INITIALISER: Hook = hook!(TupleAndDict, Status);
static SETTER: Hook = hook!(One, Status);
static KEY_SETTER: Hook = hook!(Two, Status);
static INDEX_SETTER: Hook = hook!(AfterIndex, Status);
static EXPORTER: Hook = hook!(None, Buffer);
static DESTRUCTOR: Hook = hook!(None, Death);

/// A type's functions that handle objects, by their offsets.
static TYPE_SLOTS: [(&[usize], &Hook); 6] = [
    (&[TYPE_DEALLOC], &DESTRUCTOR),
    // repr, str, iter and iternext.
    (&[88, 136, 216, 224], &NO_ARGUMENT),
    // getattro and richcompare.
    (&[144, 200], &ONE_ARGUMENT),
    // setattro.
    (&[152], &KEY_SETTER),
    // call and new.
    (&[128, 312], &TUPLE_AND_DICT),
    // init.
    (&[296], &INITIALISER),
];

/// The same for those in its tables, by their indexes.
static TABLE_SLOTS: [(usize, &[usize], &Hook); 9] = [
    (AS_NUMBER, &[6, 7, 8, 10, 16, 18, 33], &NO_ARGUMENT),
    (
        AS_NUMBER,
        &[0, 1, 2, 3, 4, 5, 11, 12, 13, 14, 15, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 34, 35],
        &ONE_ARGUMENT,
    ),
    // repeat, item and inplace_repeat.
    (AS_SEQUENCE, &[2, 3, 9], &NO_ARGUMENT),
    // concat and inplace_concat.
    (AS_SEQUENCE, &[1, 8], &ONE_ARGUMENT),
    (AS_SEQUENCE, &[5], &INDEX_SETTER),
    // contains.
    (AS_SEQUENCE, &[7], &SETTER),
    (AS_MAPPING, &[1], &ONE_ARGUMENT),
    (AS_MAPPING, &[2], &KEY_SETTER),
    (AS_BUFFER, &[0], &EXPORTER),
];

fn watch(function: usize, hook: &'static Hook) {
    static WATCHED: Table<256> = Table::new();
    let Some(module) = modules::known_at(function).filter(|module| module.whose == Whose::Own) else { return };
    if WATCHED.value(function as u64).is_some_and(|is_watched| is_watched.swap(1, Relaxed) == 0) {
        // The interpreter reaches a destructor by a jump, so that seems to come from whoever dropped the reference.
        let callers = if core::ptr::eq(hook, &DESTRUCTOR) { Callers::All } else { Callers::AllButDirect };
        thread::in_checker(|| {
            // SAFETY: the thread holds the GIL or is loading the module, so none is entering the function.
            Entry::prepare(module, function, hook, callers).map(|entry| unsafe { entry.install(module) })
        });
    }
}

/// None if the flags are no method's.
fn hook_of_method(flags: usize) -> Option<&'static Hook> {
    /// Class methods, static methods, and those that stand beside a slot.
    const BINDING: usize = 0x70;
    match flags & !BINDING {
        0x1 => Some(&TUPLE),
        0x3 => Some(&TUPLE_AND_DICT),
        0x4 => Some(&NO_ARGUMENT),
        0x8 => Some(&ONE_ARGUMENT),
        0x80 => Some(&ARRAY),
        0x82 => Some(&ARRAY_AND_NAMES),
        0x282 => Some(&CLASS_ARRAY_AND_NAMES),
        _ => None,
    }
}

fn watch_method(method: usize) {
    // The padding behind the flags is unset in a definition on the heap, such as PyO3's.
    if let Some(hook) = hook_of_method(peek(method + 16) as u32 as usize) {
        watch(peek(method + 8), hook);
    }
}

/// Cython makes its functions without the C API, so their definitions are known by their shape. Another table may have
/// that shape, which does no harm: a hook leaves a call alone that does not come from the interpreter.
pub fn find_in_data(module: &Module) {
    const MAX_DATA: usize = 1 << 20;
    let protection = |address| module.segment_at(address).map(|&(_, protection)| protection);
    let is_name = |text| protection(text).is_some() && matches!(read_array(text), [b'A'..=b'Z' | b'a'..=b'z' | b'_']);
    let is_code = |function| protection(function).is_some_and(|it| it & libc::PROT_EXEC != 0);
    let data = module.segments.iter().filter(|(_, protection)| protection & libc::PROT_WRITE != 0);
    let places = data.flat_map(|(range, _)| {
        (range.start.next_multiple_of(8)..range.end.saturating_sub(METHOD)).take(MAX_DATA).step_by(8)
    });
    places
        .filter(|&it| hook_of_method(peek(it + 16)).is_some() && is_code(peek(it + 8)) && is_name(peek(it)))
        .for_each(watch_method);
}

fn watch_type(kind: usize) {
    if kind == 0 {
        return;
    }
    let table = |slot, size| {
        Some(peek(kind + slot)).filter(|&it| it != 0).into_iter().flat_map(move |start| (start..).step_by(size))
    };
    for &(offsets, hook) in &TYPE_SLOTS {
        offsets.iter().for_each(|offset| watch(peek(kind + offset), hook));
    }
    for &(slot, indexes, hook) in &TABLE_SLOTS {
        indexes.iter().filter_map(|&index| table(slot, 8).nth(index)).for_each(|place| watch(peek(place), hook));
    }
    table(METHODS, METHOD).take_while(|&method| peek(method) != 0).for_each(watch_method);
    for property in table(PROPERTIES, PROPERTY).take_while(|&property| peek(property) != 0) {
        watch(peek(property + 8), &NO_ARGUMENT);
        watch(peek(property + 16), &SETTER);
    }
}

/// nanobind's functions are objects of its own types, each with a pointer to one of its dispatchers.
fn watch_attribute(value: usize) {
    let kind = if value == 0 { return } else { peek(value + OBJECT_TYPE) };
    if peek(kind + VECTORCALL_OFFSET) != 0
        && [&b"nanobind.nb_func"[..], b"nanobind.nb_method"].contains(&&string_at(peek(kind + TYPE_NAME))[..])
    {
        watch(peek(value + peek(kind + VECTORCALL_OFFSET)), &ARRAY_AND_NAMES);
    }
}

const fn after(leave: fn(&mut seamsan_host::calls::HeldCall)) -> Hook {
    Hook { enter: |_, function| function, leave: Some(leave) }
}

static READIES_TYPE: Hook = after(|call| watch_type(call.arguments[0]));
static ADDS_TYPE: Hook = after(|call| watch_type(call.arguments[1]));
static MAKES_TYPE: Hook = after(|call| watch_type(call.result));
static MAKES_FUNCTION: Hook = after(|call| watch_method(call.arguments[0]));

static SETS_ATTRIBUTE: Hook =
    Hook { enter: |call, function| (watch_attribute(call.arguments[2]), function).1, leave: None };

/// For the functions of the C API that are given functions.
pub fn hook_for(name: &[u8]) -> Option<&'static Hook> {
    match name {
        b"PyType_Ready" => Some(&READIES_TYPE),
        b"PyObject_SetAttr" => Some(&SETS_ATTRIBUTE),
        b"PyModule_AddType" => Some(&ADDS_TYPE),
        b"PyCFunction_NewEx" | b"PyCMethod_New" => Some(&MAKES_FUNCTION),
        _ => name.starts_with(b"PyType_From").then_some(&MAKES_TYPE),
    }
}
