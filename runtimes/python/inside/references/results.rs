//! The old objects that each function has returned lately. A call can't be seen to fetch what it keeps deep in its own
//! structures, but it often returns that again, and then its count before the call is known.

#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::{heap, stacks};

use super::ledger::count_of;

/// Each costs every call a load.
const REMEMBERED: usize = 4;

/// Functions that share a row only crowd out each other's results.
static RESULTS: [[AtomicUsize; REMEMBERED]; 1024] = [const { [const { AtomicUsize::new(0) }; _] }; _];

/// Each object and its count.
#[derive(Clone, Copy)]
pub struct Counts([(usize, isize); REMEMBERED]);

fn row(function: usize) -> &'static [AtomicUsize; REMEMBERED] {
    &RESULTS[function / 16 % RESULTS.len()]
}

/// `call` is the number of the function's call.
pub fn remember(function: usize, call: usize, object: usize) {
    // Not in turn, or a function that returns five objects in a cycle would never meet one again.
    row(function)[stacks::mix(0, call as u64).rotate_left(8) as usize % REMEMBERED].store(object, Relaxed);
}

pub fn counts(function: usize) -> Counts {
    // The pages of one that has died may be closed.
    let is_gone = |object| heap::is_ours(object) && heap::live_block_at(object).is_none();
    Counts(row(function).each_ref().map(|slot| match slot.load(Relaxed) {
        object if object == 0 || is_gone(object) => (0, 0),
        object => (object, count_of(object)),
    }))
}

impl Counts {
    pub fn of(&self, object: usize) -> Option<isize> {
        self.0.iter().find(|&&(known, _)| known == object).map(|&(_, count)| count)
    }
}
