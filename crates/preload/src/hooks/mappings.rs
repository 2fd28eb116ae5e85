//! Follows the program's mappings, and who maps memory, to find allocators that go unwatched.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_checks::{instrumenting, mappings, thread};
use seamsan_heap::layout::{page_ceil, page_size};
use seamsan_platform::arch::{ADDRESS_LIMIT, Caller, HeldCall};
use seamsan_platform::next;
use seamsan_process::modules::{self, Whose};
use seamsan_process::{run, stacks};
use seamsan_wire::Message;

use super::exporting::{export_around, export_before, export_with_caller};
use crate::plugins;

const FAILED: usize = usize::MAX;

fn pages(start: usize, length: usize) -> Range<usize> {
    start..page_ceil(start.saturating_add(length).min(ADDRESS_LIMIT))
}

export_with_caller! { munmap(2) => on_munmap; }

extern "C" fn on_munmap(start: usize, length: usize, caller: Caller) -> usize {
    let (next, range) = (next!(munmap), pages(start, length));
    // This relocates the library, if the call is that early.
    next.address();
    let is_done = start.is_multiple_of(page_size()) && !range.is_empty() && mappings::unmap(caller, range);
    // SAFETY: the program's own call is passed on.
    if is_done { 0 } else { unsafe { next.call([start, length]) } }
}

export_before! {
    mprotect => |call, _| {
        if call.arguments[2] as c_int & libc::PROT_WRITE != 0 {
            instrumenting::before_writing_code(pages(call.arguments[0], call.arguments[1]));
        }
    };
}

export_around! {
    mmap | mmap64 => |call, _| {
        if super::locking::locks_new_mappings() {
            call.arguments[3] |= libc::MAP_LOCKED as usize;
        }
        if call.arguments[0] != 0 {
            mappings::vacate(pages(call.arguments[0], call.arguments[1]));
        }
        note_mapper(call);
    }, |call| {
        let [_, length, protection, flags, ..] = call.arguments;
        let has = |bits: usize, bit: c_int| bits as c_int & bit != 0;
        let is_memory = has(protection, libc::PROT_WRITE) && !has(flags, libc::MAP_STACK);
        if call.result != FAILED {
            mappings::mapped(call.caller(), pages(call.result, length), !has(flags, libc::MAP_ANONYMOUS), is_memory);
        }
    };
    mremap => |call, _| {
        let [start, _, length, flags, target, _] = call.arguments;
        mappings::vacate(pages(if flags as c_int & libc::MREMAP_FIXED == 0 { start } else { target }, length));
    }, |call| {
        let [start, old_length, length, ..] = call.arguments;
        if call.result != FAILED {
            mappings::moved(pages(start, old_length), pages(call.result, length));
        }
    };
}

fn note_mapper(call: &HeldCall) {
    let pc = call.caller().cursor().pc;
    if call.arguments[3] as c_int & libc::MAP_ANONYMOUS != 0
        && thread::existing().is_some_and(|thread| !thread.is_in_checker())
        && stacks::whose_code_at(pc) != Whose::Internal
        && let Some(module) = modules::known_at(pc).filter(|module| !module.maps_memory.swap(true, Relaxed))
        && !plugins::at_work().any(|plugin| plugin.bypasses_allocator_in(module))
    {
        run::ask(&Message::MapsMemory(module.id));
    }
}
