//! jemalloc's `mallctl`, some of whose names take a block or choose an arena.

use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::calls::HeldCall;
use seamsan_host::heap;
use seamsan_host::hooks::{Hook, answer};
use seamsan_host::memory::{peek, read_array, string_at};
use seamsan_host::tables::{Table, hash};

use super::named_heaps;

#[derive(Clone, Copy)]
enum Control {
    /// It is given blocks, and would look them up in a table that lacks the heap's.
    Query,
    NewArena,
    ThreadArena,
}

const CONTROLS: [(&str, Control); 5] = [
    ("arenas.lookup", Control::Query),
    ("experimental.utilization.query", Control::Query),
    ("experimental.utilization.batch_query", Control::Query),
    ("arenas.create", Control::NewArena),
    ("thread.arena", Control::ThreadArena),
];

/// For the numbers that stand for a name, one more than its place in [`CONTROLS`].
static BY_NUMBERS: Table<4> = Table::new();

fn place_of(name: usize) -> Option<usize> {
    let name = string_at(name);
    CONTROLS.iter().position(|(known, _)| known.as_bytes() == name)
}

fn key_of(numbers: usize, count: usize) -> u64 {
    /// Longer names have indexes in them, which a program changes.
    const MAX_PARTS: usize = 3;
    (0..count.min(MAX_PARTS)).fold(count as u64, |key, part| hash((key, peek(numbers + 8 * part))))
}

pub static BY_NAME: Hook =
    Hook { enter: |call, original| before::<1>(call, original, place_of(call.arguments[0])), leave: Some(after::<1>) };

pub static BY_MIB: Hook = Hook {
    enter: |call, original| {
        let known = BY_NUMBERS.value(key_of(call.arguments[0], call.arguments[1]));
        before::<2>(call, original, known.and_then(|it| (it.load(Relaxed) as usize).checked_sub(1)))
    },
    leave: Some(after::<2>),
};

pub static NAME_TO_MIB: Hook = Hook {
    enter: |_, original| original,
    leave: Some(|call| {
        let [name, numbers, count, ..] = call.arguments;
        if let Some(place) = place_of(name).filter(|_| call.result as i32 == 0)
            && let Some(known) = BY_NUMBERS.value(key_of(numbers, peek(count)))
        {
            known.store(place as u32 + 1, Relaxed);
        }
    }),
};

/// From `OLD` on, the arguments are the place for the old value, that of its length, the new value and its length.
fn before<const OLD: usize>(call: &mut HeldCall, original: usize, place: Option<usize>) -> usize {
    let [old, old_length, new, new_length] = core::array::from_fn(|index| call.arguments[OLD + index]);
    call.spare = place.map_or(0, |place| place + 1);
    let has_our_block = || new != 0 && (new..new + new_length).step_by(8).map(peek).any(heap::is_ours);
    if !matches!(place.map(|place| CONTROLS[place].1), Some(Control::Query)) || !has_our_block() {
        return original;
    }
    if old != 0 && old_length != 0 {
        // Zeros stand for the first arena, and for a block that is not worth moving.
        // SAFETY: the caller has given this much room for the result.
        unsafe { core::ptr::write_bytes(old as *mut u8, 0, peek(old_length)) };
    }
    call.spare = 0;
    answer(call, 0)
}

fn after<const OLD: usize>(call: &mut HeldCall) {
    let arena_at = |argument: usize| u32::from_ne_bytes(read_array(call.arguments[argument])) as usize;
    match CONTROLS[call.spare - 1].1 {
        _ if call.result as i32 != 0 => {}
        Control::NewArena if call.arguments[OLD] != 0 => named_heaps::note_new(arena_at(OLD)),
        Control::ThreadArena if call.arguments[OLD + 2] != 0 => named_heaps::note_default(arena_at(OLD + 2)),
        _ => {}
    }
}
