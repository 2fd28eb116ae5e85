//! Notices one-time initialisation: `pthread_once`, and the guards of C++ statics. A block that is lost there is lost
//! once, and is no leak to worry about.
//!
//! Nothing marks the end of an initialiser, which may throw. A thread remembers the control word, and the word itself
//! tells whether the work is still in progress.

use core::ffi::c_int;
use core::sync::atomic::{
    AtomicU32,
    Ordering::{AcqRel, Acquire},
};

use seamsan_heap::memory::read_array;
use seamsan_heap::sys;

use super::shims::export_before;
use crate::modules;
use crate::thread::{self, Thread};

/// In glibc's `pthread_once_t`.
const ONCE_IN_PROGRESS: u32 = 1;
const ONCE_DONE: u32 = 2;
/// In a static's guard, as libstdc++ has them, since a library with a private copy of that may share a guard.
const GUARD_DONE: u32 = 1;
const GUARD_IN_PROGRESS: u32 = 1 << 8;
const GUARD_AWAITED: u32 = 1 << 16;

/// `Thread::once` holds the word's address, this bit for a guard, and the module's index above the address.
const IS_GUARD: usize = 1;
const MODULE_SHIFT: u32 = 48;

/// The module whose control word this thread is initialising under.
#[inline(never)]
pub fn module_in_progress(thread: &Thread) -> Option<usize> {
    let once = thread.once.get();
    let word = || u32::from_ne_bytes(read_array((once % (1 << MODULE_SHIFT)) & !IS_GUARD));
    let is_mapped = once != 0 && modules::by_index(once >> MODULE_SHIFT).is_some_and(modules::Module::is_loaded);
    if !is_mapped || word() & if once & IS_GUARD == 0 { ONCE_IN_PROGRESS } else { GUARD_IN_PROGRESS } == 0 {
        thread.once.set(0);
        return None;
    }
    Some(once >> MODULE_SHIFT)
}

/// A word outside static data belongs to an object, and there may be any number of those.
fn enter(word: usize, kind: usize) {
    let thread = thread::current();
    if !crate::allocator::is_ours(word)
        && (thread.once.get() == 0 || module_in_progress(thread).is_none())
        && let Some(module) = modules::at(word)
    {
        thread.once.set(module.index << MODULE_SHIFT | word | kind);
    }
}

export_before! {
    pthread_once | call_once => |call, _| {
        if u32::from_ne_bytes(read_array(call.arguments[0])) & ONCE_DONE == 0 {
            enter(call.arguments[0], 0);
        }
    };
}

// The guards are implemented and not passed on, since a process may hold several C++ libraries that disagree.

fn futex(guard: &AtomicU32, operation: c_int, value: u32) {
    // SAFETY: the kernel only reads the word.
    let _ = unsafe { sys::call(libc::SYS_futex, [guard.as_ptr() as usize, operation as usize, value as usize]) };
}

#[unsafe(no_mangle)]
extern "C" fn __cxa_guard_acquire(guard: &AtomicU32) -> c_int {
    loop {
        match guard.compare_exchange(0, GUARD_IN_PROGRESS, AcqRel, Acquire) {
            Ok(_) => {
                enter(guard.as_ptr() as usize, IS_GUARD);
                return 1;
            }
            Err(state) if state as u8 != 0 => return 0,
            Err(state) => {
                if guard.compare_exchange(state, state | GUARD_AWAITED, AcqRel, Acquire).is_ok() {
                    futex(guard, libc::FUTEX_WAIT, state | GUARD_AWAITED);
                }
            }
        }
    }
}

fn leave_guard(guard: &AtomicU32, state: u32) {
    if guard.swap(state, AcqRel) & GUARD_AWAITED != 0 {
        futex(guard, libc::FUTEX_WAKE, i32::MAX as u32);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cxa_guard_release(guard: &AtomicU32) {
    leave_guard(guard, GUARD_DONE);
}

#[unsafe(no_mangle)]
extern "C" fn __cxa_guard_abort(guard: &AtomicU32) {
    leave_guard(guard, 0);
}
