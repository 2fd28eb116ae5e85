//! Frees, and the checks that go with them.

use seamsan_heap::pooled::{self, Slot};
use seamsan_heap::{Block, guarded};
use seamsan_wire::FreeProblem;

use super::families::Family;
use super::{Call, held, policy};
use crate::modules::Whose;
use crate::stacks::{self, Caller, Path, Site};
use crate::{incidents, runtime};

impl Call {
    #[inline(always)]
    pub fn free(self, address: usize) {
        match self.hot_site(true) {
            Some(site) if self.try_free(address, site) => {}
            _ => Self::free_slowly(self.family, self.caller, self.token, address),
        }
    }

    /// The usual case: a hot site frees a small pooled block that is in order.
    #[inline(always)]
    fn try_free(self, address: usize, site: Path) -> bool {
        let freed = self.thread.try_in_pool(
            #[inline(always)]
            |cache| pooled::try_free(cache, address, self.family.number(), site.id()).then_some(()),
        );
        held(address);
        freed.is_some()
    }

    #[inline(never)]
    fn free_slowly(family: &'static Family, caller: Caller, token: u64, address: usize) {
        let call = Self::from_parts(family, caller, token);
        let site = call.site(true);
        if site.is_hot && call.try_free(address, site.path) {
            return;
        }
        if let Some(slot) = Slot::at(address).filter(|slot| slot.start() == address && slot.is_live_in(family.number()))
        {
            call.free_pooled(slot, site);
        } else if let Some(block) = call.check_release(address, family.releaser) {
            call.free_checked(&block, site, family.releaser);
        }
        held(address);
    }

    #[inline(never)]
    fn free_pooled(self, slot: Slot, site: Site) {
        if let Some(damage) = pooled::check_redzones(slot) {
            incidents::damage(damage, self.caller.cursor());
        }
        let is_hot = site.is_hot || policy::is_hot(site.path);
        let stack = if is_hot { site.path } else { self.cold_free_stack(slot, site.path) };
        self.thread.in_pool(|cache| pooled::free(cache, slot, stack.id()));
    }

    fn cold_free_stack(self, slot: Slot, site: Path) -> Path {
        let is_setting_up = || self.thread.once.get() != 0 || stacks::is_setting_up(self.thread);
        let is_wanted = |block: &Block| {
            let birthplace = || stacks::site_of(Path::from_id(block.alloc_stack));
            policy::wants_whole_free_stack(site, self.family.role, birthplace, is_setting_up)
        };
        slot.block().filter(is_wanted).map_or(site, |block| self.whole_free_stack(site, &block))
    }

    fn whole_free_stack(self, site: Path, block: &Block) -> Path {
        let birthplace = stacks::site_of(Path::from_id(block.alloc_stack));
        let is_routine = block.guarded
            && block.size <= guarded::MAX_SMALL
            && policy::is_busy_machinery(birthplace)
            && stacks::whose_site(site) == Whose::Machinery;
        let stack = self.whole_stack(site, block.guarded, is_routine);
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

    pub(super) fn free_checked(self, block: &Block, site: Site, function: &str) {
        if !block.guarded {
            return pooled::live_slot(block.start).map_or((), |slot| self.free_pooled(slot, site));
        }
        if let Some(damage) = seamsan_heap::inspect(block) {
            incidents::damage(damage, self.caller.cursor());
        }
        if !guarded::free(block, self.whole_free_stack(site.path, block).id()) {
            self.check_release(block.start, function);
        }
    }
}
