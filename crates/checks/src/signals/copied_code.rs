//! Signals in a module's instrumented copy. Handlers, unwinders and debuggers are shown the module's own addresses.

use seamsan_heap::Block;
use seamsan_heap::pooled::{self, Tagged};
use seamsan_platform::arch::{Position, SignalFrame};
use seamsan_platform::loader;
use seamsan_process::copies;
use seamsan_wire::Cause;
use seamsan_wire::image::{READ_BIT, WRITE_BIT};

use super::delivery::Delivery;
use super::with_room;
use crate::{filling, incidents, ranges};

/// What an instrumented instruction is about to do.
#[derive(Clone, Copy)]
pub struct Access {
    address: usize,
    length: usize,
    is_read: bool,
    is_write: bool,
}

impl Access {
    /// The length is as a copy gives it.
    #[inline(always)]
    pub fn new(address: usize, length: usize) -> Self {
        let has = |bit: u32| length >> bit & 1 != 0;
        Self { address, length: length % (1 << READ_BIT), is_read: has(READ_BIT), is_write: has(WRITE_BIT) }
    }

    #[inline(always)]
    pub fn is_fine(self) -> bool {
        self.offended_block().is_none() && self.baited_block().is_none()
    }

    #[inline(always)]
    fn baited_block(self) -> Option<Block> {
        self.is_read.then(|| filling::baited_block(self.address, self.length))?
    }

    /// The block that it has no right to touch so.
    #[inline(always)]
    fn offended_block(self) -> Option<Block> {
        let Self { address, length, is_write, .. } = self;
        let block = ranges::offended_block(address, length, is_write)?;
        // String and vector code loads whole aligned words, and ignores the part that lies outside its block.
        let is_aligned_load = !is_write && length.is_power_of_two() && length <= 64 && address.is_multiple_of(length);
        let holds_part = |block: Block| block.is_live() && address < block.end() && block.start < address + length;
        let touches_block = || holds_part(block) || seamsan_heap::find(address + length - 1).is_some_and(holds_part);
        (!is_aligned_load || !touches_block()).then_some(block)
    }
}

/// Runs `handle` while the frame says where the thread would be in the module.
/// Nothing here needs dropping, in case it never returns.
pub fn as_in_module(frame: SignalFrame, handle: impl FnOnce()) {
    let real = frame.position();
    let Some(shown) = copies::at(real.pc).and_then(|copy| copy.original(real)) else { return handle() };
    // SAFETY: the thread goes on where it was, or at the copy of wherever a handler has sent it.
    unsafe {
        frame.set_position(shown);
        handle();
        let asked = frame.position();
        let moved = || Position { pc: copies::translate(asked.pc).unwrap_or(asked.pc), ..asked };
        frame.set_position(if asked == shown { real } else { moved() });
    }
}

/// Handles a fault that is the doing of a copy's tests, and returns true if it was.
pub(super) fn handle_test(delivery: Delivery) -> bool {
    let real = delivery.position();
    if let Some(pc) = copies::at(real.pc).and_then(|copy| copy.end_of_test(real.pc)) {
        // SAFETY: a test only reads. The access itself comes next, and faults as it would have.
        unsafe { delivery.set_position(Position { pc, ..real }) };
        return true;
    }
    let Some(access) = loader::is_own(real.pc).then(|| delivery.refused_access()).flatten() else { return false };
    // SAFETY: the thread ends up behind the instruction that faulted, as the verifier expects.
    unsafe {
        delivery.set_position(access.caller);
        as_in_module(*delivery, || with_room(&mut || report(delivery, Access::new(access.address, access.length))));
        delivery.set_position(access.next);
    }
    true
}

fn report(delivery: Delivery, access: Access) {
    let Access { address, length, is_write: write, .. } = access;
    let Some(block) = access.offended_block() else {
        let cause = || Cause::Unset { address: address as u64, length: length as u64 };
        return access
            .baited_block()
            .map_or((), |block| incidents::report(Some(block), delivery.cursor(), None, cause));
    };
    let cause = || Cause::Access { address: address as u64, length: length as u64, write };
    incidents::report(Some(block), delivery.cursor(), None, cause);
    // The process goes on, and what follows from this access is no further bug.
    incidents::let_pass(&block, address..address.saturating_add(length), write);
    if pooled::keeps_contents() {
        Tagged::at(block.start).into_iter().for_each(Tagged::remove_tags);
    }
}
