//! Allocating and freeing with all the checks. The hooks and the runtimes come through here.

mod allocating;
pub mod families;
mod freeing;
pub mod policy;

use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::{guarded, layout, pooled};
use seamsan_wire::Settings;

use crate::modules::LinkMap;
use crate::runtime;
use crate::stacks::{self, Caller, Class, Origin, Path, Reach, Site};
use crate::thread::{self, Thread};
use families::{Family, Role};
pub use policy::Sampler;

/// Asks for what `malloc` promises, which `--align` may lower for guarded blocks.
pub const DEFAULT_ALIGN: usize = 0;

#[unsafe(link_section = ".data.hot")]
static HAS_TESTS: AtomicBool = AtomicBool::new(false);
static THOROUGH: AtomicBool = AtomicBool::new(false);
static GUARDED_ALIGN: AtomicUsize = AtomicUsize::new(16);

pub fn configure(settings: &Settings) {
    guarded::configure(guarded::Options {
        guard_before: settings.guard_before,
        use_mprotect: settings.use_mprotect,
        opens_ahead: settings.thorough,
        max_small_blocks: settings.max_guarded,
        max_mappings: settings.max_mappings,
    });
    if settings.survivable {
        expect_to_go_on();
    }
    THOROUGH.store(settings.thorough, Relaxed);
    if settings.align != 0 {
        GUARDED_ALIGN.store(settings.align, Relaxed);
    }
}

/// For a runtime that promises its arrays more alignment than `malloc` does, which only `--align` takes away.
pub fn promised_align(align: usize) -> usize {
    if GUARDED_ALIGN.load(Relaxed) < 16 { DEFAULT_ALIGN } else { align.max(16).next_power_of_two() }
}

/// From now on the process may go on after an error, so what freed blocks held is kept.
pub fn expect_to_go_on() {
    if !pooled::keeps_contents() {
        guarded::keep_freed_contents();
        pooled::keep_freed_contents(low_program());
    }
}

/// Where the program lies, if it is not position-independent.
fn low_program() -> Range<usize> {
    let program = LinkMap::all().next().filter(|program| program.bias() == 0);
    let segments = program.into_iter().flat_map(LinkMap::segments).filter(|segment| segment.p_type == libc::PT_LOAD);
    let ranges = segments.map(|segment| segment.p_vaddr as usize..(segment.p_vaddr + segment.p_memsz) as usize);
    ranges.reduce(|first, last| first.start..last.end).unwrap_or_default()
}

/// A test runner starts a test.
pub fn begin_test() {
    expect_to_go_on();
    HAS_TESTS.store(true, Relaxed);
    policy::clock::begin_test();
}

/// Notes a block that was allocated or freed, for the check at the end of a test.
#[inline(always)]
fn touch(address: usize, class: Class) {
    if HAS_TESTS.load(Relaxed) && class != Class::Routine {
        seamsan_heap::touch(address);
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

    /// For a runtime that knows its lines without being asked, and has made them a token.
    #[inline(always)]
    pub fn at(family: &'static Family, caller: Caller, token: u64) -> Self {
        Self::from_parts(family, caller, token)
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

    /// An interpreter's objects are too many for long sites, and a free needs none: it chooses no guard.
    #[inline(always)]
    fn origin(self, freeing: bool) -> Origin {
        let (depth, is_long) = (if self.is_object { 2 } else { 4 } - usize::from(freeing), !self.is_object && !freeing);
        Origin { caller: self.caller, token: self.token, depth, is_long }
    }

    #[inline(always)]
    fn busy_site(self, freeing: bool) -> Option<(Path, Class)> {
        self.origin(freeing).busy_site(self.thread)
    }

    /// A site whose every block is guarded never counts as busy, which keeps its blocks out of the usual case.
    #[inline(always)]
    fn site(self, freeing: bool) -> Site {
        self.origin(freeing).site(self.thread, |site| {
            policy::class_if_busy(site).filter(|_| !THOROUGH.load(Relaxed) && !policy::is_always_guarded(site))
        })
    }

    /// The outer native frames are left out for an interpreter's object that is not guarded, and for a routine block:
    /// a small one from a site that has had many, and has no own native frame.
    fn whole_stack(self, site: Path, is_guarded: bool, is_routine: bool) -> Path {
        if self.thread.is_in_checker() {
            return site;
        }
        let reach = if is_routine || self.is_object && !is_guarded { Reach::ToInterpreter } else { Reach::Block };
        stacks::whole(self.thread, self.caller.cursor(), 0, site, reach)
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

/// Whether an address is this heap's to judge. A runtime passes any other on to the allocator that it replaced.
#[inline(always)]
pub fn is_ours(address: usize) -> bool {
    layout::BLOCKS.contains(&address)
}
