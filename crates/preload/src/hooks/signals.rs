//! The functions by which a program installs handlers, blocks signals and sets signal stacks.

use core::ffi::c_int;

use super::next::{Next, next};
use crate::signals::{self, Action, NEVER_BLOCKED, WATCHED};
use crate::{os, process, thread};

fn is_watched(signal: c_int) -> bool {
    thread::current();
    WATCHED.contains(&signal) && process::owns_memory()
}

/// The first 64 signals of a set, which are all that the kernel has.
fn first_word(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a set is an array of words.
    unsafe { &mut *core::ptr::from_mut(set).cast() }
}

/// Installs a signal's action again as it is, which makes the C library attach its return path.
pub fn reinstall_through_libc(signal: c_int) {
    let mut action = core::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the structure is filled in by the first call and read by the second.
    unsafe {
        next!(sigaction).call([signal as usize, 0, action.as_mut_ptr() as usize]);
        next!(sigaction).call([signal as usize, action.as_ptr() as usize, 0]);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the program passes null or valid pointers, which may be the same.
    let mut new = unsafe { new.as_ref().copied() };
    if !is_watched(signal) {
        // A handler that runs with faults blocked could not be told of one.
        new.iter_mut().for_each(|new| *first_word(&mut new.sa_mask) &= !NEVER_BLOCKED);
        let new = new.as_ref().map_or(0, |new| core::ptr::from_ref(new) as usize);
        // SAFETY: the program's own call is passed on.
        return unsafe { next!(sigaction).call([signal as usize, new, old as usize]) } as c_int;
    }
    let before = signals::program_action(signal);
    if let Some(mut new) = new {
        let action = Action { handler: new.sa_sigaction, flags: new.sa_flags, mask: *first_word(&mut new.sa_mask) };
        signals::set_program_action(signal, action);
    }
    // SAFETY: as above; zeros are a valid action.
    if let Some(old) = unsafe { old.as_mut() } {
        // SAFETY: as above.
        *old =
            libc::sigaction { sa_sigaction: before.handler, sa_flags: before.flags, ..unsafe { core::mem::zeroed() } };
        *first_word(&mut old.sa_mask) = before.mask;
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: it is another name for the same function.
    unsafe { sigaction(signal, new, old) }
}

fn set_handler(next: &Next, signal: c_int, handler: usize, flags: c_int) -> usize {
    if !is_watched(signal) || handler == libc::SIG_ERR {
        // SAFETY: the program's own call is passed on.
        return unsafe { next.call([signal as usize, handler]) };
    }
    let before = signals::program_action(signal).handler;
    signals::set_program_action(signal, Action { handler, flags, mask: 0 });
    before
}

macro_rules! handler_setters {
    ($($name:ident: $flags:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(signal: c_int, handler: usize) -> usize {
            set_handler(next!($name), signal, handler, $flags)
        }
    )*};
}

handler_setters! {
    signal: libc::SA_RESTART;
    bsd_signal: libc::SA_RESTART;
    sysv_signal: libc::SA_RESETHAND | libc::SA_NODEFER;
    __sysv_signal: libc::SA_RESETHAND | libc::SA_NODEFER;
}

/// # Safety
/// The pointers must be null or valid.
unsafe fn change_mask(next: &Next, how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    let believed = &thread::current().signals.believed_blocked;
    // SAFETY: as the caller promised. The new set is copied first, since both may be the same.
    unsafe {
        let mut new = new.as_ref().copied();
        let asked = new.as_mut().map(|new| *first_word(new) & NEVER_BLOCKED);
        if how != libc::SIG_UNBLOCK {
            new.iter_mut().for_each(|new| *first_word(new) &= !NEVER_BLOCKED);
        }
        let new = new.as_ref().map_or(0, |new| core::ptr::from_ref(new) as usize);
        let result = next.call([how as usize, new, old as usize]) as c_int;
        if result == 0 {
            old.as_mut().into_iter().for_each(|old| *first_word(old) |= believed.get());
            believed.set(match (asked, how) {
                (None, _) => believed.get(),
                (Some(asked), libc::SIG_BLOCK) => believed.get() | asked,
                (Some(asked), libc::SIG_UNBLOCK) => believed.get() & !asked,
                (Some(asked), _) => asked,
            });
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the program passes null or valid pointers.
    unsafe { change_mask(next!(sigprocmask), how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the program passes null or valid pointers.
    unsafe { change_mask(next!(pthread_sigmask), how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the program passes null or valid pointers.
    match thread::current().signals.swap_program_stack(unsafe { new.as_ref().copied() }) {
        Ok(before) => {
            // SAFETY: as above.
            unsafe { old.as_mut() }.into_iter().for_each(|old| *old = before);
            0
        }
        Err(errno) => {
            os::set_errno(errno);
            -1
        }
    }
}
