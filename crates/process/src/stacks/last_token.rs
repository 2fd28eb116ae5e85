//! The last token that a thread has worked out. One instruction of an interpreter often allocates and frees many times.

use core::cell::Cell;

/// A frame, and where it stood.
type Position = Cell<(usize, u64)>;

/// All zeros is valid, and holds nothing.
pub struct LastToken<const OWNERS: usize> {
    running: Position,
    owners: [Position; OWNERS],
    token: Cell<u64>,
}

impl<const OWNERS: usize> LastToken<OWNERS> {
    /// The token, if the same frame is running and both it and its owners are still in their places.
    #[inline(always)]
    pub fn get(&self, running: usize, place_of: impl Fn(usize) -> u64) -> Option<u64> {
        if self.running.get() != (running, place_of(running)) {
            return None;
        }
        for (owner, place) in self.owners.each_ref().map(Cell::get) {
            if place_of(owner) != place {
                return None;
            }
        }
        Some(self.token.get())
    }

    #[inline(always)]
    pub fn set(&self, running: usize, owners: [usize; OWNERS], place_of: impl Fn(usize) -> u64, token: u64) {
        self.running.set((running, place_of(running)));
        for (position, owner) in self.owners.iter().zip(owners) {
            position.set((owner, place_of(owner)));
        }
        self.token.set(token);
    }
}
