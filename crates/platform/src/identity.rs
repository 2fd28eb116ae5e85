//! Which process and thread this is. A fork is noticed however it was made.

use core::sync::atomic::{
    AtomicU32, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use crate::arch::{OwnPage, page_size, thread_pointer};
use crate::sys;

/// Tells a process's memory from the copies that it came from. Only a fork changes it, and `vfork` does not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Generation(u32);

/// The kernel empties its page in the child of any fork.
static GENERATION: OwnPage<AtomicU32> = OwnPage(AtomicU32::new(0));
static LAST_GENERATION: AtomicU32 = AtomicU32::new(0);
static FORKING_THREAD: AtomicUsize = AtomicUsize::new(0);
/// What [`remember`] saw.
static KNOWN_GENERATION: AtomicU32 = AtomicU32::new(0);
static KNOWN_PID: AtomicU32 = AtomicU32::new(0);

impl Generation {
    pub fn current() -> Self {
        Self(match GENERATION.0.load(Acquire) {
            0 => {
                let number = LAST_GENERATION.fetch_add(1, Relaxed) + 1;
                FORKING_THREAD.store(thread_pointer(), Relaxed);
                GENERATION.0.compare_exchange(0, number, AcqRel, Acquire).err().unwrap_or(number)
            }
            number => number,
        })
    }

    /// Never zero.
    pub fn number(self) -> u32 {
        self.0
    }
}

pub fn start() {
    let page = &raw const GENERATION as usize;
    // SAFETY: the page holds nothing else, and zero is valid there.
    let _ = unsafe { sys::advise(page..page + page_size(), libc::MADV_WIPEONFORK) };
    remember();
}

/// For a fork that was seen, since some kernels and emulators do not empty the page.
pub fn begin_generation() {
    GENERATION.0.store(0, Relaxed);
}

/// Takes the calling process for the owner of this memory.
pub fn remember() {
    KNOWN_GENERATION.store(Generation::current().0, Relaxed);
    KNOWN_PID.store(pid(), Relaxed);
}

pub fn has_forked_unseen() -> bool {
    ![0, Generation::current().0].contains(&KNOWN_GENERATION.load(Relaxed))
}

/// False after an unseen fork, and in a child of `vfork`.
pub fn is_remembered() -> bool {
    KNOWN_PID.load(Relaxed) == pid()
}

/// The thread pointer of the one thread with which this generation began.
pub fn forking_thread() -> usize {
    FORKING_THREAD.load(Relaxed)
}

/// The remembered one if a seccomp filter forbids the question.
pub fn pid() -> u32 {
    // SAFETY: the call has no arguments and no effect.
    unsafe { sys::call(libc::SYS_getpid, []) }.map_or_else(|_| KNOWN_PID.load(Relaxed), |pid| pid as u32)
}

pub fn tid() -> u32 {
    // SAFETY: the call has no arguments and no effect.
    unsafe { sys::call(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}
