//! The registers of a system call that a signal has interrupted.

use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};

use super::SignalFrame;

/// In the order in which /proc lists them.
const REGISTERS: [i32; 8] = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9, REG_RSP, REG_RIP];
const SYSCALL_BYTES: usize = 2;

/// Calls that newer architectures lack.
pub mod old_calls {
    pub use libc::{
        SYS_epoll_wait as EPOLL_WAIT, SYS_fork as FORK, SYS_pause as PAUSE, SYS_poll as POLL, SYS_select as SELECT,
    };
}

impl SignalFrame {
    /// Whether the signal seems to have cut a system call short.
    pub fn has_interrupted_call(self) -> bool {
        self.register(REG_RAX) as isize == -libc::EINTR as isize
    }

    /// Has the thread make a call again if it stands right behind it.
    pub(crate) fn restart_call(self, number: i64, registers: [i64; REGISTERS.len()]) {
        if REGISTERS.map(|register| self.register(register) as i64) == registers {
            // SAFETY: the thread stands right behind this very call, and makes it again.
            unsafe {
                self.set_register(REG_RAX, number as usize);
                self.set_register(REG_RIP, self.pc() - SYSCALL_BYTES);
            }
        }
    }
}
