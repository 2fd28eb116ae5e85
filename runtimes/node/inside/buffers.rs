//! Gives ArrayBuffers their lines, and each small Buffer a block of its own.

use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::hooks::{self, Hook};
use seamsan_host::memory::peek;
use seamsan_host::patch;
use seamsan_host::tables::Table;
use seamsan_host::{os, stacks};

use super::calls;
use super::v8::{self, Engine, Isolate};

const TABLE: &[u8] = b"_ZTVN4node24NodeArrayBufferAllocatorE";
const METHODS: [&str; 2] =
    ["_ZN4node24NodeArrayBufferAllocator8AllocateEm", "_ZN4node24NodeArrayBufferAllocator21AllocateUninitializedEm"];

static AROUND_ALLOCATING: Hook = Hook {
    enter: |call, method| {
        const WRAPPERS: usize = 2;
        let may_collect = |engine: &Engine| {
            stacks::frames(call.caller().cursor())
                .take(WRAPPERS)
                .any(|frame| engine.allocates_buffer.contains(&frame.pc))
        };
        if let Some(isolate) = v8::get().filter(|engine| may_collect(engine)).and_then(|_| Isolate::current()) {
            // SAFETY: V8 itself collects in that function, if the allocator has no memory.
            unsafe { calls::enter(call, isolate) };
        }
        method
    },
    leave: Some(|call| calls::leave(call)),
};

pub fn follow_allocator(Engine { module, .. }: &Engine) {
    let methods = METHODS.map(|name| module.export(name));
    let slots = module.link_map().symbol(TABLE).into_iter().flat_map(|table| table.range().step_by(8));
    for slot in slots.filter(|&slot| methods.contains(&Some(peek(slot)))) {
        if let Some(stub) = hooks::hooked(peek(slot), &AROUND_ALLOCATING) {
            // SAFETY: the stub stands in for the method, and Node has not started.
            unsafe { patch::overwrite(module, slot, &stub.to_ne_bytes()) };
        }
    }
}

/// For an add-on's call that makes a function. Each worker has a pool of its own.
pub fn open_pool() {
    if let Some(isolate) = Isolate::current().filter(|_| is_first_time_on_thread()) {
        // SAFETY: the add-on is calling V8 to make an object, which it may only do where JavaScript can run.
        unsafe { isolate.run("try { Buffer.poolSize = 0 } catch {}") };
    }
}

fn is_first_time_on_thread() -> bool {
    static OPENED: Table<16> = Table::new();
    OPENED.value(os::tid().into()).is_some_and(|is_opened| is_opened.swap(1, Relaxed) == 0)
}
