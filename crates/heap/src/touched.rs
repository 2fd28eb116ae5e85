//! The parts of the heap that were used lately, so that a check costs what was done and not what the heap holds.

use core::sync::atomic::{
    AtomicU32,
    Ordering::{AcqRel, Acquire, Relaxed},
};

/// A link is zero while its part is not listed. Else it is this, or the next part's number plus [`FIRST`].
const END: u32 = 1;
const FIRST: u32 = 2;

/// A set of numbered parts, each of which keeps its own link.
pub struct List(AtomicU32);

impl List {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline(always)]
    pub fn add(&self, number: u32, link: &AtomicU32) {
        if link.load(Relaxed) == 0 && link.compare_exchange(0, END, AcqRel, Acquire).is_ok() {
            let _ = self.0.fetch_update(AcqRel, Acquire, |head| {
                link.store(head.max(END), Relaxed);
                Some(number + FIRST)
            });
        }
    }

    /// Empties the list, if the iterator is run to its end.
    pub fn drain<'a>(&self, link_of: impl Fn(u32) -> &'a AtomicU32) -> impl Iterator<Item = u32> {
        let first = self.0.swap(0, AcqRel).checked_sub(FIRST);
        core::iter::successors(first, move |&number| link_of(number).swap(0, AcqRel).checked_sub(FIRST))
    }
}
