//! Where the program's threads wait while one thread scans the heap.

use core::sync::atomic::{
    AtomicBool, AtomicU32,
    Ordering::{Acquire, Release},
};

use crate::sys;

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
    sys::wake_all(&ENDED);
}

impl Pause {
    pub fn wait(self) {
        while ENDED.load(Acquire) == self.0 {
            sys::wait_while(&ENDED, self.0);
        }
    }
}
