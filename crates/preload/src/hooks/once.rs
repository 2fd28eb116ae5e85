//! Notices one-time initialisation: `pthread_once`, and the guards of C++ statics. A block that is lost there is lost
//! once, and is no leak to worry about.

use core::ffi::c_int;
use core::sync::atomic::{
    AtomicU32,
    Ordering::{AcqRel, Acquire},
};

use seamsan_checks::allocator;
use seamsan_platform::memory::read_array;
use seamsan_platform::sys;

use super::exporting::export_before;
use super::start;

/// In glibc's `pthread_once_t`.
const ONCE_IN_PROGRESS: u32 = 1;
const ONCE_DONE: u32 = 2;
/// In a static's guard, as libstdc++ has them, since a library with a private copy of that may share a guard.
const GUARD_DONE: u32 = 1;
const GUARD_IN_PROGRESS: u32 = 1 << 8;
const GUARD_AWAITED: u32 = 1 << 16;

fn enter(word: usize, bit: u32) {
    if !allocator::is_ours(word) {
        start::thread().recorder.begin_initialising(word, bit);
    }
}

export_before! {
    pthread_once | call_once => |call, _| {
        if u32::from_ne_bytes(read_array(call.arguments[0])) & ONCE_DONE == 0 {
            enter(call.arguments[0], ONCE_IN_PROGRESS);
        }
    };
}

// The guards are implemented and not passed on, since a process may hold several C++ libraries that disagree.

#[unsafe(no_mangle)]
extern "C" fn __cxa_guard_acquire(guard: &AtomicU32) -> c_int {
    loop {
        match guard.compare_exchange(0, GUARD_IN_PROGRESS, AcqRel, Acquire) {
            Ok(_) => {
                enter(guard.as_ptr() as usize, GUARD_IN_PROGRESS);
                return 1;
            }
            Err(state) if state as u8 != 0 => return 0,
            Err(state) => {
                if guard.compare_exchange(state, state | GUARD_AWAITED, AcqRel, Acquire).is_ok() {
                    sys::wait_while(guard, state | GUARD_AWAITED);
                }
            }
        }
    }
}

fn leave_guard(guard: &AtomicU32, state: u32) {
    if guard.swap(state, AcqRel) & GUARD_AWAITED != 0 {
        sys::wake_all(guard);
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
