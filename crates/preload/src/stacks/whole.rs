//! Whole stacks. Outer frames seldom change between two calls, so each thread remembers its last ones.

use alloc::vec::Vec;

use super::key::Key;
use super::{Cursor, Path, Rule, depot, once_key};
use crate::runtime::{self, Anchor, ManagedStack, Runtime};
use crate::runtimes;
use crate::thread::Thread;

/// How much of the native stack to record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Up to the interpreter's innermost frame. Its objects are too many for more.
    ToInterpreter,
    Block,
    Incident,
}

/// A thread's last stack.
#[derive(Default)]
pub struct Memo {
    native_keys: Vec<Key>,
    native: Chain,
    stacks: [ManagedStack; runtimes::ALL.len()],
    managed: [Chain; runtimes::ALL.len()],
    /// See `Runtime::callers_token`.
    callers: [Option<u64>; runtimes::ALL.len()],
}

/// The paths to each of a chain's frames, from the outermost inwards.
#[derive(Default)]
struct Chain(Vec<Path>);

impl Chain {
    /// Replaces all but the first `kept` frames.
    fn update(&mut self, kept: usize, mut keys: impl Iterator<Item = Key>) {
        let mut length = kept.min(self.0.len());
        let changed = keys.find(|&key| {
            let is_same = self.0.get(length).is_some_and(|path| path.node().key() == key);
            length += usize::from(is_same);
            !is_same
        });
        self.0.truncate(length);
        for key in changed.into_iter().chain(keys) {
            self.0.extend(self.path().child(key));
        }
    }

    fn after(&self, path: Path, reference: impl FnOnce(Path) -> Key) -> Path {
        if path == Path::ROOT { self.path() } else { path.with(reference(self.path())) }
    }

    fn path(&self) -> Path {
        self.0.last().copied().unwrap_or(Path::ROOT)
    }
}

/// Records the stack from `cursor` outwards. `context` is the `ucontext_t` of a fault, or zero.
#[inline(never)]
pub fn whole(thread: &Thread, cursor: Cursor, context: usize, site: Path, reach: Reach) -> Path {
    if reach != Reach::Incident && depot::is_nearly_full() {
        return site;
    }
    let path = thread.in_checker(|| match thread.memo.try_borrow_mut() {
        Ok(mut memo) => {
            let path = memo.add_managed(cursor, context, reach);
            memo.add_native(path, cursor, reach)
        }
        // A runtime faulted while it was being walked, or a signal arrived then.
        Err(_) => alloc::boxed::Box::<Memo>::default().add_native(Path::ROOT, cursor, reach),
    });
    once_key(thread).into_iter().chain([Key::site(site)]).fold(path, Path::with)
}

impl Memo {
    fn add_managed(&mut self, cursor: Cursor, context: usize, reach: Reach) -> Path {
        let mut path = Path::ROOT;
        for (number, runtime) in runtime::active() {
            let kept = self.move_innermost(number, runtime, reach).unwrap_or_else(|| {
                self.stacks[number].clear();
                self.stacks[number].is_for_incident = reach == Reach::Incident;
                runtime.walk(cursor, context, &mut self.stacks[number]);
                0
            });
            let frames = &self.stacks[number].frames;
            let keys = frames.iter().rev().skip(kept).map(|&(frame, ends)| Key::managed(number, frame, ends));
            self.managed[number].update(kept, keys);
            if !frames.is_empty() {
                path = self.managed[number].after(path, |chain| Key::chain(number, chain));
            }
        }
        path
    }

    /// If a runtime's other frames are as they were, brings the innermost up to date and returns how many they are.
    fn move_innermost(&mut self, number: usize, runtime: &dyn Runtime, reach: Reach) -> Option<usize> {
        let token = if reach == Reach::Incident { None } else { runtime.callers_token() };
        (core::mem::replace(&mut self.callers[number], token)? == token?).then_some(())?;
        let ((innermost, _), others) = self.stacks[number].frames.split_first_mut()?;
        *innermost = runtime.position()?;
        Some(others.len())
    }

    fn add_native(&mut self, path: Path, cursor: Cursor, reach: Reach) -> Path {
        self.unwind(cursor, reach);
        self.native.update(0, self.native_keys.iter().rev().copied());
        self.native.after(path, Key::native_chain)
    }

    fn unwind(&mut self, mut cursor: Cursor, reach: Reach) {
        let limit = match reach {
            Reach::ToInterpreter => 16,
            Reach::Block => 64,
            Reach::Incident => 512,
        };
        self.native_keys.clear();
        let mut placed = [0; runtimes::ALL.len()];
        let has_anchors = |(number, stack): (usize, &ManagedStack)| u32::from(!stack.anchors.is_empty()) << number;
        let anchored: u32 = self.stacks.iter().enumerate().map(has_anchors).sum();
        for _ in 0..limit {
            self.native_keys.push(Key::native(cursor.pc));
            let resumption =
                || self.stacks.iter().flat_map(|stack| &stack.resumptions).find(|outer| outer.sp > cursor.sp);
            let caller = cursor.step(Rule::at(cursor.pc)).or_else(|| resumption().copied());
            for number in (0..placed.len()).take_while(|number| anchored >> number != 0) {
                let is_here = |anchor: &&Anchor| anchor.is_reached(cursor, caller);
                if self.stacks[number].anchors.get(placed[number]).filter(is_here).is_some() {
                    placed[number] += 1;
                    self.native_keys.push(Key::splice(number));
                    if reach == Reach::ToInterpreter {
                        return;
                    }
                }
            }
            let Some(caller) = caller else { break };
            cursor = caller;
        }
    }
}
