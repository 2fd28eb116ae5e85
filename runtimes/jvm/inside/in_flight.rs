//! A thread may be suspended just as a compiled method returns. No frame then has the result, and the walk of the heap
//! misses it with all that it holds. So the top of each stack is searched for what looks like a reference.

#![forbid(unsafe_code)]

use alloc::vec::Vec;
use core::ops::Range;

use seamsan_host::memory::{peek, read_array};

use super::hotspot::JavaHeap;

/// The JVM's own frames above a suspended method take about 10 KiB.
const TOP_OF_STACK: usize = 32 << 10;
/// An object's size is not known. Most that hold a handle are smaller.
const OBJECT: usize = 64;
/// A result is new, and so is small. More would hide the leaks of garbage that a stale word leads to.
const MAX_DEPTH: usize = 3;
const MAX_OBJECTS: usize = 512;

pub fn objects(heap: &JavaHeap, stack: Range<usize>, is_readable: &dyn Fn(&Range<usize>) -> bool) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let add = |found: &mut Vec<Range<usize>>, address: usize| {
        let object = address..address.saturating_add(OBJECT);
        let is_object = heap.range.contains(&address) && address.is_multiple_of(8) && is_readable(&object);
        if is_object && found.len() < MAX_OBJECTS && !found.contains(&object) {
            found.push(object);
        }
    };
    for place in (stack.start.next_multiple_of(8)..stack.end.min(stack.start + TOP_OF_STACK)).step_by(8) {
        add(&mut found, peek(place));
    }
    let mut searched = 0;
    for _ in 1..MAX_DEPTH {
        for index in core::mem::replace(&mut searched, found.len())..found.len() {
            for field in found[index].clone().step_by(4) {
                add(&mut found, peek(field));
                add(&mut found, heap.expand(u32::from_ne_bytes(read_array(field))));
            }
        }
    }
    found
}
