//! A fault that a process sends while the program has it blocked is put off, as the kernel would have done.

use seamsan_platform::arch::SignalFrame;
use seamsan_platform::signals::{NEVER_BLOCKED, bit, change_kernel_mask};
use seamsan_platform::{os, sys};

use crate::thread;

/// The faults that this thread believes to be blocked.
pub fn believed() -> u64 {
    let belief = thread::existing().map(|thread| thread.signals.mask.get()).filter(|belief| !belief.is_empty());
    belief.map_or(0, |belief| belief.with_kernels(change_kernel_mask(libc::SIG_BLOCK, 0)) & NEVER_BLOCKED)
}

/// If the signal was sent while it counts as blocked, blocks it and sends it again, so that it waits for `sigwait`,
/// another thread or the next change of the mask.
pub(super) fn put_off(frame: SignalFrame) -> bool {
    let (info, mask) = (frame.info(), frame.mask());
    let believed = thread::existing().map_or(0, |thread| thread.signals.mask.get().with_kernels(mask));
    // One that the mask does hold was let in for the time of a call such as `sigsuspend`.
    let signal = bit(info.si_signo) & believed & !mask;
    if info.si_code > 0 || signal == 0 {
        return false;
    }
    frame.set_mask(mask | signal);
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
