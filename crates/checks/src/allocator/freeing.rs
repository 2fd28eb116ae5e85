//! Frees, and the checks that go with them.

use core::hint::cold_path;

use seamsan_heap::pooled::{self, Quarantine, Slot, Tagged};
use seamsan_heap::{Block, guarded, junk};
use seamsan_platform::arch::{Caller, held};
use seamsan_policy::{Class, FreeChoice};
use seamsan_process::stacks::{self, Classed, Path, Site};
use seamsan_wire::{Cause, FreeProblem};

use super::{Action, Call};
use crate::families::Family;
use crate::mode::touch;
use crate::runtimes::RUNTIMES;
use crate::{incidents, production, sampling};

impl Call {
    #[inline(always)]
    pub fn free(self, address: usize) {
        if let Some(site) = self.busy_site(Action::Free)
            && self.try_free(address, site)
        {
            return;
        }
        cold_path();
        Self::free_slowly(self.family, self.caller, self.token, address);
    }

    /// For a call that says how large the block is.
    #[inline(always)]
    pub fn free_sized(self, address: usize, size: usize) {
        if !pooled::is_small_block(address, size) {
            cold_path();
            Self::check_size(self.family, self.caller, address, size);
        }
        self.free(address);
    }

    #[inline(never)]
    fn check_size(family: &'static Family, caller: Caller, address: usize, size: usize) {
        let block = seamsan_heap::live_block_at(address).filter(|it| it.start == address && family.releases(it.family));
        if block.is_some_and(|block| block.size.max(1) != size.max(1)) {
            incidents::bad_free(address, family.releaser, FreeProblem::WrongSize(size as u64), block, caller.cursor());
        }
    }

    /// A long one costs misses of the processor's cache, so a busy site gets it only if instrumented code may hold the block.
    #[inline(always)]
    fn quarantine_for(self, class: Class) -> Quarantine {
        let meets_own_code = if self.is_object { class >= Class::Own } else { class != Class::Routine };
        if pooled::shadow::is_on() && meets_own_code { Quarantine::Long } else { Quarantine::Short }
    }

    /// The usual case: a busy site frees a small pooled block that is in order.
    #[inline(always)]
    fn try_free(self, address: usize, site: Classed) -> bool {
        let quarantine = self.quarantine_for(site.class());
        let freed = self.thread.try_in_pool(
            #[inline(always)]
            |cache| pooled::try_free(cache, address, self.family.number(), site.path().id(), quarantine).then_some(()),
        );
        held(address);
        if freed.is_some() {
            touch(address, site.class());
        }
        freed.is_some()
    }

    #[inline(never)]
    fn free_slowly(family: &'static Family, caller: Caller, token: u64, address: usize) {
        if production::is_on() && !super::is_ours(address) {
            return production::unsampled::free(address);
        }
        let call = Self::from_parts(family, caller, token);
        call.thread.with_room(|| call.free_at_any_site(address));
    }

    #[inline(never)]
    fn free_at_any_site(self, address: usize) {
        let (site, family) = (self.site(Action::Free), self.family);
        if site.busy.is_some_and(|class| self.try_free(address, Classed::new(site.path, class))) {
            return;
        }
        if let Some(slot) = Slot::at(address).filter(|slot| slot.start() == address && slot.is_live_in(family.number()))
        {
            self.free_pooled(slot, site);
        } else if let Some(block) = self.check_release(address, family.releaser) {
            self.free_checked(&block, site, family.releaser);
        }
        held(address);
    }

    #[inline(never)]
    fn free_pooled(self, slot: Slot, site: Site) {
        if let Some(damage) = pooled::check_redzones(slot) {
            incidents::damage(damage, self.caller.cursor());
        }
        let choose = || sampling::choose_for_free(site.path, self.family.role, slot.block_size());
        let (choice, class) = site.busy.map_or_else(choose, |class| (FreeChoice::default(), class));
        let quarantine = if choice.long_quarantine { Quarantine::Long } else { self.quarantine_for(class) };
        let whole =
            choice.whole_stack.then(|| slot.block()).flatten().map(|block| self.whole_free_stack(site.path, &block));
        self.thread.in_pool(|cache| pooled::free(cache, slot, whole.unwrap_or(site.path).id(), quarantine));
        touch(slot.start(), class);
    }

    fn whole_free_stack(self, site: Path, block: &Block) -> Path {
        let birthplace = stacks::site_of(Path::from_id(block.alloc_stack));
        let is_routine = block.guarded
            && block.size <= guarded::MAX_SMALL
            && sampling::is_routine(birthplace)
            && !stacks::authors_of(site).own_native;
        let stack = self.whole_stack(site, self.reach(block.guarded, is_routine));
        incidents::note_free(block);
        let label = block.guarded.then(|| RUNTIMES.all().find_map(|runtime| runtime.describe_block(block)));
        label.flatten().map_or(stack, |label| stacks::labelled(stack, &label))
    }

    /// The block that may be released at `address`. Anything else is reported.
    pub(super) fn check_release(self, address: usize, function: &str) -> Option<Block> {
        // A pointer that was read from a freed block, with its tag, stands for the one that the block held.
        let source = pooled::keeps_contents().then(|| Tagged::source_of(address, 0)).flatten();
        let address = source.and_then(|tagged| tagged.untagged(address)).unwrap_or(address);
        if let Some(freed) = source.and_then(|tagged| tagged.slot().block()) {
            let cause =
                || Cause::Range { function: function.into(), address: freed.start as u64, length: 8, write: false };
            incidents::report(Some(freed), self.caller.cursor(), None, cause);
        }
        if let Some(source) = junk::source_of(address) {
            incidents::report(Some(source), self.caller.cursor(), None, || Cause::Unset { address: 0, length: 0 });
            return None;
        }
        let block = seamsan_heap::find(address);
        let problem = match block {
            Some(block) if block.start != address => FreeProblem::NotABlock,
            Some(block) if !block.is_live() => FreeProblem::AlreadyFreed,
            Some(block) if self.family.releases(block.family) => return Some(block),
            Some(block) if Family::by_number(block.family).releaser == self.family.releaser => {
                FreeProblem::WrongAlignment
            }
            Some(_) => FreeProblem::WrongFamily,
            None if guarded::is_forgotten(address) => FreeProblem::Forgotten,
            None => FreeProblem::NotABlock,
        };
        incidents::bad_free(address, function, problem, block, self.caller.cursor());
        block.filter(|_| matches!(problem, FreeProblem::WrongFamily | FreeProblem::WrongAlignment))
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
