//! The registers of a system call that a signal has interrupted.

use super::SignalFrame;
use super::signal_frame::{PC, SP};

const NUMBER: usize = 8;
const INSTRUCTION_BYTES: usize = 4;

/// Calls that only older architectures have. These numbers are no call's.
pub mod old_calls {
    pub const FORK: i64 = -2;
    pub const PAUSE: i64 = -3;
    pub const SELECT: i64 = -4;
    pub const POLL: i64 = -5;
    pub const EPOLL_WAIT: i64 = -6;
}

impl SignalFrame {
    /// Whether the signal seems to have cut a system call short.
    pub fn has_interrupted_call(self) -> bool {
        self.register(0) as isize == -libc::EINTR as isize
    }

    /// Has the thread make a call again if it stands right behind it. The registers are as /proc lists them.
    pub(crate) fn restart_call(self, number: i64, [first, rest @ ..]: [i64; 8]) {
        // The result has taken the first argument's place.
        let is_same = [1, 2, 3, 4, 5, SP, PC].map(|register| self.register(register) as i64) == rest;
        if is_same && self.register(NUMBER) as i32 == number as i32 {
            // SAFETY: the thread stands right behind this very call, and makes it again.
            unsafe {
                self.set_register(0, first as usize);
                self.set_register(PC, self.pc() - INSTRUCTION_BYTES);
            }
        }
    }
}
