//! New blocks, and blocks that change their size.

use core::hint::cold_path;
use core::ops::Range;

use seamsan_heap::guarded::{self, Shortage};
use seamsan_heap::pooled::{self, Trouble};
use seamsan_heap::{Allocation, Birth};
use seamsan_platform::arch::{Caller, held};
use seamsan_platform::{original, os};
use seamsan_policy::{Choice, Class};
use seamsan_process::run;
use seamsan_process::stacks::{self, Classed, Path, Reach, Site};
use seamsan_wire::{CallProblem, FreeProblem, counter};

use super::{Action, Call};
use crate::families::Family;
use crate::mode::{self, DEFAULT_ALIGN, touch};
use crate::runtimes::RUNTIMES;
use crate::{declared, epoch, filling, incidents, memory, production, sampling};

/// A large buffer that grows in small steps is moved for only so many of a site's first, since each is a whole copy.
const GUARDED_SMALL_STEPS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    Unset,
    Zeros,
}

/// What was decided for a block.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub guard: bool,
    pub stack: Path,
    pub class: Class,
}

impl Call {
    #[inline(always)]
    fn birth(self, stack: Path) -> Birth {
        Birth { family: self.family.number(), stack: stack.id(), epoch: epoch::current() }
    }

    /// The address of a new block, or zero with `errno` set. `align` is a power of two or [`DEFAULT_ALIGN`].
    #[inline(always)]
    pub fn allocate(self, size: usize, align: usize) -> usize {
        self.allocate_with(size, align, Contents::Unset)
    }

    #[inline(always)]
    pub fn allocate_zeroed(self, size: usize, align: usize) -> usize {
        self.allocate_with(size, align, Contents::Zeros)
    }

    #[inline(always)]
    fn allocate_with(self, size: usize, align: usize, contents: Contents) -> usize {
        if let Some(site) = self.busy_site(Action::Allocate)
            && let Some(start) = self.try_allocate(size, align, site)
        {
            return if contents == Contents::Zeros { clear(start, size) } else { start };
        }
        cold_path();
        Self::allocate_slowly(self.family, self.caller, self.token, size, align, contents)
    }

    /// For a runtime that has asked the policy itself: the block gets a whole stack, and a guard unless those have run short.
    pub fn allocate_guarded(self, size: usize, align: usize) -> usize {
        self.thread.sampler.count(Class::Other);
        let stack = self.whole_stack(self.site(Action::Allocate).path, Reach::Block);
        let plan = Plan { guard: true, stack, class: Class::Other };
        let Some(block) = self.allocate_planned(size.max(1), align, plan) else { return 0 };
        self.fill(block.start, 0..size);
        block.start
    }

    /// Returns the address of a freed block with this contents, whose every use is reported. It has `like`'s allocation.
    pub fn stand_in_for_dead(self, contents: &[u8], like: &seamsan_heap::Block) -> Option<usize> {
        let start = guarded::allocate(contents.len(), 16, self.birth(Path::from_id(like.alloc_stack))).ok()?.start;
        // SAFETY: the block is new, and has this size.
        unsafe { core::ptr::copy_nonoverlapping(contents.as_ptr(), start as *mut u8, contents.len()) };
        self.free(start);
        Some(start)
    }

    /// The usual case: a small block of a busy site that is not sampled.
    #[inline(always)]
    fn try_allocate(self, size: usize, align: usize, site: Classed) -> Option<usize> {
        let sampler = &self.thread.sampler;
        if align > 16 || !sampler.would_skip() {
            return None;
        }
        let birth = self.birth(site.path());
        let start = self.thread.try_in_pool(
            #[inline(always)]
            |cache| pooled::try_allocate(cache, size, birth).map(|start| held(start.get())).inspect(|_| sampler.skip()),
        )?;
        sampler.count(site.class());
        touch(start, site.class());
        Some(start)
    }

