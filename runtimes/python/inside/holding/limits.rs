//! The containers that take only so many entries.

use alloc::collections::BTreeMap;
use alloc::{string::String, vec, vec::Vec};

use seamsan_host::Limit;
use seamsan_host::heap::{Block, for_each_block};
use seamsan_host::memory::{self, Live, Memory, read_array};

use crate::interpreter::Interpreter;
use crate::layout::{FLAG_IS_DICT, FLAG_IS_LIST, INT_DIGITS, OBJECT_SIZE, OBJECT_TYPE, TYPE_FLAGS, TYPE_NAME};

const TYPE_BASE: usize = 256;
/// Stops a walk through what is no longer a type.
const MAX_BASES: usize = 32;
/// From 3.14 on, this bit beside the sign marks the small integers.
const IMMORTAL_INT: usize = 1 << 2;
const DEQUE: &[u8] = b"collections.deque";
const DEQUE_FIRST_BLOCK: usize = 24;
const DEQUE_LIMIT: usize = 64;
/// A block of a deque has its entries between two links.
const DEQUE_BLOCK_ENTRIES: usize = 64;
const DEQUE_NEXT_BLOCK: usize = 8 + DEQUE_BLOCK_ENTRIES * 8;
const LRU_CACHE: &[u8] = b"functools._lru_cache_wrapper";
const LRU_CACHE_DICT: usize = 72;
const LRU_CACHE_LIMIT: usize = 96;
/// For classes that are written in Python, the attribute with the entries and the one with their limit: the queues of
/// `queue` and `asyncio`, the buffering handlers of `logging`, and the caches of cachetools.
const ATTRIBUTES: [(&str, &str); 4] =
    [("queue", "maxsize"), ("_queue", "_maxsize"), ("buffer", "capacity"), ("_Cache__data", "_Cache__maxsize")];
/// cachetools has its keys in a second container.
const ORDERS_OF_USE: [&str; 4] = ["_LRUCache__order", "_FIFOCache__order", "_LFUCache__links", "_TTLCache__links"];

#[derive(Clone, Copy)]
enum Class {
    Deque,
    LruCache,
    WithAttributes {
        entries: &'static str,
        limit: &'static str,
    },
    /// No instance with attributes has been seen yet. A table that holds the type may look like one without.
    Undecided,
}

fn value_of(attributes: &[(String, usize)], wanted: &str) -> Option<usize> {
    attributes.iter().find(|(name, _)| name == wanted).map(|&(_, value)| value)
}

impl Interpreter {
    /// It looks at every object, since the shortest path to a container may pass its owner by.
    pub fn limits(&self) -> Vec<(Limit, Vec<usize>)> {
        let (mut classes, mut limits) = (BTreeMap::new(), Vec::new());
        for_each_block(|block| {
            let Some(object) = block.is_live().then(|| self.address_of_object_in(&block)).flatten() else { return };
            let class = classes.entry(self.field(object, OBJECT_TYPE)).or_insert_with(|| Some(self.class_of(object)));
            if matches!(class, Some(Class::Undecided)) {
                *class = self.class_by_attributes(object);
            }
            limits.extend(class.and_then(|class| self.limit_of(&block, object, class)));
        });
        limits
    }

    fn class_of(&self, object: usize) -> Class {
        if self.is_instance(object, DEQUE) {
            Class::Deque
        } else if self.is_instance(object, LRU_CACHE) {
            Class::LruCache
        } else {
            Class::Undecided
        }
    }

    fn class_by_attributes(&self, object: usize) -> Option<Class> {
        let attributes = self.attributes(object);
        if attributes.is_empty() {
            return Some(Class::Undecided);
        }
        let has = |name| value_of(&attributes, name).is_some();
        let (entries, limit) = ATTRIBUTES.into_iter().find(|&(entries, limit)| has(entries) && has(limit))?;
        Some(Class::WithAttributes { entries, limit })
    }

    fn limit_of(&self, block: &Block, owner: usize, class: Class) -> Option<(Limit, Vec<usize>)> {
        let (mut parts, limit) = match class {
            Class::Undecided => return None,
            Class::Deque => (vec![owner], self.field(owner, DEQUE_LIMIT) as isize),
            Class::LruCache => {
                (vec![self.field(owner, LRU_CACHE_DICT), owner], self.field(owner, LRU_CACHE_LIMIT) as isize)
            }
            Class::WithAttributes { entries, limit } => {
                let attributes = self.attributes(owner);
                let mut parts = vec![value_of(&attributes, entries)?];
                parts.extend(ORDERS_OF_USE.into_iter().filter_map(|name| value_of(&attributes, name)));
                (parts, self.positive_int(value_of(&attributes, limit)?)?)
            }
        };
        // One without a limit says zero or less.
        let (entries, max_entries) = (self.length(parts[0])? as u64, u64::try_from(limit).ok()?);
        if !(1..=max_entries).contains(&entries) {
            return None;
        }
        if self.is_instance(parts[0], DEQUE) {
            // The module's list of spare blocks keeps stale pointers into this chain.
            let blocks = Live.list(self.field(parts[0], DEQUE_FIRST_BLOCK), DEQUE_NEXT_BLOCK);
            parts.extend(blocks.take((entries as usize).div_ceil(DEQUE_BLOCK_ENTRIES)));
        }
        Some((Limit { container: self.description_of(self.object_in(block)?), entries, max_entries }, parts))
    }

    fn is_instance(&self, object: usize, name: &[u8]) -> bool {
        let base_of = |&kind: &usize| Some(self.field(kind, TYPE_BASE)).filter(|&base| base != 0);
        let kinds = core::iter::successors(Some(self.field(object, OBJECT_TYPE)), base_of).take(MAX_BASES);
        kinds.take_while(|&kind| self.is_type(kind)).any(|kind| memory::string_at(self.field(kind, TYPE_NAME)) == name)
    }

    /// That of a list, a dictionary or a deque, which all keep it in the same place.
    fn length(&self, object: usize) -> Option<usize> {
        let kind = Some(self.field(object, OBJECT_TYPE)).filter(|&kind| self.is_type(kind))?;
        let is_list_or_dict = self.field(kind, TYPE_FLAGS) & (FLAG_IS_LIST | FLAG_IS_DICT) != 0;
        (is_list_or_dict || self.is_instance(object, DEQUE)).then(|| self.field(object, OBJECT_SIZE))
    }

    /// None for one of more than one digit, since a limit of a billion entries is as good as none.
    fn positive_int(&self, object: usize) -> Option<isize> {
        // From 3.12 on, the count of digits lies above three bits for the sign.
        let one_digit = if self.layout.minor < 12 { 1 } else { 1 << 3 };
        let size = self.field(object, OBJECT_SIZE) & !if self.layout.minor < 14 { 0 } else { IMMORTAL_INT };
        let is_positive = self.field(object, OBJECT_TYPE) == self.int_type && size == one_digit;
        is_positive.then(|| u32::from_ne_bytes(read_array(object + self.layout.longer_head + INT_DIGITS)) as isize)
    }
}
