//! The signal functions of System V and BSD. The C library's own would go past the hooks in `signals`.

use core::ffi::c_int;

use seamsan_platform::arch::call_address;
use seamsan_platform::os;

use super::signals::{first_word, sigaction, sigprocmask};

/// The disposition by which `sigset` blocks a signal.
const SIG_HOLD: usize = 2;

/// Returns the mask before.
fn change_mask(how: c_int, signals: u64) -> u64 {
    // SAFETY: zeros are a valid set, and the call may be given the same one twice.
    unsafe {
        let mut set = core::mem::zeroed();
        *first_word(&mut set) = signals;
        sigprocmask(how, &raw const set, &raw mut set);
        *first_word(&mut set)
    }
}

/// Returns whether the signal was blocked.
fn change_one(how: c_int, signal: c_int) -> Option<bool> {
    if !(1..=64).contains(&signal) {
        os::set_errno(libc::EINVAL);
        return None;
    }
    Some(change_mask(how, 1 << (signal - 1)) >> (signal - 1) & 1 != 0)
}

/// Returns the handler before.
fn swap_handler(signal: c_int, handler: Option<usize>) -> Option<usize> {
    // SAFETY: zeros are a valid action, and the program asks for the new one.
    unsafe {
        let mut old: libc::sigaction = core::mem::zeroed();
        let new = handler.map(|sa_sigaction| libc::sigaction { sa_sigaction, ..old });
        let new = new.as_ref().map_or(0, |new| core::ptr::from_ref(new) as usize);
        let result = call_address(sigaction as *const () as usize, [signal as usize, new, &raw mut old as usize]);
        (result as c_int == 0).then_some(old.sa_sigaction)
    }
}

#[unsafe(no_mangle)]
extern "C" fn sigset(signal: c_int, disposition: usize) -> usize {
    let set = || {
        let before = swap_handler(signal, (disposition != SIG_HOLD).then_some(disposition))?;
        let was_blocked =
            change_one(if disposition == SIG_HOLD { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, signal)?;
        Some(if was_blocked { SIG_HOLD } else { before })
    };
    set().unwrap_or(libc::SIG_ERR)
}

#[unsafe(no_mangle)]
extern "C" fn sigignore(signal: c_int) -> c_int {
    swap_handler(signal, Some(libc::SIG_IGN)).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sighold(signal: c_int) -> c_int {
    change_one(libc::SIG_BLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sigrelse(signal: c_int) -> c_int {
    change_one(libc::SIG_UNBLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sigblock(signals: u32) -> u32 {
    change_mask(libc::SIG_BLOCK, signals.into()) as u32
}

#[unsafe(no_mangle)]
extern "C" fn sigsetmask(signals: u32) -> u32 {
    change_mask(libc::SIG_SETMASK, signals.into()) as u32
}