    #[inline(never)]
    fn allocate_slowly(
        family: &'static Family,
        caller: Caller,
        token: u64,
        size: usize,
        align: usize,
        contents: Contents,
    ) -> usize {
        // Runtimes promise a byte for an empty block, and programs read the one from `calloc` as an empty string.
        let may_be_empty = family.is_builtin() && contents == Contents::Unset;
        let (call, size) = (Self::from_parts(family, caller, token), size.max((!may_be_empty).into()));
        call.thread.with_room(|| call.allocate_at_any_site(size, align, contents))
    }

    #[inline(never)]
    fn allocate_at_any_site(self, size: usize, align: usize, contents: Contents) -> usize {
        if production::is_on() {
            return self.allocate_in_production(size, align, contents);
        }
        let site = self.site(Action::Allocate);
        if let Some(class) = site.busy
            && let Some(start) = self.try_allocate(size, align, Classed::new(site.path, class))
        {
            return if contents == Contents::Zeros { clear(start, size) } else { start };
        }
        let Some(block) = self.allocate_planned(size, align, self.plan(site, size, false)) else { return 0 };
        match contents {
            Contents::Unset => self.fill(block.start, 0..size),
            Contents::Zeros if !block.zeroed => _ = clear(block.start, size),
            Contents::Zeros => {}
        }
        block.start
    }

    fn fill(self, start: usize, part: Range<usize>) {
        filling::fill(start, part, |site| self.whole_stack(site, Reach::Block));
    }

    fn allocate_pooled(self, size: usize, align: usize, stack: Path) -> Option<Allocation> {
        let cursor = self.caller.cursor();
        let on_trouble = |trouble| match trouble {
            Trouble::Damage(damage) => incidents::damage(damage, cursor),
            Trouble::FreedTwice { address } => {
                incidents::bad_free(address, self.family.releaser, FreeProblem::Forgotten, None, cursor);
            }
        };
        self.thread.in_pool(|cache| pooled::allocate(cache, size, align, self.birth(stack), on_trouble).map(held_block))
    }

    #[inline(never)]
    fn plan(self, Site { path: site, busy }: Site, size: usize, is_small_step: bool) -> Plan {
        // A mapping of its own costs little beside its pages.
        let is_large = size > guarded::MAX_SMALL && !is_small_step;
        memory::count_if_due(self.family, self.caller, site, size);
        let sampler = &self.thread.sampler;
        if let Some(class) = busy.filter(|_| !is_large && sampler.would_skip()) {
            sampler.skip();
            sampler.count(class);
            return Plan { guard: false, stack: site, class };
        }
        let is_sample = !sampler.would_skip();
        let (choice, class) = sampling::choose(site, self.family.role, size, sampler);
        let is_chosen = choice == Choice::Guard || mode::is_thorough();
        let is_early = || stacks::history(site).is_some_and(|history| history.visits() <= GUARDED_SMALL_STEPS);
        // An empty block would start on its guard page.
        let guard = is_large || is_chosen && size != 0 && (!is_small_step || is_early());
        sampler.count(class);
        // A process that is killed can't add its last blocks to the counts.
        if guard || is_sample {
            self.thread.count_blocks();
        }
        let is_routine = guard && size <= guarded::MAX_SMALL && sampling::is_routine(site);
        let stack =
            if guard || choice != Choice::Site { self.whole_stack(site, self.reach(guard, is_routine)) } else { site };
        Plan { guard, stack, class }
    }

    #[inline(never)]
    pub(super) fn allocate_planned(
        self,
        size: usize,
        align: usize,
        Plan { guard, stack, class }: Plan,
    ) -> Option<Allocation> {
        let guarded = || {
            let least = mode::guarded_align().max(self.family.least_align);
            let is_needed = || RUNTIMES.all().any(|runtime| runtime.needs_alignment(self.caller.cursor().pc));
            let least = if least < 16 && is_needed() { 16 } else { least };
            let align = if align == DEFAULT_ALIGN { least } else { align };
            guarded::allocate(size, align, self.birth(stack)).inspect(|_| count_guarded(class))
        };
        let block = match guard.then(guarded) {
            Some(Ok(block)) => Some(block),
            Some(Err(shortage)) => self.allocate_pooled(size, align, stack).inspect(|_| note_shortage(shortage)),
            None => self.allocate_pooled(size, align, stack).or_else(|| guarded().ok()),
        };
        let Some(block) = block else {
            if size > isize::MAX as usize {
                incidents::bad_call(self.family.allocator, self.caller.cursor(), || CallProblem::Size(size as u64));
            }
            os::set_errno(libc::ENOMEM);
            return None;
        };
        self.note_new(block.start, class);
        Some(block)
    }

