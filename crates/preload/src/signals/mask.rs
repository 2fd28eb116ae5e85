//! The faults that a program has asked to block. They stay open, so that a bad access can be reported. One that a
//! process sends is put off as the kernel would have done.

use core::cell::Cell;

use seamsan_heap::sys;

use super::delivery::Delivery;
use super::{NEVER_BLOCKED, bit, change_kernel_mask};
use crate::{os, thread};

/// The kernel drops the first two from a mask, and the C library its own two.
const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP) | bit(32) | bit(33);

/// The faults that count as blocked, and the other signals that have been blocked for as long as they have.
/// `siglongjmp` and a handler's return change the mask unseen, which shows when those others are open again.
#[derive(Clone, Copy)]
pub struct Belief(u64);

impl Belief {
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

/// The faults that this thread believes to be blocked.
pub fn believed() -> u64 {
    match thread::existing().map(|thread| thread.signals.mask.get()) {
        None | Some(Belief(0)) => 0,
        Some(belief) => belief.with_kernels(change_kernel_mask(libc::SIG_BLOCK, 0)) & NEVER_BLOCKED,
    }
}

/// If the signal was sent while it counts as blocked, blocks it and sends it again, so that it waits for `sigwait`,
/// another thread or the next change of the mask.
pub fn put_off(delivery: Delivery) -> bool {
    let (info, mask) = (delivery.info(), delivery.mask());
    let believed = thread::existing().map_or(0, |thread| thread.signals.mask.get().with_kernels(*mask));
    // One that the mask does hold was let in for the time of a call such as `sigsuspend`.
    let signal = bit(info.si_signo) & believed & !*mask;
    if delivery.is_fault() || signal == 0 {
        return false;
    }
    *mask |= signal;
    change_kernel_mask(libc::SIG_BLOCK, signal);
    let (tid, number, address) = (os::tid() as usize, info.si_signo as usize, core::ptr::from_ref(info) as usize);
    // SAFETY: the kernel only reads the information. It keeps the sender's name if a thread gives its own id.
    let _ = unsafe {
        match info.si_code {
            libc::SI_TKILL => sys::call(libc::SYS_rt_tgsigqueueinfo, [os::pid() as usize, tid, number, address]),
            _ => sys::call(libc::SYS_rt_sigqueueinfo, [tid, number, address]),
        }
    };
    true
}
