//! Records stacks. A site, the few innermost frames, is found at every call and serves as a short stack.
//! A whole stack costs more, and is taken for the blocks that the allocator chooses.

mod cfi;
pub mod depot;
mod describe;
pub mod jit;
mod key;
mod site_cache;
mod unwind;

use alloc::vec::Vec;

use crate::hooks::once;
use crate::modules::{self, Whose};
use crate::runtime::{self, Anchor, ManagedStack};
use crate::runtimes;
use crate::thread::Thread;
pub use depot::{Path, Text};
pub use describe::describe;
use key::{Key, Meaning};
use site_cache::SiteHash;
pub use site_cache::forget_cached_sites;
pub use unwind::{Caller, Cursor, Rule, Step};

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
fn first_path(thread: &Thread) -> Path {
    if thread.once.get() == 0 {
        return Path::ROOT;
    }
    once::module_in_progress(thread).map_or(Path::ROOT, |module| Path::ROOT.with(Key::once(module)))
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
    let first = first_path(thread);
    SiteHash::new(first, caller, token, depth).site(|| in_depot(first, caller, token, depth), is_hot)
}

/// The most interesting owner of any of a site's frames.
pub fn whose_site(site: Path) -> Whose {
    let whose = |node: &depot::Node| match node.key().meaning() {
        Meaning::Native(pc) => Rule::of(node, pc).whose(),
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

/// How much of the native stack to record.
#[derive(Clone, Copy)]
pub enum Reach {
    /// Up to the interpreter's innermost frame. Its objects are too many for more.
    ToInterpreter,
    Block,
    Incident,
}

/// A thread's buffers for managed frames, and the chain that it last recorded for each runtime.
#[derive(Default)]
pub struct ManagedMemo {
    stacks: [ManagedStack; runtimes::ALL.len()],
    chains: [Vec<(Key, Path)>; runtimes::ALL.len()],
}

/// Whether a runtime is importing or compiling, on behalf of no own code inside that.
pub fn is_setting_up(thread: &Thread) -> bool {
    thread.is_in_checker() || thread.in_checker(|| runtime::active().any(|(_, runtime)| runtime.is_setting_up()))
}

/// Records the stack from `cursor` outwards. `context` is the `ucontext_t` of a fault, or zero.
#[inline(never)]
pub fn whole(thread: &Thread, cursor: Cursor, context: usize, site: Path, reach: Reach) -> Path {
    let path = thread.in_checker(|| match thread.memo.try_borrow_mut() {
        Ok(mut memo) => record(thread, &mut memo, cursor, context, reach),
        // A runtime faulted while it was being walked, or a signal arrived then.
        Err(_) => native_frames(Path::ROOT, cursor, &[], reach),
    });
    path.with(Key::site(site))
}

fn record(thread: &Thread, memo: &mut ManagedMemo, cursor: Cursor, context: usize, reach: Reach) -> Path {
    for (number, runtime) in runtime::active() {
        memo.stacks[number].clear();
        memo.stacks[number].is_for_incident = matches!(reach, Reach::Incident);
        runtime.walk(cursor, context, &mut memo.stacks[number]);
    }
    let mut path = native_frames(first_path(thread), cursor, &memo.stacks, reach);
    for (number, _) in runtime::active().filter(|&(number, _)| !memo.stacks[number].frames.is_empty()) {
        path = path.with(Key::chain(number, chain(number, &memo.stacks[number], &mut memo.chains[number])));
    }
    path
}

fn native_frames(mut path: Path, mut cursor: Cursor, managed: &[ManagedStack], reach: Reach) -> Path {
    let limit = match reach {
        Reach::ToInterpreter => 16,
        Reach::Block => 64,
        Reach::Incident => 512,
    };
    let mut placed = [0; runtimes::ALL.len()];
    for _ in 0..limit {
        let Some(mut with_frame) = path.child(Key::native(cursor.pc)) else { break };
        let resumption = || managed.iter().flat_map(|stack| &stack.resumptions).find(|outer| outer.sp > cursor.sp);
        let caller = cursor.step(Rule::of(with_frame.node(), cursor.pc)).or_else(|| resumption().copied());
        for (number, stack) in managed.iter().enumerate() {
            let is_here = |anchor: &&Anchor| anchor.is_reached(cursor, caller);
            if stack.anchors.get(placed[number]).filter(is_here).is_some() {
                placed[number] += 1;
                with_frame = with_frame.with(Key::splice(number));
                if matches!(reach, Reach::ToInterpreter) {
                    return with_frame;
                }
            }
        }
        path = with_frame;
        let Some(caller) = caller else { break };
        cursor = caller;
    }
    path
}

/// Outer frames seldom change between two calls, so the thread's last chain saves most look-ups.
fn chain(number: usize, stack: &ManagedStack, last: &mut Vec<(Key, Path)>) -> Path {
    let keys = stack.frames.iter().rev().map(|&(frame, ends_group)| Key::managed(number, frame, ends_group));
    let unchanged = keys.clone().zip(last.iter()).take_while(|(key, (old, _))| key == old).count();
    last.truncate(unchanged);
    let mut path = last.last().map_or(Path::ROOT, |&(_, path)| path);
    for key in keys.skip(unchanged) {
        path = path.with(key);
        last.push((key, path));
    }
    path
}

/// Whether a return address is in this library.
pub fn is_ours(pc: usize) -> bool {
    modules::own_range().contains(&pc)
}
