//! Allocating and freeing with all the checks. The hooks and the runtimes come through here.

mod allocating;
pub mod families;
mod freeing;
mod policy;

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::{guarded, layout, pooled};
use seamsan_wire::Settings;

use crate::runtime;
use crate::stacks::{self, Caller, Path, Position, Reach, Site};
use crate::thread::{self, Thread};
use families::{Family, Role};
pub use policy::Sampler;

/// Asks for what `malloc` promises, which `--align` may lower for guarded blocks.
pub const DEFAULT_ALIGN: usize = 0;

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
        pooled::keep_freed_contents();
        expect_to_go_on();
    }
    THOROUGH.store(settings.thorough, Relaxed);
    if settings.align != 0 {
        GUARDED_ALIGN.store(settings.align, Relaxed);
    }
}

/// From now on the process may go on after an error, so what freed blocks held is kept.
pub fn expect_to_go_on() {
    guarded::keep_freed_contents();
}

/// A test runner starts a test.
pub fn begin_test() {
    expect_to_go_on();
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

    /// Under `--thorough` no site is remembered as hot, which keeps its blocks out of the usual case.
    #[inline(always)]
    fn site(self, freeing: bool) -> Site {
        stacks::site(self.thread, self.caller, self.token, self.depth(freeing), |site| {
            policy::is_hot(site) && !THOROUGH.load(Relaxed)
        })
    }

    /// The outer native frames are left out for an interpreter's object that is not guarded, and for a routine block:
    /// a small one from a busy site of a runtime's own, which only `--thorough` guards.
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