    fn allocate_with_room(self, size: usize, plan: Plan) -> Option<Allocation> {
        let block = self.allocate_pooled(pooled::with_room_to_grow(size), DEFAULT_ALIGN, plan.stack)?;
        let slot = pooled::live_slot(block.start)?;
        self.thread.in_pool(|_| pooled::resize(slot, size, self.birth(plan.stack)));
        self.note_new(block.start, plan.class);
        Some(block)
    }

    fn note_new(self, address: usize, class: Class) {
        touch(address, class);
        if self.thread.sampler.is_ignoring() {
            declared::ignore_block(address);
        }
    }

    /// Like `realloc` with a block and a size above zero. A guarded block always moves, so that stale pointers show.
    pub fn reallocate(self, address: usize, size: usize, function: &str) -> usize {
        self.thread.with_room(|| self.resize_or_move(address, size, function))
    }

    #[inline(never)]
    fn resize_or_move(self, address: usize, size: usize, function: &str) -> usize {
        if production::is_on() {
            return self.reallocate_in_production(address, size, function);
        }
        let Some(old) = self.check_release(address, function) else { return self.allocate(size, DEFAULT_ALIGN) };
        let is_small_step = old.size > guarded::MAX_SMALL && size.abs_diff(old.size) < old.size / 16;
        let plan = self.plan(self.site(Action::Allocate), size, is_small_step);
        if let Some(slot) = pooled::live_slot(address).filter(|_| !plan.guard) {
            if let Some(damage) = pooled::check_redzones(slot) {
                incidents::damage(damage, self.caller.cursor());
            }
            if self.thread.in_pool(|_| pooled::resize(slot, size, self.birth(plan.stack))) {
                self.note_new(address, plan.class);
                self.fill(address, old.size.min(size)..size);
                return address;
            }
        }
        let with_room = (is_small_step && size > old.size && !plan.guard).then(|| self.allocate_with_room(size, plan));
        let Some(new) = with_room.flatten().or_else(|| self.allocate_planned(size, DEFAULT_ALIGN, plan)) else {
            return 0;
        };
        // SAFETY: both blocks are live and distinct, and each has at least this size.
        unsafe { seamsan_heap::move_contents(old.start, new, size.min(old.size)) };
        self.fill(new.start, old.size.min(size)..size);
        self.free_checked(&old, self.site(Action::Free), function);
        held(address);
        new.start
    }
}

/// Returns the address.
#[inline(always)]
pub(super) fn clear(new_block: usize, size: usize) -> usize {
    // SAFETY: the block is new, and has this size. So the hook's check can be left out.
    unsafe { original!(memset).call([new_block, 0, size]) }
}

fn count_guarded(class: Class) {
    run::count(counter::GUARDED_BLOCKS, 1);
    match class {
        Class::Own => run::count(counter::GUARDED_OWN_BLOCKS, 1),
        Class::Buffer => run::count(counter::GUARDED_BUFFERS, 1),
        Class::Routine | Class::Other => {}
    }
}

/// Another thread's leak scan must find a pointer to a block that is on its way in or out.
#[inline(always)]
fn held_block(block: Allocation) -> Allocation {
    Allocation { start: held(block.start), ..block }
}

#[cold]
fn note_shortage(shortage: Shortage) {
    run::unwatched(match shortage {
        Shortage::Mappings => "fewer blocks were guarded because mappings ran short (raise vm.max_map_count)",
        Shortage::Memory => "fewer blocks were guarded because memory for guarded blocks ran short",
        Shortage::Refused => "fewer blocks were guarded because the kernel refused memory or mappings",
    });
}
