//! Checks a range that a function is given against the heap's records. For a pooled block nothing else would see the
//! access, and a system call on a guard page fails without a signal.

use seamsan_heap::Block;
use seamsan_platform::arch::Caller;
use seamsan_platform::{loader, original};
use seamsan_wire::Cause;

use crate::incidents;

#[derive(Clone, Copy)]
pub struct Checker {
    pub function: &'static str,
    pub caller: Caller,
}

impl Checker {
    #[inline(always)]
    pub fn check(self, address: usize, length: usize, write: bool) {
        if let Err(block) = seamsan_heap::check_range(address, length) {
            self.report(block, address, length, write);
        }
    }

    #[cold]
    fn report(self, block: Block, address: usize, length: usize, write: bool) {
        // The heap's own copies and fills come through these hooks too.
        if loader::is_own(self.caller.cursor().pc) {
            return;
        }
        let function = self.function.trim_start_matches('_').trim_end_matches("_chk").trim_end_matches("_2");
        incidents::report(Some(block), self.caller.cursor(), None, || Cause::Range {
            function: function.into(),
            address: address as u64,
            length: length as u64,
            write,
        });
        incidents::let_pass(&block, address..address.saturating_add(length), write);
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
