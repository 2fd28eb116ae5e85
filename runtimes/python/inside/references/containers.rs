//! What the built-in containers hold. Each of their pointers owns a reference.

#![forbid(unsafe_code)]

use core::ops::Range;

use seamsan_host::heap;
use seamsan_host::memory::peek;

use super::super::interpreter;
use super::super::layout::{
    DICT_TABLES, FLAG_IS_DICT, FLAG_IS_LIST, FLAG_IS_TUPLE, ITEMS, OBJECT_SIZE, OBJECT_TYPE, TYPE_FLAGS,
};

/// How much of an object, of a block or of a module's variables is searched for pointers.
pub const MAX_SEARCHED: usize = 4096;

pub fn words(range: Range<usize>) -> impl Iterator<Item = usize> {
    (range.start..range.end.min(range.start + MAX_SEARCHED).saturating_sub(7)).step_by(8).map(peek)
}

fn has_flag(object: usize, flag: usize) -> bool {
    object != 0 && peek(peek(object + OBJECT_TYPE) + TYPE_FLAGS) & flag != 0
}

/// The first ones. Nothing for what is no tuple or list.
pub fn items_of(object: usize) -> impl Iterator<Item = usize> {
    let first = if has_flag(object, FLAG_IS_TUPLE) {
        object + ITEMS + 8 * usize::from(interpreter::get().is_some_and(|it| it.layout.minor >= 14))
    } else if has_flag(object, FLAG_IS_LIST) {
        peek(object + ITEMS)
    } else {
        return words(0..0);
    };
    words(first..first + 8 * peek(object + OBJECT_SIZE).min(MAX_SEARCHED))
}

/// Its first keys and values, among other words. Nothing for what is no dict.
pub fn entries_of(object: usize) -> impl Iterator<Item = usize> {
    let pointers = if has_flag(object, FLAG_IS_DICT) { object + DICT_TABLES..object + DICT_TABLES + 16 } else { 0..0 };
    let tables = words(pointers).filter_map(heap::live_block_at);
    tables.flat_map(|table| words(table.start..table.end())).filter(|&word| heap::is_ours(word))
}

/// False also for a container that has died.
pub fn holds(container: usize, object: usize) -> bool {
    heap::live_block_at(container).is_some() && items_of(container).chain(entries_of(container)).any(|it| it == object)
}
