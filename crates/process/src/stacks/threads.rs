//! Which thread a whole stack is from.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_platform::os;
use seamsan_stacks::{Key, Meaning, Path};

use super::{DEPOT, site_of};

/// Each name makes its stacks anew, so a service that keeps starting threads would fill the depot.
const MAX_NAMED: usize = 256;

static OTHER_THREADS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ThreadId {
    Main,
    Other(u32),
    Unknown,
}

impl ThreadId {
    /// A thread asks once.
    pub(super) fn assign() -> Self {
        match os::tid() {
            tid if tid == os::pid() => Self::Main,
            tid if OTHER_THREADS.fetch_add(1, Relaxed) < MAX_NAMED => Self::Other(tid),
            _ => Self::Unknown,
        }
    }

    pub(super) fn key(self) -> Option<Key> {
        match self {
            Self::Main => None,
            Self::Other(tid) => Some(Key::thread(tid)),
            Self::Unknown => Some(Key::thread(0)),
        }
    }

    pub fn of(stack: Path) -> Self {
        let tid = |key: Key| if let Meaning::Thread(tid) = key.meaning() { Some(tid) } else { None };
        match DEPOT.keys(stack).find_map(tid) {
            Some(tid @ 1..) => Self::Other(tid),
            None if site_of(stack) != stack => Self::Main,
            _ => Self::Unknown,
        }
    }

    /// Whether any thread but the main one has had a whole stack.
    pub fn are_several() -> bool {
        OTHER_THREADS.load(Relaxed) > 0
    }
}
