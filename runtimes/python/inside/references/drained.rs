//! Objects in a module's data, such as `None`, a type or a small integer. They can't be freed, but up to 3.11 they are
//! counted. When one has lost its references, the function that has returned it most often without one is to blame.

use alloc::{collections::BTreeMap, format, string::String};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::Caller;
use seamsan_host::memory::{peek, string_at};
use seamsan_host::os::Lock;
use seamsan_host::{holding, hooks, modules, run};

use super::super::interpreter::{self, Interpreter};
use super::super::layout::{OBJECT_TYPE, TYPE_DEALLOC, TYPE_NAME};
use super::ledger::{Entry, count_of};

const SINGLETONS: [(&str, &str); 5] = [
    ("None", "_Py_NoneStruct"),
    ("True", "_Py_TrueStruct"),
    ("False", "_Py_FalseStruct"),
    ("NotImplemented", "_Py_NotImplementedStruct"),
    ("Ellipsis", "_Py_EllipsisObject"),
];
/// In 3.11, small integers and short strings have this count when nothing refers to them.
pub const HIGH_START: isize = 999_999_999;

/// By the object and the function.
static LOSSES: Lock<BTreeMap<(usize, usize), Entry>> = Lock::new(BTreeMap::new());
/// The one that is being reported.
static DRAINED: AtomicUsize = AtomicUsize::new(0);
/// The destructor of types, most of which are not static.
static TYPE_DESTRUCTOR: AtomicUsize = AtomicUsize::new(0);

holding!(fn on_death => |call| {
    if report_if_static(call.arguments[0], call.caller()) { hooks::answer(call, 0) } else { TYPE_DESTRUCTOR.load(Relaxed) }
});

/// A program that uses one of the interpreter's variables has a copy of it, which the interpreter then uses too.
fn variable(symbol: &str) -> Option<usize> {
    modules::loaded().find_map(|module| module.export(symbol))
}

/// These destructors abort or crash. Those of other static objects get as far as the allocator.
pub fn watch_deaths(interpreter: &Interpreter) {
    let replace = |kind: usize| {
        // SAFETY: the slot is a word of a static type, which is writable.
        unsafe { AtomicUsize::from_ptr((kind + TYPE_DEALLOC) as *mut usize) }
            .swap(on_death as *const () as usize, Relaxed)
    };
    if interpreter.layout.is_free_threaded() {
        return;
    }
    if let Some(type_type) = variable("PyType_Type").filter(|&it| peek(it + TYPE_DEALLOC) != 0) {
        TYPE_DESTRUCTOR.store(replace(type_type), Relaxed);
    }
    if interpreter.layout.minor <= 11 {
        for object in SINGLETONS.iter().filter_map(|(_, symbol)| variable(symbol)) {
            replace(peek(object + OBJECT_TYPE));
        }
    }
}

/// For what is about to be destroyed or freed. Returns whether it is a static object, which must then be left alone.
#[cold]
pub fn report_if_static(address: usize, caller: Caller) -> bool {
    let is_dead_object = |it: &Interpreter| peek(address) == 0 && it.is_type(peek(address + OBJECT_TYPE));
    let is_static = modules::known_at(address).is_some() && interpreter::get().is_some_and(is_dead_object);
    if is_static {
        report(address, caller);
    }
    is_static
}

fn report(object: usize, caller: Caller) {
    /// Far from zero and from [`HIGH_START`], so that a process which goes on does not come here again.
    const REFILLED: usize = 1 << 29;
    let name = name_of(object);
    let cure = format!(
        "native code has returned or released {name} without owning a reference, perhaps long before. It needs a \
         Py_INCREF, as in Py_RETURN_NONE. `--own PACKAGE` has a library's functions followed."
    );
    DRAINED.store(object, Relaxed);
    run::invalid_call(caller, "Py_DECREF", &format!("dropped the last reference to {name}"), &cure);
    DRAINED.store(0, Relaxed);
    // SAFETY: the thread holds the GIL, and the object is static.
    unsafe { *(object as *mut usize) = REFILLED };
}

fn name_of(object: usize) -> String {
    let name_of_type = |kind: usize| String::from_utf8_lossy(&string_at(peek(kind + TYPE_NAME))).into_owned();
    match SINGLETONS.iter().find(|(_, symbol)| variable(symbol) == Some(object)) {
        Some((name, _)) => format!("`{name}`"),
        None if interpreter::get().is_some_and(|it| it.is_type(object)) => {
            format!("the type `{}`", name_of_type(object))
        }
        None => format!("a shared `{}` object", name_of_type(peek(object + OBJECT_TYPE))),
    }
}

/// A call has returned a static object, and has not raised its count.
pub fn note_loss(object: usize, loss: Entry, caller: Caller) {
    if let Some(mut losses) = LOSSES.lock() {
        losses.entry((object, loss.function)).and_modify(|known| known.gain += loss.gain).or_insert(loss);
    }
    // Such an object never gets to zero, but it has none of its own references left.
    if (HIGH_START / 10 * 9..=HIGH_START).contains(&count_of(object)) {
        report(object, caller);
    }
}

/// None unless one function has lost far more than any other.
pub fn culprit() -> Option<Entry> {
    let (drained, losses) = (DRAINED.load(Relaxed), LOSSES.try_lock()?);
    let entries = || losses.range((drained, 0)..(drained, usize::MAX)).map(|(_, &entry)| entry);
    let worst = entries().min_by_key(|entry| entry.gain)?;
    entries().all(|entry| entry.function == worst.function || 4 * entry.gain > worst.gain).then_some(worst)
}
