//! Allocating and freeing with all the checks. The hooks and the runtimes come through here.

pub mod families;
mod policy;

use core::cell::LazyCell;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::guarded::{self, Shortage};
use seamsan_heap::pooled::{self, Slot};
use seamsan_heap::{Allocation, Birth, Block, layout};
use seamsan_wire::{FreeProblem, Settings, counter};

use crate::modules::Whose;
use crate::stacks::{self, Caller, Path, Position, Reach};
use crate::thread::{self, Thread};
use crate::{incidents, os, process, runtime, supervisor};
use families::{Family, Role};
pub use policy::Sampler;
use policy::Visit;

/// Asks for what `malloc` promises, which `--align` may lower for guarded blocks.
pub const DEFAULT_ALIGN: usize = 0;

static THOROUGH: AtomicBool = AtomicBool::new(false);
static GUARDED_ALIGN: AtomicUsize = AtomicUsize::new(16);
/// Larger blocks are guarded whatever their site.
#[unsafe(link_section = ".data.hot")]
static MAX_SKIPPED: AtomicUsize = AtomicUsize::new(guarded::MAX_SMALL);

pub fn configure(settings: &Settings) {
    THOROUGH.store(settings.thorough, Relaxed);
    if settings.align != 0 {
        GUARDED_ALIGN.store(settings.align, Relaxed);
    }
    if settings.thorough {
        MAX_SKIPPED.store(0, Relaxed);
    }
}

/// One call of an allocating or freeing function.
#[derive(Clone, Copy)]
pub struct Call {
    family: &'static Family,
    caller: Caller,
    thread: &'static Thread,
    /// See `Runtime::position_token`.
    token: u64,
    /// See [`Call::for_object`].
    is_object: bool,
}

impl Call {
    #[inline(always)]
    pub fn new(family: &'static Family, caller: Caller) -> Self {
        let thread = thread::current();
        let token = if thread.is_in_checker() { 0 } else { runtime::position_token() };
        Self { family, caller, thread, token, is_object: false }
    }

    /// For a runtime that knows its position without being asked.
    #[inline(always)]
    pub fn at(family: &'static Family, caller: Caller, thread: &'static Thread, position: Option<Position>) -> Self {
        Self { family, caller, thread, token: position.map_or(0, Position::token), is_object: false }
    }

    /// For a family whose role is [`Role::Object`], with the token of the runtime's position. Saying so here, and not
    /// only in the family, lets the compiler leave out the code for longer sites.
    #[inline(always)]
    pub fn for_object(family: &'static Family, caller: Caller, token: u64) -> Self {
        Self { family, caller, thread: thread::current(), token, is_object: true }
    }

    /// The slow paths take a call in parts, which keeps it in registers in the usual case.
    fn from_parts(family: &'static Family, caller: Caller, token: u64) -> Self {
        Self { family, caller, thread: thread::current(), token, is_object: family.role == Role::Object }
    }

    /// How many native frames make a site.
    #[inline(always)]
    fn depth(self, freeing: bool) -> usize {
        (if self.is_object { 2 } else { 4 }) - usize::from(freeing)
    }

    #[inline(always)]
    fn hot_site(self, freeing: bool) -> Option<Path> {
        stacks::hot_site(self.thread, self.caller, self.token, self.depth(freeing))
    }

    fn site(self, freeing: bool) -> Path {
        stacks::site(self.thread, self.caller, self.token, self.depth(freeing), policy::is_hot)
    }

    /// An interpreter's object gets the outer native frames only if it is notable: guarded, and not just because
    /// `--thorough` guards even those of the interpreter's busiest sites.
    fn whole_stack(self, site: Path, is_notable: bool) -> Path {
        if self.thread.is_in_checker() {
            return site;
        }
        let reach = if self.is_object && !is_notable { Reach::ToInterpreter } else { Reach::Block };
        stacks::whole(self.thread, self.caller.cursor(), 0, site, reach)
    }

