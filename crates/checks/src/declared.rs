//! What a program has declared through LeakSanitizer's interface: blocks that are no leaks, and memory that holds pointers.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

use seamsan_heap::StackId;
use seamsan_platform::lock::Lock;

use crate::thread;

#[derive(Default)]
struct Declared {
    /// Each with its stack, which tells it from a later block at the same address.
    blocks: BTreeMap<usize, StackId>,
    roots: Vec<Range<usize>>,
}

static DECLARED: Lock<Declared> = Lock::new(Declared { blocks: BTreeMap::new(), roots: Vec::new() });

/// A scan does not stop a thread that is in the checker, so it never meets the lock held.
fn change(edit: impl FnOnce(&mut Declared)) {
    thread::current().in_checker(|| DECLARED.lock().map(|mut declared| edit(&mut declared)));
}

pub fn ignore_block(address: usize) {
    if let Some(block) = seamsan_heap::live_block_at(address) {
        change(|declared| _ = declared.blocks.insert(block.start, block.alloc_stack));
    }
}

pub fn add_root(range: Range<usize>) {
    change(|declared| declared.roots.push(range));
}

pub fn remove_root(range: Range<usize>) {
    change(|declared| _ = declared.roots.iter().position(|root| *root == range).map(|at| declared.roots.remove(at)));
}

/// Ignores the blocks that this thread allocates until as many calls of [`enable`] have followed.
pub fn disable() {
    thread::current().sampler.change_ignoring(1);
}

pub fn enable() {
    thread::current().sampler.change_ignoring(-1);
}

/// The ignored blocks and the declared roots.
pub(crate) fn all() -> (Vec<usize>, Vec<Range<usize>>) {
    let Some(declared) = DECLARED.try_lock() else { return Default::default() };
    let is_same = |start, stack| seamsan_heap::live_block_at(start).is_some_and(|block| block.alloc_stack == stack);
    let blocks = declared.blocks.iter().filter(|&(&start, &stack)| is_same(start, stack)).map(|(&start, _)| start);
    (blocks.collect(), declared.roots.clone())
}
