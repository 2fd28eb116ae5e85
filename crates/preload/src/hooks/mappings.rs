//! Remembers who unmapped what, to explain a later crash; and who maps memory, to find allocators that go unwatched.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_checks::{thread, unmapped};
use seamsan_heap::layout::page_ceil;
use seamsan_platform::arch::{ADDRESS_LIMIT, HeldCall};
use seamsan_process::modules::{self, Whose};
use seamsan_process::{run, stacks};
use seamsan_wire::Message;

use super::exporting::export_before;
use crate::plugins::PLUGINS;

export_before! {
    munmap => |call, _| {
        let [start, length, ..] = call.arguments;
        unmapped::remember(call.caller(), start..page_ceil(start.saturating_add(length).min(ADDRESS_LIMIT)));
    };
    mmap | mmap64 => |call, _| {
        if super::locking::locks_new_mappings() {
            call.arguments[3] |= libc::MAP_LOCKED as usize;
        }
        note_mapper(call);
    };
}

fn note_mapper(call: &HeldCall) {
    let pc = call.caller().cursor().pc;
    if call.arguments[3] as c_int & libc::MAP_ANONYMOUS != 0
        && thread::existing().is_some()
        && stacks::whose_code_at(pc) != Whose::Internal
        && let Some(module) = modules::known_at(pc).filter(|module| !module.maps_memory.swap(true, Relaxed))
        && !PLUGINS.iter().any(|plugin| plugin.bypasses_allocator_in(module))
    {
        run::ask(&Message::MapsMemory(module.id));
    }
}
