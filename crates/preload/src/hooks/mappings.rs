//! Remembers who unmapped what, to explain a later crash; and who maps memory, to find allocators that go unwatched.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::layout::page_ceil;
use seamsan_wire::Message;

use super::shims::{HeldCall, export_before};
use crate::modules::{self, Whose};
use crate::stacks::{self, Path, Reach, Rule};
use crate::{runtimes, supervisor, thread};

struct Unmapping {
    start: AtomicUsize,
    end: AtomicUsize,
    stack: AtomicU32,
}

static RECENT: [Unmapping; 256] =
    [const { Unmapping { start: AtomicUsize::new(0), end: AtomicUsize::new(0), stack: AtomicU32::new(0) } }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

export_before! {
    munmap => |call, _| {
        let [start, length, ..] = call.arguments;
        remember(call, start..page_ceil(start.saturating_add(length).min(1 << 56)));
    };
    mmap | mmap64 => |call, _| {
        if super::locking::locks_new_mappings() {
            call.arguments[3] |= libc::MAP_LOCKED as usize;
        }
        note_mapper(call);
    };
}

fn remember(call: &HeldCall, range: Range<usize>) {
    let Some(thread) = thread::existing().filter(|thread| !thread.is_in_checker()) else { return };
    let stack = stacks::whole(thread, call.caller().cursor(), 0, Path::ROOT, Reach::Block);
    let entry = &RECENT[COUNT.fetch_add(1, Relaxed) % RECENT.len()];
    entry.start.store(range.start, Relaxed);
    entry.end.store(range.end, Relaxed);
    entry.stack.store(stack.id(), Relaxed);
}

/// The latest range around an address that was unmapped, and the stack that did it.
pub fn unmapped_at(address: usize) -> Option<(Range<usize>, Path)> {
    let newest_first = (0..COUNT.load(Relaxed)).rev().take(RECENT.len()).map(|index| &RECENT[index % RECENT.len()]);
    newest_first
        .map(|entry| (entry.start.load(Relaxed)..entry.end.load(Relaxed), Path::from_id(entry.stack.load(Relaxed))))
        .find(|(range, _)| range.contains(&address))
}

fn note_mapper(call: &HeldCall) {
    let pc = call.caller().cursor().pc;
    if call.arguments[3] as c_int & libc::MAP_ANONYMOUS != 0
        && thread::existing().is_some()
        && Rule::at(pc).whose() != Whose::Machinery
        && let Some(module) = modules::known_at(pc).filter(|module| !module.maps_memory.swap(true, Relaxed))
        && !runtimes::ALL.iter().any(|runtime| runtime.bypasses_allocator_in(module))
    {
        supervisor::ask(&Message::MapsMemory(module.id));
    }
}
