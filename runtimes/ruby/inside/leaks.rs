//! At its end Ruby drops its objects without freeing what they point to. That is no leak.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::heap::{self, Block};
use seamsan_host::memory::peek;
use seamsan_host::modules::Whose;
use seamsan_host::os::{self, Lock};
use seamsan_host::stacks;
use seamsan_host::tables::Table;

use super::frames;
use super::interpreter::{self, Interpreter};

/// It has a one for each return address in an extension's call of `ruby_xmalloc` or a relative.
static ALLOCATING_CALLS: Table<256> = Table::new();
/// What the last objects pointed to.
static ROOTS: Lock<Vec<usize>> = Lock::new(Vec::new());

pub fn note_allocating_call(call: &HeldCall) {
    if let Some(is_one) = ALLOCATING_CALLS.value(call.caller().cursor().pc as u64) {
        is_one.store(1, Relaxed);
    }
}

/// Whether Ruby allocated a block for its own use, and not for an extension to free.
pub fn is_rubys_own(block: &Block) -> bool {
    let is_in_ruby = |pc: &usize| interpreter::module().is_some_and(|module| module.range.contains(pc));
    let is_allocating_call = |pc: usize| ALLOCATING_CALLS.value(pc as u64).is_some_and(|it| it.load(Relaxed) != 0);
    let beyond_libc =
        stacks::callers_of(block).filter(|pc| is_in_ruby(pc) || stacks::whose_code_at(*pc) != Whose::Internal);
    beyond_libc.last().as_ref().is_some_and(is_in_ruby) && !stacks::callers_of(block).any(is_allocating_call)
}

pub fn for_each_root(keep: &mut dyn FnMut(usize)) {
    ROOTS.try_lock().iter().flat_map(|roots| roots.iter().copied()).for_each(keep);
}

pub fn follow_exit(interpreter: &Interpreter) {
    extern "C" fn on_end() {
        frames::end();
    }
    for (list, callback) in [("rb_set_end_proc", on_exit as extern "C" fn()), ("ruby_vm_at_exit", on_end)] {
        // SAFETY: each function lists a callback, which may ignore its argument.
        interpreter.module.export(list).map(|list| unsafe { call_address(list, [callback as usize, 0]) });
    }
}

/// It was the first `at_exit` block, and so runs last.
extern "C" fn on_exit() {
    extern "C" fn on_page(start: usize, end: usize, slot: usize, roots: &mut Vec<usize>) -> i32 {
        let objects = (start..end).step_by(slot).filter(|&object| peek(object) != 0);
        roots.extend(
            objects.flat_map(|object| (object..object + slot).step_by(8)).map(peek).filter(|&it| heap::is_ours(it)),
        );
        0
    }
    // Ruby then frees the code of the frames that are still on the stack, as those around a fork's block are.
    if os::variable("RUBY_FREE_AT_EXIT").is_some() {
        frames::end();
    }
    let mut found = Vec::new();
    if let Some(each_page) = interpreter::module().and_then(|module| module.export("rb_objspace_each_objects")) {
        // SAFETY: the objects still exist, and the callback only reads them.
        unsafe { call_address(each_page, [on_page as *const () as usize, &raw mut found as usize]) };
    }
    if let Some(mut roots) = ROOTS.lock() {
        *roots = core::mem::take(&mut found);
    }
}
