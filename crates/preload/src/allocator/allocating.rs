//! New blocks, and blocks that change their size.

use core::cell::LazyCell;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_heap::guarded::{self, Shortage};
use seamsan_heap::{Allocation, Birth, pooled};
use seamsan_wire::counter;

use super::families::Family;
use super::policy::{self, Visit};
use super::{Call, DEFAULT_ALIGN, GUARDED_ALIGN, THOROUGH, held};
use crate::hooks::next::next;
use crate::stacks::{self, Caller, Path, Site};
use crate::{epoch, incidents, os, supervisor};

impl Call {
    #[inline(always)]
    fn birth(self, stack: Path) -> Birth {
        Birth { family: self.family.number(), stack: stack.id(), epoch: epoch::current() }
    }

    /// The address of a new block, or zero with `errno` set. `align` is a power of two or [`DEFAULT_ALIGN`].
    #[inline(always)]
    pub fn allocate(self, size: usize, align: usize) -> usize {
        self.allocate_block(size, align).map_or(0, |block| block.start)
    }

    #[inline(always)]
    pub fn allocate_zeroed(self, size: usize, align: usize) -> usize {
        let Some(block) = self.allocate_block(size, align) else { return 0 };
        if !block.zeroed {
            // SAFETY: the block is new, and has this size. So the hook's check can be left out.
            unsafe { next!(memset).call([block.start, 0, size]) };
        }
        block.start
    }

    /// For a runtime that takes its own sample: the block gets a whole stack, and a guard unless those have run short.
    pub fn allocate_guarded(self, size: usize, align: usize) -> usize {
        self.thread.blocks.set(self.thread.blocks.get() + 1);
        let stack = self.whole_stack(self.site(false).path, true, false);
        self.allocate_chosen(size.max(1), align, true, stack).map_or(0, |block| block.start)
    }

    #[inline(always)]
    fn allocate_block(self, size: usize, align: usize) -> Option<Allocation> {
        self.thread.blocks.set(self.thread.blocks.get() + 1);
        let block = match self.hot_site(false) {
            Some(site) if size != 0 => self.try_allocate(size, align, site),
            _ => None,
        };
        if block.is_some() { block } else { Self::allocate_slowly(self.family, self.caller, self.token, size, align) }
    }

    /// The usual case: a small block of a hot site that is not sampled.
    #[inline(always)]
    fn try_allocate(self, size: usize, align: usize, site: Path) -> Option<Allocation> {
        if align > 16 || !self.thread.sampler.would_skip() {
            return None;
        }
        let birth = self.birth(site);
        self.thread.try_in_pool(
            #[inline(always)]
            |cache| pooled::try_allocate(cache, size, birth).map(held_block).inspect(|_| self.thread.sampler.skip()),
        )
    }

    #[inline(never)]
    fn allocate_slowly(
        family: &'static Family,
        caller: Caller,
        token: u64,
        size: usize,
        align: usize,
    ) -> Option<Allocation> {
        // Programs rely on the byte that glibc gives them for an empty block.
        let (call, size) = (Self::from_parts(family, caller, token), size.max(1));
        let site = call.site(false);
        site.is_hot.then(|| call.try_allocate(size, align, site.path)).flatten().or_else(|| {
            let (guard, stack) = call.choose(site, size > guarded::MAX_SMALL);
            call.allocate_chosen(size, align, guard, stack)
        })
    }

    fn allocate_pooled(self, size: usize, align: usize, stack: Path) -> Option<Allocation> {
        let on_damage = |damage| incidents::damage(damage, self.caller.cursor());
        self.thread.in_pool(|cache| pooled::allocate(cache, size, align, self.birth(stack), on_damage).map(held_block))
    }

