//! Allocating and freeing with all the checks. The hooks and the runtimes come through here.

mod allocating;
mod freeing;
mod samples;

use seamsan_heap::layout;
use seamsan_platform::arch::Caller;
use seamsan_process::runtimes;
use seamsan_process::stacks::{Classed, LastToken, Path, Reach, Site, SiteQuery};

use crate::families::{Family, Role};
use crate::sampling;
use crate::thread::{self, Thread};

/// One call of an allocating or freeing function.
#[derive(Clone, Copy)]
pub struct Call {
    family: &'static Family,
    caller: Caller,
    thread: &'static Thread,
    /// See `Frames::position_token`.
    token: u64,
    /// See [`Call::for_object`].
    is_object: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Allocate,
    Free,
}

impl Call {
    #[inline(always)]
    pub fn new(family: &'static Family, caller: Caller) -> Self {
        Self::on(thread::current(), family, caller)
    }

    #[inline(always)]
    pub fn on(thread: &'static Thread, family: &'static Family, caller: Caller) -> Self {
        let token = if thread.is_in_checker() { 0 } else { runtimes::position_token() };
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
    pub fn for_object(family: &'static Family, caller: Caller, token: impl FnOnce(&LastToken<1>) -> u64) -> Self {
        let thread = thread::current();
        Self { family, caller, thread, token: token(&thread.last_object_token), is_object: true }
    }

    /// The slow paths take a call in parts, which keeps it in registers in the usual case.
    fn from_parts(family: &'static Family, caller: Caller, token: u64) -> Self {
        Self { family, caller, thread: thread::current(), token, is_object: family.role == Role::Object }
    }

    /// An interpreter's objects are too many for long sites, and a free needs none: it chooses no guard.
    #[inline(always)]
    fn query(self, action: Action) -> SiteQuery {
        let (depth, is_long) = match action {
            Action::Allocate if self.is_object => (2, false),
            Action::Allocate => (4, true),
            Action::Free if self.is_object => (1, false),
            Action::Free => (3, false),
        };
        SiteQuery { caller: self.caller, token: self.token, depth, is_long }
    }

    #[inline(always)]
    fn busy_site(self, action: Action) -> Option<Classed> {
        self.query(action).busy_site(&self.thread.recorder)
    }

    #[inline(always)]
    fn site(self, action: Action) -> Site {
        self.query(action).site(&self.thread.recorder, sampling::class_if_busy)
    }

    fn whole_stack(self, site: Path, reach: Reach) -> Path {
        if self.thread.is_in_checker() {
            return site;
        }
        self.thread.recorder.whole(self.caller.cursor(), site, reach)
    }

    /// The outer native frames are left out for an interpreter's object that is not guarded, and for a routine block:
    /// a small one from a site that has had many, and has no own native frame.
    fn reach(self, is_guarded: bool, is_routine: bool) -> Reach {
        if is_routine || self.is_object && !is_guarded { Reach::ToInterpreter } else { Reach::Block }
    }
}

/// Whether an address is this heap's to judge. A runtime passes any other on to the allocator that it replaced.
#[inline(always)]
pub fn is_ours(address: usize) -> bool {
    layout::BLOCKS.contains(&address)
}
