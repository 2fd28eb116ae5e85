//! The last token that a thread has worked out. One instruction of an interpreter often allocates and frees many times.

use core::cell::Cell;

/// All zeros is valid, and holds nothing.
#[derive(Default)]
pub struct LastToken {
    position: Cell<(usize, u64)>,
    /// The frame that owned that position, and where it stood.
    owner: Cell<(usize, u64)>,
    token: Cell<u64>,
}

impl LastToken {
    /// The token, if the same frame is running and both it and its owner are still in their places.
    #[inline(always)]
    pub fn get(&self, running: usize, place_of: impl Fn(usize) -> u64) -> Option<u64> {
        let (owner, owners_place) = self.owner.get();
        (self.position.get() == (running, place_of(running)) && place_of(owner) == owners_place)
            .then(|| self.token.get())
    }

    #[inline(always)]
    pub fn set(&self, running: usize, owner: usize, place_of: impl Fn(usize) -> u64, token: u64) {
        self.position.set((running, place_of(running)));
        self.owner.set((owner, place_of(owner)));
        self.token.set(token);
    }
}
