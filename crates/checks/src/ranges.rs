//! Checks a range that a function is given against the heap's records. For a pooled block nothing else would see the
//! access, and a system call on a guard page fails without a signal.

use seamsan_heap::Block;
use seamsan_platform::arch::Caller;
use seamsan_platform::{loader, original};
use seamsan_wire::{CallProblem, Cause};

use crate::incidents;
use crate::variables::{self, Holder};

/// The block that a range should lie in and does not.
#[inline(always)]
pub(crate) fn offended_block(address: usize, length: usize, write: bool) -> Option<Block> {
    // Programs do read the byte that glibc gives them for an empty block.
    let is_tolerated =
        |block: &Block| !write && block.is_live() && (block.size, block.start, length) == (0, address, 1);
    seamsan_heap::check_range(address, length).err().filter(|block| !is_tolerated(block))
}

#[derive(Clone, Copy)]
pub struct Checker {
    pub function: &'static str,
    pub caller: Caller,
}

impl Checker {
    #[inline(always)]
    pub fn check_read(self, address: usize, length: usize) {
        self.check(address, length, false);
    }

    #[inline(always)]
    pub fn check_write(self, address: usize, length: usize) {
        self.check(address, length, true);
    }

    #[inline(always)]
    pub fn check(self, address: usize, length: usize, write: bool) {
        if let Some(block) = offended_block(address, length, write) {
            self.report(block, address, length, write);
        } else if !seamsan_heap::layout::BLOCKS.contains(&address) && variables::are_known_to(self.caller) {
            self.check_variable(Holder::at(address, self.caller), address, length, write);
        }
    }

    #[inline(never)]
    pub fn check_variable(self, holder: Option<Holder>, address: usize, length: usize, write: bool) {
        if let Some(holder) = holder {
            holder.check(self.public_name(), address, length, write, self.caller.cursor());
        }
    }

    #[cold]
    fn report(self, block: Block, address: usize, length: usize, write: bool) {
        // The heap's own copies and fills come through these hooks too.
        if loader::is_own(self.caller.cursor().pc) {
            return;
        }
        incidents::report(Some(block), self.caller.cursor(), None, || Cause::Range {
            function: self.public_name().into(),
            address: address as u64,
            length: length as u64,
            write,
        });
        incidents::let_pass(&block, address..address.saturating_add(length), write);
    }

    fn public_name(self) -> &'static str {
        self.function.trim_start_matches('_').trim_end_matches("_chk").trim_end_matches("_2")
    }

    /// For a copy that must not overlap its source. Compilers do copy a value onto itself.
    #[inline(always)]
    pub fn check_apart(self, to: usize, from: usize, length: usize) {
        if overlap(to, from, length) {
            let problem = || CallProblem::Overlap { to: to as u64, from: from as u64, length: length as u64 };
            incidents::bad_call(self.public_name(), self.caller.cursor(), problem);
        }
    }

    /// For a comparison that ends at the first difference or, with `are_strings`, at a terminator. `differ` is given a
    /// limit within both blocks.
    #[inline(always)]
    pub fn check_comparison(
        self,
        both: [usize; 2],
        limit: usize,
        are_strings: bool,
        differ: impl FnOnce(usize) -> bool,
    ) {
        let rooms = [seamsan_heap::room_at(both[0]), seamsan_heap::room_at(both[1])];
        let room = rooms[0].min(rooms[1]);
        // SAFETY: so many bytes lie in the block, and the comparison has just read them.
        let has_ended = || are_strings && unsafe { original!(strnlen).call([both[0], room]) } < room;
        if room < limit && !differ(room) && !has_ended() {
            self.check(both[usize::from(rooms[1] < rooms[0])], if are_strings { room + 1 } else { limit }, false);
        }
    }

    /// Checks a string up to its terminator or `limit` bytes, and returns its length.
    pub fn string(self, address: usize, limit: usize) -> usize {
        self.check(address, limit.min(1), false);
        // SAFETY: the function that was called is about to read the same bytes.
        let length = unsafe { original!(strnlen).call([address, limit]) };
        self.check(address, limit.min(length + 1), false);
        length
    }
}

#[inline(always)]
pub fn overlap(to: usize, from: usize, length: usize) -> bool {
    // A negative length is a bad range, and no more than that.
    to.abs_diff(from) < length && to != from && length <= isize::MAX as usize
}
