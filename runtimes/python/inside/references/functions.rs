//! Finds the functions of own extensions that Python calls, and puts a hook at the entry of each. No table is changed,
//! since extensions compare the pointers in them.

use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::hooks::{Entry, Hook};
use seamsan_host::memory::{peek, read_array, string_at};
use seamsan_host::modules::{self, Module, Whose};
use seamsan_host::tables::Table;
use seamsan_host::thread;

use super::super::layout::{OBJECT_TYPE, TYPE_DEALLOC, TYPE_NAME};
use super::balance::{self, Arguments, Outcome, Signature};

/// A `PyMethodDef` and a `PyGetSetDef`.
const METHOD: usize = 32;
const PROPERTY: usize = 40;

/// Offsets in a type.
const VECTORCALL_OFFSET: usize = 56;
const REPR: usize = 88;
const AS_SEQUENCE: usize = 104;
const AS_MAPPING: usize = 112;
const CALL: usize = 128;
const ITER: usize = 216;
const NEXT: usize = 224;
const METHODS: usize = 232;
const PROPERTIES: usize = 248;
const INIT: usize = 296;
const NEW: usize = 312;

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
static ARRAY: Hook = hook!(Array, Object);
static ARRAY_AFTER_CLASS: Hook = hook!(ArrayAfterClass, Object);
static INITIALISER: Hook = hook!(Tuple, Status);
static SETTER: Hook = hook!(One, Status);
static DESTRUCTOR: Hook = hook!(None, Death);

fn watch(function: usize, hook: &'static Hook) {
    static WATCHED: Table<256> = Table::new();
    let Some(module) = modules::known_at(function).filter(|module| module.whose == Whose::Own) else { return };
    if WATCHED.value(function as u64).is_some_and(|is_watched| is_watched.swap(1, Relaxed) == 0) {
        // SAFETY: the thread holds the GIL or is loading the module, so none is entering the function.
        thread::in_checker(|| Entry::prepare(module, function, hook).map(|entry| unsafe { entry.install(module) }));
    }
}

/// None if the flags are no method's.
fn hook_of_method(flags: usize) -> Option<&'static Hook> {
    /// Class methods, static methods, and those that stand beside a slot.
    const BINDING: usize = 0x70;
    match flags & !BINDING {
        0x1 | 0x3 => Some(&TUPLE),
        0x4 => Some(&NO_ARGUMENT),
        0x8 => Some(&ONE_ARGUMENT),
        0x80 | 0x82 => Some(&ARRAY),
        0x282 => Some(&ARRAY_AFTER_CLASS),
        _ => None,
    }
}

fn watch_method(method: usize) {
    // The padding behind the flags is unset in a definition on the heap, such as PyO3's.
    hook_of_method(peek(method + 16) as u32 as usize).inspect(|hook| watch(peek(method + 8), hook));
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
    let slots = [(TYPE_DEALLOC, &DESTRUCTOR), (INIT, &INITIALISER), (NEW, &TUPLE), (CALL, &TUPLE)];
    slots
        .into_iter()
        .chain([REPR, ITER, NEXT].map(|slot| (slot, &NO_ARGUMENT)))
        .for_each(|(slot, hook)| watch(peek(kind + slot), hook));
    // `sq_item` and `mp_subscript`.
    table(AS_SEQUENCE, 8).nth(3).inspect(|&slot| watch(peek(slot), &NO_ARGUMENT));
    table(AS_MAPPING, 8).nth(1).inspect(|&slot| watch(peek(slot), &ONE_ARGUMENT));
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
        watch(peek(value + peek(kind + VECTORCALL_OFFSET)), &ARRAY);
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
