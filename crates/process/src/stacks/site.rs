//! A site: the innermost frames of a call, and the lines of own code on whose behalf it is made.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_platform::arch::{Caller, Cursor, unsigned};
use seamsan_platform::memory::{Live, peek};
use seamsan_policy::{Authors, Class};
use seamsan_stacks::{Code, Key, Meaning, Path, Rule};

use super::rules::{RECENT, rule_at};
use super::site_cache::{Classed, SiteHash};
use super::{DEPOT, ManagedPosition, Recorder, frames};
use crate::runtimes::{FRAMES, Owner};

/// How far a site looks for own native code.
const MAX_FRAMES: usize = 64;
/// How many frames of own or generated code a long site has, which tells the callers of the user's own wrappers apart.
const OWN_FRAMES: usize = 10;
/// The same for managed code.
pub const OWN_LINES: usize = 4;

static SEEKS_OWN_FRAMES: AtomicBool = AtomicBool::new(false);

/// From now on a site reaches outwards to the first native frame that is own code.
pub fn seek_own_native_frames() {
    SEEKS_OWN_FRAMES.store(true, Relaxed);
}

/// A token for a runtime that has a call's lines at hand, innermost first.
pub fn token_of_lines(runtime: usize, lines: impl Iterator<Item = u64>) -> u64 {
    ManagedPosition::Lines(DEPOT.with_all(Path::ROOT, lines.map(|frame| Key::managed(runtime, frame)))).token()
}

/// What a site is found by.
#[derive(Clone, Copy)]
pub struct SiteQuery {
    pub caller: Caller,
    /// That of its [`ManagedPosition`].
    pub token: u64,
    /// How many of the innermost native frames count.
    pub depth: usize,
    /// Whether it goes on past the first own frame, and line.
    pub is_long: bool,
}

#[derive(Clone, Copy)]
pub struct Site {
    /// It is the root only if the depot is full.
    pub path: Path,
    /// Its class, if it is remembered as busy.
    pub busy: Option<Class>,
}

/// The search for own native frames, from the innermost outwards.
struct Search {
    is_on: bool,
    is_long: bool,
    own_frames: usize,
    follows_own_module: bool,
}

impl Search {
    #[inline(always)]
    fn pass(&mut self, rule: Rule) {
        let is_own = rule.is_own_or_generated();
        self.own_frames += usize::from(is_own);
        // Own wrappers call each other. Whatever else calls one, such as the start of a thread, ends them.
        self.is_on &= match self.is_long {
            true => (self.own_frames < OWN_FRAMES) & (is_own | !self.follows_own_module),
            false => !is_own,
        };
        self.follows_own_module = rule.is(Code::Own);
    }
}

/// A way to go from a native frame to its caller.
trait Frame: Copy {
    fn pc(self) -> usize;
    fn rule(self) -> Option<Rule>;
    fn caller(self, rule: Rule) -> Option<Self>;
}

impl Frame for Cursor {
    fn pc(self) -> usize {
        self.pc
    }

    #[inline(always)]
    fn rule(self) -> Option<Rule> {
        Some(rule_at(self.pc))
    }

    #[inline(always)]
    fn caller(self, rule: Rule) -> Option<Self> {
        rule.caller_of(self, Live)
    }
}

/// It calls no function, and follows only frames of a fixed size that were met lately.
#[derive(Clone, Copy)]
struct QuickFrame {
    sp: usize,
    pc: usize,
}

impl QuickFrame {
    /// `place` is where the return address into it lies.
    #[inline(always)]
    fn new(sp: usize, place: usize) -> Self {
        Self { sp, pc: unsigned(peek(place)) }
    }
}

impl Frame for QuickFrame {
    #[inline(always)]
    fn pc(self) -> usize {
        self.pc
    }

    #[inline(always)]
    fn rule(self) -> Option<Rule> {
        RECENT.with_fixed_size(self.pc)
    }

    #[inline(always)]
    fn caller(self, rule: Rule) -> Option<Self> {
        let sp = self.sp + rule.frame_size();
        Some(Self::new(sp, rule.return_place(sp)))
    }
}

impl SiteQuery {
    /// The usual case of [`SiteQuery::site`]: a busy site that was met lately.
    #[inline(always)]
    pub fn busy_site(self, recorder: &Recorder) -> Option<Classed> {
        if recorder.may_be_initialising() {
            return None;
        }
        let mut hash = SiteHash::new(Path::ROOT, self.token, self.depth);
        self.walk(
            QuickFrame::new(self.caller.sp + 8, self.caller.sp),
            #[inline(always)]
            |pc, _| hash = hash.with(pc),
        )?;
        hash.busy_site()
    }

    #[inline(always)]
    pub fn site(self, recorder: &Recorder, class_if_busy: impl FnOnce(Path) -> Option<Class>) -> Site {
        let first = DEPOT.with_all(Path::ROOT, recorder.once_key());
        let mut hash = SiteHash::new(first, self.token, self.depth);
        self.walk(self.caller.cursor(), |pc, _| hash = hash.with(pc));
        hash.site(|| self.in_depot(first), class_if_busy)
    }

