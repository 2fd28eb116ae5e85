//! `None`, `True` and `False`, which are counted up to 3.11. When one dies, the function that has returned it most often
//! without a reference is to blame.

use alloc::{collections::BTreeMap, format};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::peek;
use seamsan_host::os::Lock;
use seamsan_host::run;

use super::super::interpreter::Interpreter;
use super::super::layout::{OBJECT_TYPE, TYPE_DEALLOC};
use super::ledger::{Deed, Entry, count_of};

const NAMES: [(&str, &str); 3] = [("None", "_Py_NoneStruct"), ("True", "_Py_TrueStruct"), ("False", "_Py_FalseStruct")];

/// Zeros if they are immortal.
static OBJECTS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; _];
/// By the object and the function.
static BALANCES: Lock<BTreeMap<(usize, usize), Entry>> = Lock::new(BTreeMap::new());
/// The one whose death is being reported.
static DEAD: AtomicUsize = AtomicUsize::new(0);

static BEFORE_DEATH: Hook = Hook {
    enter: |call, destructor| {
        if let Some(((name, _), _)) =
            NAMES.iter().zip(&OBJECTS).find(|(_, object)| object.load(Relaxed) == call.arguments[0])
        {
            DEAD.store(call.arguments[0], Relaxed);
            let cure = format!(
                "native code has returned or released `{name}` without owning a reference. Use Py_RETURN_NONE and its like."
            );
            run::invalid_call(call.caller(), "Py_DECREF", &format!("dropped the last reference to `{name}`"), &cure);
            DEAD.store(0, Relaxed);
        }
        destructor
    },
    leave: None,
};

pub fn watch_deaths(interpreter: &Interpreter) {
    let objects = NAMES.iter().filter(|_| interpreter.layout.minor <= 11).map_while(|(_, symbol)| {
        // A program that uses one has a copy of it, which the interpreter then uses too.
        seamsan_host::modules::loaded().find_map(|module| module.export(symbol))
    });
    for (index, object) in objects.enumerate() {
        OBJECTS[index].store(object, Relaxed);
        // SAFETY: the slot is a word of a static type, which is writable.
        let slot = unsafe { AtomicUsize::from_ptr((peek(object + OBJECT_TYPE) + TYPE_DEALLOC) as *mut usize) };
        // `True` and `False` share their type.
        if let Some(stub) =
            (index < 2 && slot.load(Relaxed) != 0).then(|| hooks::hooked(slot.load(Relaxed), &BEFORE_DEATH)).flatten()
        {
            slot.store(stub, Relaxed);
        }
    }
}

pub fn counts() -> [isize; 3] {
    OBJECTS.each_ref().map(|object| Some(object.load(Relaxed)).filter(|&it| it != 0).map_or(0, count_of))
}

pub fn note_result(result: usize, before: [isize; 3], function: usize, frame: impl FnOnce() -> Option<u64>) {
    let Some(index) = OBJECTS.iter().position(|object| result != 0 && object.load(Relaxed) == result) else { return };
    let gain = count_of(result) - before[index] - 1;
    if let Some(mut balances) = (gain != 0).then(|| BALANCES.lock()).flatten() {
        balances.entry((result, function)).or_insert_with(|| Entry::new(Deed::Returned, 0, function, frame())).gain +=
            gain;
    }
}

/// None unless one function has lost far more than any other.
pub fn culprit() -> Option<Entry> {
    let (dead, balances) = (DEAD.load(Relaxed), BALANCES.try_lock()?);
    let entries = || balances.range((dead, 0)..(dead, usize::MAX)).map(|(_, &entry)| entry);
    let worst = entries().min_by_key(|entry| entry.gain).filter(|entry| entry.gain < 0)?;
    entries().all(|entry| entry.function == worst.function || 4 * entry.gain > worst.gain).then_some(worst)
}
