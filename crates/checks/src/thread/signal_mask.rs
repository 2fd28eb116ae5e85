//! The faults that a thread has asked to block. They stay unblocked, so that a bad access can be reported.

use core::cell::Cell;

use seamsan_platform::signals::{NEVER_BLOCKED, bit};

/// The kernel drops the first two from a mask, and the C library its own two.
const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP) | bit(32) | bit(33);

/// The faults that count as blocked, and the other signals that have been blocked for as long as they have.
/// `siglongjmp` and a handler's return change the mask unseen, which shows when those others are unblocked again.
#[derive(Clone, Copy)]
pub struct Belief(u64);

impl Belief {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The mask that the program would see, given the kernel's.
    pub fn with_kernels(self, mask: u64) -> u64 {
        if self.0 & !NEVER_BLOCKED & !mask == 0 { mask | self.0 } else { mask }
    }
}

pub struct BelievedMask(Cell<u64>);

impl BelievedMask {
    pub fn get(&self) -> Belief {
        Belief(self.0.get())
    }

    pub fn reset(&self, mask: u64) {
        self.0.set(if mask & NEVER_BLOCKED == 0 { 0 } else { mask & !UNBLOCKABLE });
    }

    pub fn keep_only(&self, signals: u64) {
        self.reset(self.0.get() & signals);
    }

    /// Both masks are as the program sees them.
    pub fn change(&self, before: u64, after: u64) {
        let was_blocked = before & self.0.get() & NEVER_BLOCKED != 0;
        self.reset(if was_blocked { after & (self.0.get() | NEVER_BLOCKED) } else { after });
    }
}