    /// Visits each return address that counts, and says whether it is one of the innermost. None if a step has failed.
    #[inline(always)]
    fn walk(self, mut frame: impl Frame, mut visit: impl FnMut(usize, bool)) -> Option<()> {
        let is_on = SEEKS_OWN_FRAMES.load(Relaxed);
        let mut search = Search { is_on, is_long: self.is_long, own_frames: 0, follows_own_module: false };
        for _ in 1..self.depth {
            visit(frame.pc(), true);
            let rule = frame.rule()?;
            if rule.is(Code::Engine) {
                return Some(());
            }
            search.pass(rule);
            frame = frame.caller(rule)?;
        }
        visit(frame.pc(), true);
        if !search.is_on {
            return Some(());
        }
        let mut rule = frame.rule()?;
        for _ in self.depth..MAX_FRAMES {
            search.pass(rule);
            if !search.is_on || rule.is(Code::Engine) {
                break;
            }
            frame = frame.caller(rule)?;
            rule = frame.rule()?;
            if rule.is_own_or_generated() {
                visit(frame.pc(), false);
            }
        }
        Some(())
    }

    /// Each runtime's innermost frame. That of the runtime which made the call comes first.
    fn positions(self) -> Vec<(usize, u64)> {
        let mut positions: Vec<_> =
            FRAMES.numbered().filter_map(|(number, it)| Some((number, it.position()?))).collect();
        let runs = |number, pc: usize| FRAMES.get(number).is_some_and(|runtime| runtime.runs_frames_at(pc - 1));
        let mut native = frames(self.caller.cursor()).take(if positions.len() > 1 { MAX_FRAMES } else { 0 });
        if let Some(innermost) =
            native.find_map(|frame| positions.iter().position(|&(number, _)| runs(number, frame.pc)))
        {
            positions.swap(0, innermost);
        }
        positions
    }

    /// The position, and the own lines above it.
    fn lines(self) -> Vec<Key> {
        match ManagedPosition::of_token(self.token) {
            ManagedPosition::Native => Vec::new(),
            ManagedPosition::SetUp => alloc::vec![Key::SET_UP],
            ManagedPosition::Lines(held) => DEPOT.keys(held).collect::<Vec<_>>().into_iter().rev().collect(),
            ManagedPosition::Running(_) => self.running_lines(),
        }
    }

    fn running_lines(self) -> Vec<Key> {
        let mut lines = Vec::new();
        for (number, position) in self.positions() {
            let Some(runtime) = FRAMES.get(number) else { continue };
            if lines.is_empty() || runtime.is_own_frame(position) {
                lines.push(Key::managed(number, position));
            }
            runtime.owners(if self.is_long { OWN_LINES } else { 1 }, &mut |owner| match owner {
                Owner::Line(frame) => lines.push(Key::managed(number, frame)),
                Owner::SetUp => lines.push(Key::SET_UP),
            });
        }
        lines
    }

    #[inline(never)]
    fn in_depot(self, first: Path) -> Path {
        let mut lines = self.lines().into_iter();
        let (mut path, mut has_outer) = (DEPOT.with_all(first, lines.next()), false);
        let mut add = |key, is_inner: bool| {
            if !is_inner && !core::mem::replace(&mut has_outer, true) {
                path = DEPOT.with(path, Key::OUTER);
            }
            path = DEPOT.with(path, key);
        };
        self.walk(self.caller.cursor(), |pc, is_inner| add(Key::native(pc), is_inner));
        lines.for_each(|key| add(key, false));
        // A child of the root keeps its frame's rule where a site keeps its history.
        if DEPOT.ancestors(path).take(2).count() == 1 { DEPOT.with(path, Key::OUTER) } else { path }
    }
}

/// The site of a short or whole stack.
pub fn site_of(stack: Path) -> Path {
    let site = |key: Key| if let Meaning::Site(site) = key.meaning() { Some(site) } else { None };
    DEPOT.keys(stack).take(2).find_map(site).unwrap_or(stack)
}

/// The innermost frames of a site, which are the same for all callers of one function.
pub fn inner_site(site: Path) -> Path {
    DEPOT.ancestors(site).skip_while(|&path| DEPOT.key(path) != Key::OUTER).nth(1).unwrap_or(site)
}

/// From the outermost inwards.
pub fn return_addresses_of(site: Path) -> impl Iterator<Item = usize> {
    DEPOT.keys(site).filter_map(Key::return_address)
}

pub fn authors_of(site: Path) -> Authors {
    let mut authors = Authors::default();
    // From the outermost frame inwards.
    for key in DEPOT.keys(site) {
        match key.meaning() {
            Meaning::Native(pc) => match rule_at(pc).code() {
                Code::Own | Code::Generated => (authors.own_native, authors.library) = (true, false),
                Code::BufferMaker => authors.makes_buffer = true,
                Code::Library => authors.library = true,
                Code::Internal | Code::Engine => {}
            },
            Meaning::Managed { runtime, frame, .. } => {
                authors.own_position = FRAMES.get(runtime).is_some_and(|runtime| runtime.is_own_frame(frame));
                authors.own_line |= authors.own_position;
            }
            _ => authors.sets_up |= key == Key::SET_UP,
        }
    }
    authors
}

#[cfg(test)]
mod tests;
