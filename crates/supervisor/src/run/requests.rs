//! Has one thread of a process do something, by a signal with a value.
#![expect(unsafe_code, reason = "nix has no call that sends a value to one thread")]

use nix::libc;

/// Returns whether it was sent.
pub fn send(pid: u32, tid: u32, request: usize) -> bool {
    let mut info = [0i32; 32];
    (info[0], info[2], info[6]) = (libc::SIGBUS, libc::SI_QUEUE, request as i32);
    // SAFETY: the array is laid out as a `siginfo_t`, which the kernel only reads.
    unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, tid, libc::SIGBUS, info.as_ptr()) == 0 }
}

/// `status` is the thread's file of that name in /proc.
pub fn would_be_answered(status: &str) -> bool {
    let has = |set| super::signals::is_listed(status, set, libc::SIGBUS);
    has("SigCgt:") && !has("SigBlk:") && !status.contains("State:\tZ")
}
