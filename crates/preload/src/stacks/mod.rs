//! Records stacks. A site, the few innermost frames, is found at every call and serves as a short stack.
//! A whole stack costs more, and is taken for the blocks that the allocator chooses.

mod cfi;
pub mod depot;
mod describe;
pub mod jit;
mod key;
mod site_cache;
mod unwind;
mod whole;

use crate::hooks::once;
use crate::modules::{self, Whose};
use crate::runtime;
use crate::runtimes;
use crate::thread::Thread;
pub use depot::{Path, Text};
pub use describe::describe;
use key::{Key, Meaning};
use site_cache::SiteHash;
pub use site_cache::forget_cached_sites;
pub use unwind::{Caller, Cursor, Rule, Step};
pub use whole::{Memo, Reach, whole};

const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;

/// Adds a word to a hash, whose high bits are the best.
#[inline(always)]
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(MIXER)
}

/// The innermost managed frame of one runtime, which with the native callers makes a site.
#[derive(Clone, Copy)]
pub struct Position {
    pub runtime: usize,
    pub frame: u64,
}

impl Position {
    const IN_TOKEN: u64 = 1 << 63;

    /// A token that holds the position itself.
    pub fn token(self) -> u64 {
        Self::IN_TOKEN | (self.runtime as u64) << 56 | self.frame
    }

    fn from_token(token: u64) -> Option<Self> {
        match token {
            0 => None,
            Self::IN_TOKEN.. => Some(Self { runtime: (token >> 56 & 0x3F) as usize, frame: token % (1 << 56) }),
            _ => runtime::position(),
        }
    }
}

#[inline(always)]
fn once_key(thread: &Thread) -> Option<Key> {
    if thread.once.get() == 0 { None } else { once::module_in_progress(thread).map(Key::once) }
}

#[derive(Clone, Copy)]
pub struct Site {
    /// It is the root only if the depot is full.
    pub path: Path,
    pub is_hot: bool,
}

/// The usual case of [`site`]: a hot site that was met lately. It calls no function.
#[inline(always)]
pub fn hot_site(thread: &Thread, caller: Caller, token: u64, depth: usize) -> Option<Path> {
    if thread.once.get() == 0 { SiteHash::by_frame_sizes(caller, token, depth)?.hot_site() } else { None }
}

/// The site of a call, with up to `depth` native frames. `token` stands for the managed frame.
#[inline(always)]
pub fn site(thread: &Thread, caller: Caller, token: u64, depth: usize, is_hot: impl FnOnce(Path) -> bool) -> Site {
    #[inline(never)]
    fn in_depot(first: Path, caller: Caller, token: u64, depth: usize) -> Path {
        let position = Position::from_token(token).map(|at| Key::managed(at.runtime, at.frame, false));
        let frames = caller.cursor().frames().take(depth).map(|frame| Key::native(frame.pc));
        position.into_iter().chain(frames).fold(first, Path::with)
    }
    let first = once_key(thread).map_or(Path::ROOT, |key| Path::ROOT.with(key));
    SiteHash::new(first, caller, token, depth).site(|| in_depot(first, caller, token, depth), is_hot)
}

/// The most interesting owner of any of a site's frames.
pub fn whose_site(site: Path) -> Whose {
    let whose = |node: &depot::Node| match node.key().meaning() {
        Meaning::Native(pc) => Rule::at(pc).whose(),
        Meaning::Managed { runtime, frame, .. } if runtimes::ALL[runtime].is_own_frame(frame) => Whose::Own,
        _ => Whose::Machinery,
    };
    site.nodes().map(whose).min().unwrap_or(Whose::Machinery)
}

/// The site of a short or whole stack.
pub fn site_of(stack: Path) -> Path {
    let site = |node: &depot::Node| if let Meaning::Site(site) = node.key().meaning() { Some(site) } else { None };
    stack.nodes().take(2).find_map(site).unwrap_or(stack)
}

/// Attaches what a block held to the stack of its free.
pub fn labelled(stack: Path, label: &str) -> Path {
    Text::new(label.as_bytes()).map_or(stack, |text| stack.with(Key::label(text)))
}

pub fn label_of(stack: Path) -> Option<Text> {
    if let Meaning::Label(text) = stack.nodes().next()?.key().meaning() { Some(text) } else { None }
}

/// Whether a runtime is importing or compiling, on behalf of no own code inside that.
pub fn is_setting_up(thread: &Thread) -> bool {
    thread.is_in_checker() || thread.in_checker(|| runtime::active().any(|(_, runtime)| runtime.is_setting_up()))
}

/// Whether a return address is in this library.
pub fn is_ours(pc: usize) -> bool {
    modules::own_range().contains(&pc)
}

/// From now on a site reaches outwards to the first native frame that is own code.
pub fn seek_own_native_frames() {}
