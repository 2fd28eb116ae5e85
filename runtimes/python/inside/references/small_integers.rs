//! References that a function keeps to small integers. Those are shared, and counted up to 3.11, so no memory is lost
//! by them. But the same function loses every other object that it is given.

#![forbid(unsafe_code)]

use alloc::{collections::BTreeMap, vec::Vec};

use seamsan_host::PointerCounts;
use seamsan_host::calls::Caller;
use seamsan_host::heap::{self, Block, Call, DEFAULT_ALIGN, Family, Role};
use seamsan_host::memory::{peek, read_array};
use seamsan_host::os::Lock;

use super::super::interpreter::{self, Interpreter};
use super::super::layout::{INT_DIGITS, OBJECT_SIZE, OBJECT_TYPE};
use super::drained::HIGH_START;
use super::ledger::{Entry, count_of};

/// Libraries lose a few references to 0 and 1 as they start.
const LEAST_SURPLUS: isize = 64;

/// A finding needs a block, so each function that keeps references gets one which stands for the integers.
static STAND_IN: Family = Family::new("PyLong_FromLong", "Py_DECREF", "a small `int` object", Role::General);

struct Keeper {
    entry: Entry,
    stand_in: usize,
    /// By the object.
    gains: BTreeMap<usize, isize>,
}

/// By the function.
static KEEPERS: Lock<BTreeMap<usize, Keeper>> = Lock::new(BTreeMap::new());

pub fn is_one(interpreter: &Interpreter, object: usize) -> bool {
    const LARGEST: u32 = 256;
    let is_small = || match peek(object + OBJECT_SIZE) {
        0 => true,
        1 => u32::from_ne_bytes(read_array(object + INT_DIGITS)) <= LARGEST,
        _ => false,
    };
    interpreter.layout.minor <= 11 && object != 0 && peek(object + OBJECT_TYPE) == interpreter.int_type && is_small()
}

pub fn stands_for_some(block: &Block) -> bool {
    STAND_IN.number() != 0 && block.family == STAND_IN.number()
}

pub fn note_kept(object: usize, entry: Entry, caller: Caller) {
    let Some(mut keepers) = KEEPERS.lock() else { return };
    let keeper = keepers.entry(entry.function).or_insert_with(|| {
        STAND_IN.register();
        let stand_in = Call::new(&STAND_IN, caller).allocate(INT_DIGITS + size_of::<u32>(), DEFAULT_ALIGN);
        Keeper { entry, stand_in, gains: BTreeMap::new() }
    });
    *keeper.gains.entry(object).or_default() += entry.gain;
}

/// Each function whose every gain is still there with no pointer for it, and its block.
pub fn keepers(count: &mut dyn FnMut(&mut PointerCounts)) -> Vec<(Entry, usize)> {
    let Some((keepers, interpreter)) = KEEPERS.try_lock().zip(interpreter::get()) else { return Vec::new() };
    let suspects: Vec<_> = keepers.values().filter(|it| it.gains.values().sum::<isize>() >= LEAST_SURPLUS).collect();
    if suspects.is_empty() {
        return Vec::new();
    }
    let mut pointers: PointerCounts =
        suspects.iter().flat_map(|it| it.gains.keys()).map(|&object| (object, 0)).collect();
    count(&mut pointers);
    // The constants of frozen modules own no reference.
    for word in (interpreter.data.start.next_multiple_of(8)..interpreter.data.end).step_by(8).map(peek) {
        pointers.entry(word).and_modify(|count| *count = count.saturating_sub(1));
    }
    let surplus = |object: usize| {
        let start = if interpreter.layout.minor == 11 { HIGH_START } else { 1 };
        let is_freed = heap::is_ours(object) && heap::live_block_at(object).is_none();
        if is_freed { 0 } else { count_of(object) - start - pointers[&object] as isize }
    };
    // A stale word may count as a pointer.
    let has_kept_all = |keeper: &&Keeper| keeper.gains.iter().all(|(&object, &gain)| 4 * surplus(object) >= 3 * gain);
    suspects.into_iter().filter(has_kept_all).map(|keeper| (keeper.entry, keeper.stand_in)).collect()
}
