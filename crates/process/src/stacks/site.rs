//! A site: the innermost frames of a call, and the lines of own code on whose behalf it is made.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_platform::arch::Caller;
use seamsan_platform::memory::peek;
use seamsan_policy::{Authors, Class};
use seamsan_stacks::{Code, Key, Meaning, Path, Rule};

use super::rules::{RECENT, rule_at};
use super::site_cache::SiteHash;
use super::{DEPOT, Recorder, caller_of, frames};
use crate::runtimes::{FRAMES, Owner};

/// How far a site looks for own native code.
const MAX_FRAMES: usize = 64;
/// How many frames of own or generated code a long site has, which tells the callers of the user's own wrappers apart.
const OWN_FRAMES: usize = 10;
/// The same for managed code.
pub const OWN_LINES: usize = 4;
/// Marks a token that holds a path of managed frames, and does not just stand for them.
const HOLDS_LINES: u64 = 1 << 63;
/// The token of all calls that set something up and whose lines do not matter.
pub const SET_UP_TOKEN: u64 = u64::MAX;

static SEEKS_OWN_FRAMES: AtomicBool = AtomicBool::new(false);

/// From now on a site reaches outwards to the first native frame that is own code.
pub fn seek_own_native_frames() {
    SEEKS_OWN_FRAMES.store(true, Relaxed);
}

/// A token for a runtime that has a call's lines at hand, innermost first.
pub fn token_of_lines(runtime: usize, lines: impl Iterator<Item = u64>) -> u64 {
    HOLDS_LINES | DEPOT.with_all(Path::ROOT, lines.map(|frame| Key::managed(runtime, frame, false))).bits()
}

/// What a site is found by.
#[derive(Clone, Copy)]
pub struct Origin {
    pub caller: Caller,
    /// See `Frames::position_token`.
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

/// Decides, from the innermost native frame outwards, which belong to a site.
struct Search {
    origin: Origin,
    seeks: bool,
    frames: usize,
    own_frames: usize,
    follows_own_module: bool,
}

impl Search {
    #[inline(always)]
    fn new(origin: Origin, seeks: bool) -> Self {
        Self { origin, seeks, frames: 0, own_frames: 0, follows_own_module: false }
    }

    /// Whether the next frame counts, and whether its caller may. None if its rule is needed and not given.
    #[inline(always)]
    fn next(&mut self, rule: impl FnOnce() -> Option<Rule>) -> Option<(bool, bool)> {
        self.frames += 1;
        let Origin { depth, is_long, .. } = self.origin;
        if !self.seeks && self.frames >= depth {
            return Some((true, false));
        }
        let rule = rule()?;
        if rule.is(Code::Engine) {
            return Some((self.frames <= depth, false));
        }
        if !self.seeks {
            return Some((true, true));
        }
        let is_own = rule.is(Code::Own) | rule.is(Code::Generated);
        self.own_frames += usize::from(is_own);
        // Own wrappers call each other. Whatever else calls one, such as the start of a thread, ends them.
        let is_over = match is_long {
            true => self.own_frames == OWN_FRAMES || self.follows_own_module && !is_own,
            false => is_own,
        };
        self.follows_own_module = rule.is(Code::Own);
        self.seeks = !is_over && self.frames < MAX_FRAMES;
        Some((self.frames <= depth || is_own, self.seeks || self.frames < depth))
    }
}

impl Origin {
    /// The usual case of [`Origin::site`]: a busy site that was met lately. It calls no function and follows only
    /// frames of a fixed size, which saves a program of small Python objects 5% of its time.
    #[inline(always)]
    pub fn busy_site(self, recorder: &Recorder) -> Option<(Path, Class)> {
        if recorder.may_be_initialising() {
            return None;
        }
        // With a constant in place of the flag, the loop has a fixed length and is unrolled.
        if SEEKS_OWN_FRAMES.load(Relaxed) { self.cached_site(true) } else { self.cached_site(false) }
    }

    #[inline(always)]
    fn cached_site(self, seeks: bool) -> Option<(Path, Class)> {
        let (mut hash, mut place) = (SiteHash::new(Path::ROOT, self.token), self.caller.sp);
        let (mut pc, mut search) = (self.caller.cursor().pc, Search::new(self, seeks));
        loop {
            let mut size = 0;
            let (counts, goes_on) =
                search.next(|| RECENT.with_fixed_size(pc).inspect(|rule| size = rule.frame_size()))?;
            hash = if counts { hash.with(pc) } else { hash };
            if !goes_on {
                return hash.busy_site();
            }
            place += size;
            pc = peek(place);
        }
    }

    #[inline(always)]
    pub fn site(self, recorder: &Recorder, class_if_busy: impl FnOnce(Path) -> Option<Class>) -> Site {
        let first = DEPOT.with_all(Path::ROOT, recorder.once_key());
        let mut hash = SiteHash::new(first, self.token);
        self.for_native_frames(|pc, _| hash = hash.with(pc));
        hash.site(|| self.in_depot(first), class_if_busy)
    }

    /// Visits each return address that counts, and says whether it is one of the innermost.
    #[inline(always)]
    fn for_native_frames(self, mut visit: impl FnMut(usize, bool)) {
        let (mut next, mut search) = (Some(self.caller.cursor()), Search::new(self, SEEKS_OWN_FRAMES.load(Relaxed)));
        while let Some(frame) = next {
            let Some((counts, goes_on)) = search.next(|| Some(rule_at(frame.pc))) else { break };
            if counts {
                visit(frame.pc, search.frames <= self.depth);
            }
            next = goes_on.then(|| caller_of(frame)).flatten();
        }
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
        if self.token == SET_UP_TOKEN {
            return alloc::vec![Key::SET_UP];
        }
        if let Some(held) = Path::from_bits(self.token ^ HOLDS_LINES) {
            let mut lines: Vec<_> = DEPOT.keys(held).collect();
            lines.reverse();
            return lines;
        }
        let mut lines = Vec::new();
        for (number, position) in if self.token == 0 { Vec::new() } else { self.positions() } {
            let Some(runtime) = FRAMES.get(number) else { continue };
            if lines.is_empty() || runtime.is_own_frame(position) {
                lines.push(Key::managed(number, position, false));
            }
            runtime.owners(if self.is_long { OWN_LINES } else { 1 }, &mut |owner| match owner {
                Owner::Line(frame) => lines.push(Key::managed(number, frame, false)),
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
        self.for_native_frames(|pc, is_inner| add(Key::native(pc), is_inner));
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
