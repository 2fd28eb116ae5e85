//! Signal actions, masks and stacks, as the kernel has them.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch::SA_RESTORER;
use crate::original;
use crate::sys::{self, Errno};

/// The kernel kills a thread that faults with these blocked, so they never really are.
pub const NEVER_BLOCKED: u64 = bit(libc::SIGSEGV) | bit(libc::SIGBUS);

pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: usize,
    pub flags: c_int,
    pub mask: u64,
}

pub fn kernel_action(signal: c_int) -> Action {
    // SAFETY: nothing is installed.
    unsafe { swap_kernel_action(signal, None) }
}

/// Installs an action, if one is given, and returns the one before.
///
/// # Safety
/// Its handler must be one that takes what its flags say, or `SIG_DFL` or `SIG_IGN`.
pub unsafe fn swap_kernel_action(signal: c_int, action: Option<Action>) -> Action {
    // glibc's own return path, which debuggers and unwinders know.
    static RESTORER: AtomicUsize = AtomicUsize::new(0);
    let raw = |new: Option<&[usize; 4]>| {
        let mut old = [0usize; 4];
        let new = new.map_or(0, |new| new.as_ptr() as usize);
        // SAFETY: both arrays are laid out as the kernel's sigaction: handler, flags, restorer and mask.
        let _ = unsafe { sys::call(libc::SYS_rt_sigaction, [signal as usize, new, old.as_mut_ptr() as usize, 8]) };
        old
    };
    if SA_RESTORER != 0 && action.is_some() && RESTORER.load(Relaxed) == 0 {
        reinstall_through_libc(signal);
        RESTORER.store(raw(None)[2], Relaxed);
    }
    let new = action.map(|Action { handler, flags, mask }| {
        [handler, (flags | SA_RESTORER) as u32 as usize, RESTORER.load(Relaxed), mask as usize]
    });
    let [handler, flags, _, mask] = raw(new.as_ref());
    Action { handler, flags: flags as c_int, mask: mask as u64 }
}

/// Returns the mask before.
pub fn change_kernel_mask(how: c_int, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both pointers are to sets of the size given.
    let _ = unsafe {
        sys::call(libc::SYS_rt_sigprocmask, [how as usize, &raw const mask as usize, &raw mut old as usize, 8])
    };
    old
}

/// Installs a signal's action again as it is, which makes the C library attach its return path.
fn reinstall_through_libc(signal: c_int) {
    let mut action = core::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the structure is filled in by the first call and read by the second.
    unsafe {
        original!(sigaction).call([signal as usize, 0, action.as_mut_ptr() as usize]);
        original!(sigaction).call([signal as usize, action.as_ptr() as usize, 0]);
    }
}

pub fn stack(start: usize, size: usize, flags: i32) -> libc::stack_t {
    libc::stack_t { ss_sp: start as *mut _, ss_flags: flags, ss_size: size }
}

/// Installs a signal stack, if one is given, and returns the one before.
///
/// # Safety
/// A new one must be memory that is set aside for this.
pub unsafe fn swap_kernel_stack(new: Option<&libc::stack_t>) -> Result<libc::stack_t, Errno> {
    let mut old = stack(0, 0, 0);
    let new = new.map_or(0, |new| core::ptr::from_ref(new) as usize);
    // SAFETY: as the caller promised.
    unsafe { sys::call(libc::SYS_sigaltstack, [new, &raw mut old as usize]) }.map(|_| old)
}
