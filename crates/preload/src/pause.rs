//! Where the program's threads wait while one thread scans the heap.

use core::sync::atomic::{
    AtomicBool, AtomicU32,
    Ordering::{Acquire, Release},
};

use seamsan_heap::sys;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// How many pauses have ended.
static ENDED: AtomicU32 = AtomicU32::new(0);

pub struct Pause(u32);

pub fn begin() {
    IS_ON.store(true, Release);
}

pub fn current() -> Option<Pause> {
    let ended = ENDED.load(Acquire);
    IS_ON.load(Acquire).then_some(Pause(ended))
}

pub fn end() {
    IS_ON.store(false, Release);
    ENDED.fetch_add(1, Release);
    futex(libc::FUTEX_WAKE, i32::MAX as u32);
}

impl Pause {
    pub fn wait(self) {
        while ENDED.load(Acquire) == self.0 {
            futex(libc::FUTEX_WAIT, self.0);
        }
    }
}

fn futex(operation: i32, value: u32) {
    // SAFETY: waiting and waking only read the word.
    let _ = unsafe { sys::call(libc::SYS_futex, [ENDED.as_ptr() as usize, operation as usize, value as usize]) };
}
