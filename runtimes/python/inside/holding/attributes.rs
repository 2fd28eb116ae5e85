//! The attributes of an instance of a Python class, wherever its version keeps them.

use alloc::{string::String, vec::Vec};

use seamsan_host::heap::is_ours;
use seamsan_host::memory::{peek, read_array};

use crate::interpreter::Interpreter;
use crate::layout::{DICT_TABLES, OBJECT_TYPE, TYPE_FLAGS};

/// More than a class or a module that a person wrote has.
const MAX_ATTRIBUTES: usize = 4096;
const TYPE_DICT_OFFSET: usize = 288;
const FLAG_INLINE_VALUES: usize = 1 << 2;
const FLAG_MANAGED_DICT: usize = 1 << 4;
const FLAG_HEAP_TYPE: usize = 1 << 9;
const FLAG_IS_STRING: usize = 1 << 28;

/// A dictionary's table of keys, and its values if they lie apart from it, or else zero.
type Tables = (usize, usize);

impl Interpreter {
    /// Each name with its value. It is empty for any other object, and in a free-threaded build.
    pub(super) fn attributes(&self, object: usize) -> Vec<(String, usize)> {
        let Some(tables) = self.tables_of(object).filter(|&(keys, _)| is_ours(keys)) else { return Vec::new() };
        self.entries(tables).filter_map(|(key, value)| Some((self.name(key)?, value))).collect()
    }

    /// The key under which a module's dictionary has an object.
    pub(super) fn key_of(&self, dict: usize, object: usize) -> Option<String> {
        let (key, _) = self.entries(self.tables_of_dict(dict)?).find(|&(_, value)| value == object)?;
        self.name(key)
    }

    fn entries(&self, (keys, values): Tables) -> impl Iterator<Item = (usize, usize)> {
        let entries = self.places_of_keys(keys).enumerate().map(move |(index, place)| {
            (peek(place), peek(if values == 0 { place + 8 } else { values.wrapping_add(index * 8) }))
        });
        entries.filter(|&(key, value)| key != 0 && value != 0)
    }

    fn name(&self, key: usize) -> Option<String> {
        let kind = peek(key.wrapping_add(OBJECT_TYPE));
        (self.is_type(kind) && peek(kind + TYPE_FLAGS) & FLAG_IS_STRING != 0).then(|| self.text(key))
    }

    fn tables_of(&self, object: usize) -> Option<Tables> {
        let (kind, minor) = (peek(object + OBJECT_TYPE), self.layout.minor);
        if self.layout.is_free_threaded() || peek(kind + TYPE_FLAGS) & FLAG_HEAP_TYPE == 0 {
            return None;
        }
        let flags = peek(kind + TYPE_FLAGS);
        if minor <= 10 || flags & FLAG_MANAGED_DICT == 0 {
            let offset = Some(peek(kind + TYPE_DICT_OFFSET)).filter(|&offset| offset as isize > 0)?;
            return self.tables_of_dict(peek(object + offset));
        }
        // An instance has no dictionary until one is asked for. Its class has the keys until then.
        let (dict, shared_keys) = (peek(object - 24), peek(kind + if minor == 11 { 872 } else { 880 }));
        match minor {
            11 if dict == 0 => Some((shared_keys, peek(object - 32))),
            12 if dict & 1 != 0 => Some((shared_keys, dict + 1)),
            13.. if dict == 0 && flags & FLAG_INLINE_VALUES != 0 => Some((shared_keys, object + 24)),
            _ => self.tables_of_dict(dict),
        }
    }

    fn tables_of_dict(&self, dict: usize) -> Option<Tables> {
        if !is_ours(dict) {
            return None;
        }
        let values = peek(dict + DICT_TABLES + 8);
        // From 3.13 on, a word of sizes lies before them.
        let header = if values != 0 && self.layout.minor >= 13 { 8 } else { 0 };
        Some((peek(dict + DICT_TABLES), values + header)).filter(|&(keys, _)| is_ours(keys))
    }

    /// The entries follow a header and an index. Each has a key and a value, and may have a hash before them.
    fn places_of_keys(&self, table: usize) -> impl Iterator<Item = usize> {
        let (entries, count, has_hashes) = if self.layout.minor <= 10 {
            let slots = peek(table + 8) as u16 as usize;
            (table + 40 + if slots <= 0xFF { slots } else { 2 * slots }, peek(table + 32), true)
        } else {
            let [_, index_bits, kind] = read_array(table + 8);
            (table + 32 + (1 << index_bits.min(32)), peek(table + 24), kind == 0)
        };
        let hash = if has_hashes { 8 } else { 0 };
        (0..count.min(MAX_ATTRIBUTES)).map(move |index| entries + index * (hash + 16) + hash)
    }
}
