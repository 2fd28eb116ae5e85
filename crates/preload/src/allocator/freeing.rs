//! Frees, and the checks that go with them.

use seamsan_heap::pooled::{self, Slot};
use seamsan_heap::{Block, guarded};
use seamsan_wire::FreeProblem;

use super::families::Family;
use super::{Call, held, policy};
use crate::modules::Whose;
use crate::stacks::{self, Caller, Effort, Path};
use crate::{incidents, runtime};

impl Call {
    #[inline(always)]
    pub fn free(self, address: usize) {
        if !self.try_free(address, Effort::Least) {
            Self::free_slowly(self.family, self.caller, self.token, address);
        }
    }

    /// The usual case: a hot site frees a pooled block that is in order.
    #[inline(always)]
    fn try_free(self, address: usize, effort: Effort) -> bool {
        let Some(slot) = Slot::at(address) else { return false };
        slot.prefetch();
        let Some(site) = self.hot_site(true, effort) else { return false };
        let is_freed = self.may_free(slot, address)
            && self.thread.in_pool(
                #[inline(always)]
                |cache| if let Some(cache) = cache { pooled::try_free(cache, slot, site.id()) } else { false },
            );
        held(address);
        is_freed
    }

    /// Whether an address is that of the slot's block, which is live and of this family.
    #[inline(always)]
    fn may_free(self, slot: Slot, address: usize) -> bool {
        slot.start() == address && slot.is_live() && slot.family() == self.family.number()
    }

    #[inline(never)]
    fn free_slowly(family: &'static Family, caller: Caller, token: u64, address: usize) {
        let call = Self::from_parts(family, caller, token);
        if call.try_free(address, Effort::Full) {
            return;
        }
        if let Some(slot) = Slot::at(address).filter(|&slot| call.may_free(slot, address)) {
            call.free_pooled(slot);
        } else if let Some(block) = call.check_release(address, family.releaser) {
            call.free_checked(&block, family.releaser);
        }
        held(address);
    }

    #[inline(never)]
    fn free_pooled(self, slot: Slot) {
        if let Some(damage) = pooled::check_redzones(slot) {
            incidents::damage(damage, self.caller.cursor());
        }
        let stack = self.free_stack(slot);
        self.thread.in_pool(|cache| pooled::free(cache, slot, stack.id()));
    }

    fn free_stack(self, slot: Slot) -> Path {
        let site = self.site(true);
        let is_setting_up = || self.thread.once.get() != 0 || stacks::is_setting_up(self.thread);
        let is_wanted = policy::wants_whole_free_stack(site, self.family.role, is_setting_up);
        slot.block().filter(|_| is_wanted).map_or(site, |block| self.whole_free_stack(site, &block))
    }

    fn whole_free_stack(self, site: Path, block: &Block) -> Path {
        let birthplace = stacks::site_of(Path::from_id(block.alloc_stack));
        let is_routine = policy::is_busy_machinery(birthplace) && stacks::whose_site(site) == Whose::Machinery;
        let stack = self.whole_stack(site, block.guarded && !is_routine);
        let label = block.guarded.then(|| runtime::active().find_map(|(_, runtime)| runtime.describe_block(block)));
        label.flatten().map_or(stack, |label| stacks::labelled(stack, &label))
    }

    /// The block that may be released at `address`. Anything else is reported.
    pub(super) fn check_release(self, address: usize, function: &str) -> Option<Block> {
        let block = seamsan_heap::find(address);
        let problem = match block {
            Some(block) if block.start != address => FreeProblem::NotABlock,
            Some(block) if !block.is_live() => FreeProblem::AlreadyFreed,
            Some(block) if !self.family.releases(block.family) => FreeProblem::WrongFamily,
            Some(block) => return Some(block),
            None if guarded::was_used(address) => FreeProblem::Forgotten,
            None => FreeProblem::NotABlock,
        };
        incidents::bad_free(address, function, problem, block, self.caller.cursor());
        block.filter(|_| problem == FreeProblem::WrongFamily)
    }

    pub(super) fn free_checked(self, block: &Block, function: &str) {
        if !block.guarded {
            return pooled::live_slot(block.start).map_or((), |slot| self.free_pooled(slot));
        }
        if let Some(damage) = seamsan_heap::inspect(block) {
            incidents::damage(damage, self.caller.cursor());
        }
        if !guarded::free(block, self.whole_free_stack(self.site(true), block).id()) {
            self.check_release(block.start, function);
        }
    }
}