    /// Whether to guard a block, and its stack.
    #[inline(never)]
    fn choose(self, Site { path: site, is_hot }: Site, is_large: bool) -> (bool, Path) {
        if !is_large && is_hot && self.thread.sampler.would_skip() {
            self.thread.sampler.skip();
            return (false, site);
        }
        self.thread.count_blocks();
        if policy::is_always_guarded(site) {
            return (true, self.whole_stack(site, true, false));
        }
        let visit = Visit::new(site, self.family.role);
        let is_setting_up = LazyCell::new(|| stacks::is_setting_up(self.thread));
        let is_once = self.thread.once.get() != 0;
        let guard =
            visit.wants_guard(&self.thread.sampler, is_once, || *is_setting_up) || is_large || THOROUGH.load(Relaxed);
        let is_whole = guard || visit.wants_whole_stack(|| is_once || *is_setting_up);
        let is_routine = guard && !is_large && policy::is_busy_machinery(site);
        (guard, if is_whole { self.whole_stack(site, guard, is_routine) } else { site })
    }

    #[inline(never)]
    fn allocate_chosen(self, size: usize, align: usize, guard: bool, stack: Path) -> Option<Allocation> {
        let guarded = || {
            let align = if align == DEFAULT_ALIGN { GUARDED_ALIGN.load(Relaxed) } else { align };
            let block = guarded::allocate(size, align, self.birth(stack));
            block.inspect(|_| supervisor::count(counter::GUARDED_BLOCKS, 1))
        };
        let block = match guard.then(guarded) {
            Some(Ok(block)) => Some(block),
            Some(Err(shortage)) => self.allocate_pooled(size, align, stack).inspect(|_| note_shortage(shortage)),
            None => self.allocate_pooled(size, align, stack).or_else(|| guarded().ok()),
        };
        match block {
            None => os::set_errno(libc::ENOMEM),
            Some(block) if self.thread.sampler.is_ignoring() => crate::leaks::declared::ignore_block(block.start),
            Some(_) => {}
        }
        block
    }

    /// Like `realloc` with a block and a size above zero. A chosen block always moves, so that stale pointers show.
    pub fn reallocate(self, address: usize, size: usize, function: &str) -> usize {
        let Some(old) = self.check_release(address, function) else { return self.allocate(size, DEFAULT_ALIGN) };
        self.thread.blocks.set(self.thread.blocks.get() + 1);
        // A buffer that grows in small steps must not be copied at each, so its size alone does not get it guarded.
        let is_small_step = old.size > guarded::MAX_SMALL && size.abs_diff(old.size) < old.size / 16;
        let is_large = size > guarded::MAX_SMALL && !is_small_step;
        let site = self.site(false);
        let site = Site { is_hot: site.is_hot || is_small_step && policy::is_hot(site.path), ..site };
        let (guard, stack) = self.choose(site, is_large);
        if let Some(slot) = pooled::live_slot(address).filter(|_| !guard) {
            if let Some(damage) = pooled::check_redzones(slot) {
                incidents::damage(damage, self.caller.cursor());
            }
            if self.thread.in_pool(|_| pooled::resize(slot, size, self.birth(stack))) {
                return address;
            }
        }
        let Some(new) = self.allocate_chosen(size, DEFAULT_ALIGN, guard, stack) else { return 0 };
        // SAFETY: both blocks are live and distinct, and each has at least this size.
        unsafe { seamsan_heap::move_contents(address, new, size.min(old.size)) };
        self.free_checked(&old, self.site(true), function);
        held(address);
        new.start
    }
}

#[inline(always)]
fn held_block(block: Allocation) -> Allocation {
    Allocation { start: held(block.start), ..block }
}

#[cold]
fn note_shortage(shortage: Shortage) {
    supervisor::unwatched(match shortage {
        Shortage::Mappings => "fewer blocks were guarded because mappings ran short (raise vm.max_map_count)",
        Shortage::Memory => "fewer blocks were guarded because memory for guarded blocks ran short",
        Shortage::Refused => "fewer blocks were guarded because the kernel refused memory or mappings",
    });
}
