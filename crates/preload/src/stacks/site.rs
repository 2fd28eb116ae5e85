//! A site: the innermost frames of a call, and the lines of own code on whose behalf it is made.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::key::{Key, Meaning};
use super::site_cache::{Class, SiteHash};
use super::unwind::Code;
use super::{Caller, Path, Rule, once_key};
use crate::runtime::{self, Owner};
use crate::runtimes;
use crate::thread::Thread;

/// How far a site looks for own native code.
const MAX_FRAMES: usize = 64;
/// How many frames of own or generated code a long site has, which tells the callers of the user's own wrappers apart.
const OWN_FRAMES: usize = 10;
/// The same for managed code.
pub const OWN_LINES: usize = 4;
/// Marks a token that holds a path of managed frames, and does not just stand for them.
const HOLDS_LINES: u64 = 1 << 63;

#[unsafe(link_section = ".data.hot")]
static SEEKS_OWN_FRAMES: AtomicBool = AtomicBool::new(false);

/// From now on a site reaches outwards to the first native frame that is own code.
pub fn seek_own_native_frames() {
    SEEKS_OWN_FRAMES.store(true, Relaxed);
}

/// A token for a runtime that has a call's lines at hand, innermost first.
pub fn token_of_lines(runtime: usize, lines: impl Iterator<Item = u64>) -> u64 {
    HOLDS_LINES | lines.map(|frame| Key::managed(runtime, frame, false)).fold(Path::ROOT, Path::with).bits()
}

/// What a site is found by.
#[derive(Clone, Copy)]
pub struct Origin {
    pub caller: Caller,
    /// See `Runtime::position_token`.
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

impl Origin {
    /// The usual case of [`Origin::site`]: a busy site that was met lately. It calls no function.
    #[inline(always)]
    pub fn busy_site(self, thread: &Thread) -> Option<(Path, Class)> {
        let seeks = SEEKS_OWN_FRAMES.load(Relaxed);
        if thread.once.get() != 0 || seeks && self.is_long {
            return None;
        }
        let (hash, is_complete) = SiteHash::by_frame_sizes(self.caller, self.token, self.depth)?;
        (is_complete || !seeks).then(|| hash.busy_site())?
    }

    #[inline(always)]
    pub fn site(self, thread: &Thread, class_if_busy: impl FnOnce(Path) -> Option<Class>) -> Site {
        let first = once_key(thread).map_or(Path::ROOT, |key| Path::ROOT.with(key));
        let mut hash = SiteHash::new(first, self.token);
        self.for_native_frames(|pc, _| hash = hash.with(pc));
        hash.site(|| self.in_depot(first), class_if_busy)
    }

    /// Visits each return address that counts, and says whether it is one of the innermost.
    #[inline(always)]
    fn for_native_frames(self, mut visit: impl FnMut(usize, bool)) {
        let (mut frame, mut seeks, mut own) = (self.caller.cursor(), SEEKS_OWN_FRAMES.load(Relaxed), 0);
        for count in 1..=MAX_FRAMES {
            let is_inner = count <= self.depth;
            if is_inner {
                visit(frame.pc, true);
            }
            if !seeks && count >= self.depth {
                break;
            }
            let rule = Rule::at(frame.pc);
            if matches!(rule.code(), Code::Own | Code::Generated) {
                own += 1;
                if !is_inner {
                    visit(frame.pc, false);
                }
            }
            seeks &= if self.is_long { rule.code() != Code::Engine && own < OWN_FRAMES } else { !rule.ends_search() };
            match (seeks || count < self.depth).then(|| frame.step(rule)).flatten() {
                Some(outer) => frame = outer,
                None => break,
            }
        }
    }

    #[inline(never)]
    fn in_depot(self, first: Path) -> Path {
        let held = Path::from_bits(self.token ^ HOLDS_LINES);
        let position = match held {
            Some(lines) => lines.nodes().last().map(|node| node.key()),
            None if self.token == 0 => None,
            None => runtime::position().map(|(runtime, frame)| Key::managed(runtime, frame, false)),
        };
        let (mut path, mut has_outer) = (position.map_or(first, |key| first.with(key)), false);
        let mut add = |key, is_inner: bool| {
            if !is_inner && !core::mem::replace(&mut has_outer, true) {
                path = path.with(Key::OUTER);
            }
            path = path.with(key);
        };
        self.for_native_frames(|pc, is_inner| add(Key::native(pc), is_inner));
        if let Some(lines) = held {
            let keys: alloc::vec::Vec<_> = lines.nodes().map(|node| node.key()).collect();
            keys.into_iter().rev().skip(1).for_each(|key| add(key, false));
        } else if self.token != 0 {
            for (number, runtime) in runtime::active() {
                runtime.owners(if self.is_long { OWN_LINES } else { 1 }, &mut |owner| match owner {
                    Owner::Line(frame) => add(Key::managed(number, frame, false), false),
                    Owner::SetUp => add(Key::SET_UP, false),
                });
            }
        }
        // A child of the root keeps its frame's rule where a site keeps its history.
        if path.ancestors().count() == 1 { path.with(Key::OUTER) } else { path }
    }
}

/// The site of a short or whole stack.
pub fn site_of(stack: Path) -> Path {
    let site = |key: Key| if let Meaning::Site(site) = key.meaning() { Some(site) } else { None };
    stack.nodes().take(2).find_map(|node| site(node.key())).unwrap_or(stack)
}

/// The innermost frames of a site, which are the same for all callers of one function.
pub fn inner_site(site: Path) -> Path {
    site.ancestors().skip_while(|path| path.node().key() != Key::OUTER).nth(1).unwrap_or(site)
}

/// Whose frames a site has.
#[derive(Default)]
pub struct Authors {
    pub makes_buffer: bool,
    pub own_native: bool,
    /// A library's native frame lies further in than any own one.
    pub library: bool,
    /// The innermost managed frame is own code.
    pub own_position: bool,
    pub own_line: bool,
    pub sets_up: bool,
}

impl Authors {
    pub fn has_own_or_library(&self) -> bool {
        self.own_native || self.own_position || self.library
    }

    pub fn of(site: Path) -> Self {
        let mut authors = Self::default();
        // From the outermost frame inwards.
        for node in site.nodes() {
            match node.key().meaning() {
                Meaning::Native(pc) => match Rule::at(pc).code() {
                    Code::Own | Code::Generated => (authors.own_native, authors.library) = (true, false),
                    Code::BufferMaker => authors.makes_buffer = true,
                    Code::Library => authors.library = true,
                    Code::Machinery | Code::Engine => {}
                },
                Meaning::Managed { runtime, frame, .. } => {
                    authors.own_position = runtimes::ALL[runtime].is_own_frame(frame);
                    authors.own_line |= authors.own_position;
                }
                _ => authors.sets_up |= node.key() == Key::SET_UP,
            }
        }
        authors
    }
}
