//! The functions by which a program installs handlers, blocks signals and sets signal stacks.

use core::ffi::c_int;

use seamsan_checks::signals::handlers;
use seamsan_checks::signals::{self, WATCHED};
use seamsan_checks::{endings, life};
use seamsan_platform::loader::next::Next;
use seamsan_platform::signals::{Action, NEVER_BLOCKED};
use seamsan_platform::{holding, next, original, os};
use seamsan_process::copies;

use super::start;

/// These hooks stand in for the kernel, so another library that wraps the function, as libjsig does, must come before
/// them. The export passes the call on to it, and the C library's symbol leads it to the hook.
macro_rules! export_behind_wrappers {
    ($($name:ident => $hook:expr;)*) => {
        $(holding!(#[unsafe(no_mangle)] pub fn $name => |_| {
            start::thread();
            let next = next!($name).address();
            if next == original!($name).address() { $hook as *const () as usize } else { next }
        });)*

        /// The hook that a wrapper of this function is to find.
        pub fn behind_wrappers(name: &[u8]) -> Option<usize> {
            $(if name == stringify!($name).as_bytes() {
                return Some($hook as *const () as usize);
            })*
            None
        }
    };
}

export_behind_wrappers! {
    sigaction => on_sigaction;
    __sigaction => on_sigaction;
    signal => on_signal;
    bsd_signal => on_signal;
    ssignal => on_signal;
    sysv_signal => on_sysv_signal;
    __sysv_signal => on_sysv_signal;
    sigaltstack => on_sigaltstack;
}

fn is_watched(signal: c_int) -> bool {
    start::thread();
    WATCHED.contains(&signal) && life::owns_memory()
}

/// The handler that the program has installed, given the kernel's.
fn as_installed(signal: c_int, handler: usize) -> usize {
    let handler = handlers::unwrapped(signal, handler);
    if endings::is_ours(handler) { libc::SIG_DFL } else { handler }
}

fn wrap_handler(signal: c_int) {
    endings::watch(signal);
    if copies::exist() && life::owns_memory() {
        handlers::wrap(signal);
    }
}

/// The first 64 signals of a set, which are all that the kernel has.
pub fn first_word(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a set is an array of words.
    unsafe { &mut *core::ptr::from_mut(set).cast() }
}

unsafe extern "C" fn on_sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the program passes null or valid pointers, which may be the same.
    let mut new = unsafe { new.as_ref().copied() };
    if !is_watched(signal) {
        // A handler that runs with faults blocked could not be told of one.
        new.iter_mut().for_each(|new| *first_word(&mut new.sa_mask) &= !NEVER_BLOCKED);
        let new = new.as_ref().map_or(0, |new| core::ptr::from_ref(new) as usize);
        // SAFETY: the program's own call is passed on.
        let result = unsafe { original!(sigaction).call([signal as usize, new, old as usize]) } as c_int;
        // SAFETY: as above.
        if let Some(old) = unsafe { old.as_mut() }.filter(|_| result == 0) {
            let handler = as_installed(signal, old.sa_sigaction);
            if handler != old.sa_sigaction && handler == libc::SIG_DFL {
                old.sa_flags &= !endings::FLAGS;
            }
            old.sa_sigaction = handler;
        }
        if new != 0 {
            wrap_handler(signal);
        }
        return result;
    }
    let before = signals::program_action(signal);
    if let Some(mut new) = new {
        let action = Action { handler: new.sa_sigaction, flags: new.sa_flags, mask: *first_word(&mut new.sa_mask) };
        // SAFETY: the program asks for it.
        unsafe { signals::set_program_action(signal, action) };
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

fn set_handler(next: &Next, signal: c_int, handler: usize, flags: c_int) -> usize {
    if !is_watched(signal) || handler == libc::SIG_ERR {
        // SAFETY: the program's own call is passed on.
        let before = as_installed(signal, unsafe { next.call([signal as usize, handler]) });
        wrap_handler(signal);
        return before;
    }
    let before = signals::program_action(signal).handler;
    // SAFETY: the program asks for it.
    unsafe { signals::set_program_action(signal, Action { handler, flags, mask: 0 }) };
    before
}

extern "C" fn on_signal(signal: c_int, handler: usize) -> usize {
    set_handler(original!(signal), signal, handler, libc::SA_RESTART)
}

extern "C" fn on_sysv_signal(signal: c_int, handler: usize) -> usize {
    set_handler(original!(sysv_signal), signal, handler, libc::SA_RESETHAND | libc::SA_NODEFER)
}

/// # Safety
/// The pointers must be null or valid.
unsafe fn change_mask(next: &Next, how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    let believed = &start::thread().signals.mask;
    // SAFETY: as the caller promised. The new set is copied first, since both may be the same. Zeros are a valid set.
    unsafe {
        let (mut new, mut before) = (new.as_ref().copied(), core::mem::zeroed::<libc::sigset_t>());
        let asked = new.as_mut().map(|new| *first_word(new));
        let was_believed = believed.get();
        // A signal that was put off arrives during the call, and must find the belief changed.
        believed.keep_only(match (asked, how) {
            (Some(asked), libc::SIG_UNBLOCK) => !asked,
            (Some(asked), libc::SIG_SETMASK) => asked,
            _ => !0,
        });
        if how != libc::SIG_UNBLOCK {
            new.iter_mut().for_each(|new| *first_word(new) &= !NEVER_BLOCKED);
        }
        let new = new.as_ref().map_or(0, |new| core::ptr::from_ref(new) as usize);
        let result = next.call([how as usize, new, &raw mut before as usize]) as c_int;
        if result == 0 {
            let before = was_believed.with_kernels(*first_word(&mut before));
            if let Some(old) = old.as_mut() {
                *first_word(old) = before;
            }
            believed.change(
                before,
                match (asked, how) {
                    (None, _) => before,
                    (Some(asked), libc::SIG_BLOCK) => before | asked,
                    (Some(asked), libc::SIG_UNBLOCK) => before & !asked,
                    (Some(asked), _) => asked,
                },
            );
        }
        result
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigprocmask(how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the program passes null or valid pointers.
    unsafe { change_mask(next!(sigprocmask), how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the program passes null or valid pointers.
    unsafe { change_mask(next!(pthread_sigmask), how, new, old) }
}

unsafe extern "C" fn on_sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the program passes null or valid pointers, and asks for the new stack.
    match unsafe { start::thread().signals.stack.swap_programs(new.as_ref().copied()) } {
        Ok(before) => {
            // SAFETY: as above.
            if let Some(old) = unsafe { old.as_mut() } {
                *old = before;
            }
            0
        }
        Err(errno) => os::fail(errno),
    }
}

// The kernel's frame for SIGABRT, which a plain run does not need, may not fit below a handler on its signal stack.
holding!(#[unsafe(no_mangle)] pub fn abort => |_| {
    extern "C" fn abort_with_room() {
        // SAFETY: the program's own call is passed on.
        signals::with_room(&mut || _ = unsafe { next!(abort).call([]) });
    }
    let next = next!(abort).address();
    let needs_room = seamsan_checks::thread::is_on_small_stack() && signals::program_action(libc::SIGABRT).handler == libc::SIG_DFL;
    if needs_room { abort_with_room as *const () as usize } else { next }
});