    #[inline(always)]
    fn birth(self, stack: Path) -> Birth {
        Birth { family: self.family.number(), stack: stack.id(), epoch: process::epoch() }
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
            // SAFETY: the block is new, and has this size.
            unsafe { core::ptr::write_bytes(block.start as *mut u8, 0, size) };
        }
        block.start
    }

    /// For a runtime that takes its own sample: the block gets a whole stack, and a guard unless those have run short.
    pub fn allocate_guarded(self, size: usize, align: usize) -> usize {
        self.thread.blocks.set(self.thread.blocks.get() + 1);
        let stack = self.whole_stack(self.site(false), true);
        self.allocate_chosen(size.max(1), align, true, stack).map_or(0, |block| block.start)
    }

    #[inline(always)]
    fn allocate_block(self, size: usize, align: usize) -> Option<Allocation> {
        // Programs rely on the byte that glibc gives them for an empty block.
        let size = size.max(1);
        self.thread.blocks.set(self.thread.blocks.get() + 1);
        if size <= MAX_SKIPPED.load(Relaxed)
            && align <= 16
            && let Some(site) = self.hot_site(false)
            && self.thread.sampler.would_skip()
            && let Some(block) = self.thread.in_pool(
                #[inline(always)]
                |cache| Some(held_block(pooled::try_allocate(cache?, size, self.birth(site))?)),
            )
        {
            self.thread.sampler.skip();
            return Some(block);
        }
        Self::allocate_slowly(self.family, self.caller, self.token, size, align)
    }

    #[inline(never)]
    fn allocate_slowly(
        family: &'static Family,
        caller: Caller,
        token: u64,
        size: usize,
        align: usize,
    ) -> Option<Allocation> {
        let call = Self::from_parts(family, caller, token);
        let (guard, stack) = call.choose(size <= MAX_SKIPPED.load(Relaxed), size > guarded::MAX_SMALL);
        call.allocate_chosen(size, align, guard, stack)
    }

    fn allocate_pooled(self, size: usize, align: usize, stack: Path) -> Option<Allocation> {
        let on_damage = |damage| incidents::damage(damage, self.caller.cursor());
        self.thread.in_pool(|cache| pooled::allocate(cache, size, align, self.birth(stack), on_damage).map(held_block))
    }

    /// Whether to guard a block, and its stack.
    fn choose(self, may_skip: bool, is_large: bool) -> (bool, Path) {
        let site = self.site(false);
        if may_skip && policy::is_hot(site) && self.thread.sampler.would_skip() {
            self.thread.sampler.skip();
            return (false, site);
        }
        self.thread.count_blocks();
        if policy::is_always_guarded(site) {
            return (true, self.whole_stack(site, true));
        }
        let visit = Visit::new(site, self.family.role);
        let is_setting_up = LazyCell::new(|| stacks::is_setting_up(self.thread));
        let is_once = self.thread.once.get() != 0;
        let guard =
            visit.wants_guard(&self.thread.sampler, is_once, || *is_setting_up) || is_large || THOROUGH.load(Relaxed);
        let is_whole = guard || visit.wants_whole_stack(|| is_once || *is_setting_up);
        (guard, if is_whole { self.whole_stack(site, guard && !policy::is_busy_machinery(site)) } else { site })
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
        if block.is_none() {
            os::set_errno(libc::ENOMEM);
        }
        block
    }

    #[inline(always)]
    pub fn free(self, address: usize) {
        if let Some(slot) = Slot::at(address).inspect(|slot| slot.prefetch())
            && let Some(stack) = self.hot_site(true)
            && self.may_free(slot, address)
            && self.thread.in_pool(
                #[inline(always)]
                |cache| if let Some(cache) = cache { pooled::try_free(cache, slot, stack.id()) } else { false },
            )
        {
            held(address);
            return;
        }
        Self::free_slowly(self.family, self.caller, self.token, address);
    }

    /// Whether an address is that of the slot's block, which is live and of this family.
    #[inline(always)]
    fn may_free(self, slot: Slot, address: usize) -> bool {
        slot.start() == address && slot.is_live() && slot.family() == self.family.number()
    }

    #[inline(never)]
    fn free_slowly(family: &'static Family, caller: Caller, token: u64, address: usize) {
        let call = Self::from_parts(family, caller, token);
        if let Some(slot) = Slot::at(address).filter(|&slot| call.may_free(slot, address)) {
            call.free_pooled(slot);
        } else if let Some(block) = call.check_release(address, family.releaser) {
            call.free_checked(&block, family.releaser);
        }
        held(address);
    }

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
    fn check_release(self, address: usize, function: &str) -> Option<Block> {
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

    fn free_checked(self, block: &Block, function: &str) {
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

    /// Like `realloc` with a block and a size above zero. A chosen block always moves, so that stale pointers show.
    pub fn reallocate(self, address: usize, size: usize, function: &str) -> usize {
        let Some(old) = self.check_release(address, function) else { return self.allocate(size, DEFAULT_ALIGN) };
        self.thread.blocks.set(self.thread.blocks.get() + 1);
        // A buffer that grows in small steps must not be copied at each, so its size alone does not get it guarded.
        let is_small_step = old.size > guarded::MAX_SMALL && size.abs_diff(old.size) < old.size / 16;
        let is_large = size > guarded::MAX_SMALL && !is_small_step;
        let (guard, stack) = self.choose(size <= MAX_SKIPPED.load(Relaxed) || is_small_step, is_large);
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
        unsafe { core::ptr::copy_nonoverlapping(address as *const u8, new.start as *mut u8, size.min(old.size)) };
        self.free_checked(&old, function);
        held(address);
        new.start
    }
}

/// Makes the compiler hold an address itself at this point, and not just what it can be computed from. Another
/// thread's leak scan must find a pointer to a block that is on its way in or out.
#[inline(always)]
fn held(mut address: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe { core::arch::asm!("/* {} */", inout(reg) address, options(nostack, preserves_flags)) };
    address
}

#[inline(always)]
fn held_block(block: Allocation) -> Allocation {
    Allocation { start: held(block.start), ..block }
}

/// Whether an address is this heap's to judge. A runtime passes any other on to the allocator that it replaced.
#[inline(always)]
pub fn is_ours(address: usize) -> bool {
    layout::BLOCKS.contains(&address)
}

#[cold]
fn note_shortage(shortage: Shortage) {
    supervisor::unwatched(match shortage {
        Shortage::Mappings => "fewer blocks were guarded because mappings ran short (raise vm.max_map_count)",
        Shortage::Memory => "fewer blocks were guarded because memory for guarded blocks ran short",
        Shortage::Refused => "fewer blocks were guarded because the kernel refused memory or mappings",
    });
}
