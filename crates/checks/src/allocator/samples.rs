//! The blocks of `--production`. A sample has whole stacks, and starts as zeros, since junk could change the program.

use seamsan_heap::guarded;
use seamsan_policy::Class;
use seamsan_process::stacks::Reach;

use super::allocating::{Contents, Plan, clear};
use super::{Action, Call, is_ours};
use crate::mode::DEFAULT_ALIGN;
use crate::production::{self, MAX_GUARDED, MAX_GUARDED_SIZE, unsampled};
use crate::{memory, sampling};

impl Call {
    pub(super) fn allocate_in_production(self, size: usize, align: usize, contents: Contents) -> usize {
        let is_sample = !self.thread.is_in_checker() && self.thread.countdown.takes(size);
        match (is_sample.then(|| self.sample(size, align)).flatten(), contents) {
            (Some(start), _) => start,
            (None, Contents::Zeros) if align <= 16 => unsampled::allocate_zeroed(size),
            (None, _) => match unsampled::allocate(size, align) {
                start @ 1.. if contents == Contents::Zeros => clear(start, size),
                start => start,
            },
        }
    }

    fn sample(self, size: usize, align: usize) -> Option<usize> {
        if !(1..=isize::MAX as usize).contains(&size) {
            return None;
        }
        let site = self.site(Action::Allocate).path;
        sampling::POLICY.pass(production::weight(0));
        memory::count_if_due(self.family, self.caller, site, 0);
        self.thread.sampler.count(Class::Other);
        self.thread.count_blocks();
        let guard = size <= MAX_GUARDED_SIZE && guarded::live_small_blocks() < MAX_GUARDED;
        let plan = Plan { guard, stack: self.whole_stack(site, Reach::Block), class: Class::Other };
        let block = self.allocate_planned(size, align, plan)?;
        Some(if block.zeroed { block.start } else { clear(block.start, size) })
    }

    /// A sample's successor has the same chance as any block.
    pub(super) fn reallocate_in_production(self, address: usize, size: usize, function: &str) -> usize {
        if !is_ours(address) {
            return unsampled::reallocate(address, size);
        }
        let old = self.check_release(address, function);
        let new = self.allocate(size, DEFAULT_ALIGN);
        if let Some(old) = old.filter(|_| new != 0) {
            // SAFETY: both blocks are live and distinct, and each has at least this size.
            unsafe { core::ptr::copy_nonoverlapping(old.start as *const u8, new as *mut u8, size.min(old.size)) };
            self.free_checked(&old, self.site(Action::Free), function);
        }
        new
    }
}
