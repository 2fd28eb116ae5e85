//! Whole stacks. Outer frames seldom change between two calls, so each thread remembers its last ones.

use alloc::vec::Vec;

use seamsan_platform::arch::Cursor;
use seamsan_stacks::{Key, ManagedStack, Path};

use super::{DEPOT, caller_of};
use crate::runtimes::FRAMES;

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
    /// For each runtime.
    managed: Vec<Managed>,
}

#[derive(Default)]
struct Managed {
    stack: ManagedStack,
    chain: Chain,
    /// How many of its groups have found their native frame.
    placed: usize,
}

/// The paths to each of a chain's frames, from the outermost inwards.
#[derive(Default)]
struct Chain(Vec<Path>);

impl Chain {
    fn update(&mut self, mut keys: impl Iterator<Item = Key>) {
        let mut length = 0;
        let changed = keys.find(|&key| {
            let is_same = self.0.get(length).is_some_and(|&path| DEPOT.key(path) == key);
            length += usize::from(is_same);
            !is_same
        });
        self.0.truncate(length);
        for key in changed.into_iter().chain(keys) {
            self.0.extend(DEPOT.child(self.path(), key));
        }
    }

    fn after(&self, path: Path, reference: impl FnOnce(Path) -> Key) -> Path {
        if path == Path::ROOT { self.path() } else { DEPOT.with(path, reference(self.path())) }
    }

    fn path(&self) -> Path {
        self.0.last().copied().unwrap_or(Path::ROOT)
    }
}

impl Memo {
    pub fn add_managed(&mut self, cursor: Cursor, reach: Reach) -> Path {
        let mut path = Path::ROOT;
        for (number, runtime) in FRAMES.numbered() {
            self.managed.resize_with(self.managed.len().max(number + 1), Managed::default);
            let Managed { stack, chain, placed } = &mut self.managed[number];
            stack.clear();
            (stack.is_for_incident, *placed) = (reach == Reach::Incident, 0);
            runtime.walk(cursor, stack);
            chain.update(stack.frames.iter().rev().map(|&(frame, ends)| Key::in_group(number, frame, ends)));
            if !stack.frames.is_empty() {
                path = chain.after(path, |chain| Key::chain(number, chain));
            }
        }
        path
    }

    pub fn add_native(&mut self, path: Path, cursor: Cursor, reach: Reach) -> Path {
        self.unwind(cursor, reach);
        self.native.update(self.native_keys.iter().rev().copied());
        self.native.after(path, Key::native_chain)
    }

    fn unwind(&mut self, mut cursor: Cursor, reach: Reach) {
        let limit = match reach {
            Reach::ToInterpreter => 16,
            Reach::Block => 64,
            Reach::Incident => 512,
        };
        self.native_keys.clear();
        for _ in 0..limit {
            self.native_keys.push(Key::native(cursor.pc));
            let resumption =
                || self.managed.iter().flat_map(|it| &it.stack.resumptions).find(|outer| outer.sp > cursor.sp);
            let caller = caller_of(cursor).or_else(|| resumption().copied());
            for (number, Managed { stack, placed, .. }) in self.managed.iter_mut().enumerate() {
                if stack.anchors.get(*placed).is_some_and(|anchor| anchor.is_reached(cursor, caller)) {
                    *placed += 1;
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
