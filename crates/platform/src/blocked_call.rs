//! Makes a system call again after a stop has interrupted it. The kernel does not do so for sleeps and polls, and a
//! signal's context no longer holds the call's number.

use crate::arch::{SignalFrame, old_calls};

/// What a thread would notice of being stopped, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    None,
    /// Its sleep would start afresh.
    LongerSleep,
    /// Its timeout would start afresh; or it is running, and may be entering any call.
    Possible,
    /// A transfer that is partly done would return early.
    CutShort,
}

#[derive(Clone, Copy)]
pub struct BlockedCall {
    number: i64,
    /// As /proc lists them: the arguments, the stack pointer and the address.
    registers: [i64; 8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndlessWait {
    pub address: u64,
    /// What the word holds for as long as the thread is to sleep.
    pub value: u32,
    /// glibc does so for all but its mutexes, also without a timeout.
    pub names_clock: bool,
    pub pc: u64,
    pub sp: u64,
}

impl BlockedCall {
    /// Reads the thread's `syscall` file of /proc. None if the thread is running.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(line).ok()?.split_ascii_whitespace();
        let mut call = Self { number: fields.next()?.parse().ok()?, registers: [0; _] };
        for register in &mut call.registers {
            *register = u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()? as i64;
        }
        Some(call)
    }

    pub fn pc(self) -> usize {
        self.registers[self.registers.len() - 1] as usize
    }

    /// None unless it waits on a word of this process's own, with no timeout.
    pub fn endless_wait(self) -> Option<EndlessWait> {
        let [address, operation, value, timeout, .., sp, pc] = self.registers;
        let (operation, command) = (operation as i32, operation as i32 & libc::FUTEX_CMD_MASK);
        let is_wait = self.number == libc::SYS_futex && matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
        (is_wait && operation & libc::FUTEX_PRIVATE_FLAG != 0 && timeout == 0).then_some(EndlessWait {
            address: address as u64,
            value: value as u32,
            names_clock: operation & libc::FUTEX_CLOCK_REALTIME != 0,
            pc: pc as u64,
            sp: sp as u64,
        })
    }

    #[expect(non_upper_case_globals, reason = "they are libc's names")]
    pub fn harm(self) -> Harm {
        use libc::*;
        let argument = |index: usize| self.registers[index] as i32;
        let unless = |is_harmless: bool, harm| if is_harmless { Harm::None } else { harm };
        match self.number {
            SYS_write | SYS_writev | SYS_pwritev2 | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_recvmmsg => {
                Harm::CutShort
            }
            SYS_sendfile | SYS_splice | SYS_vmsplice | SYS_tee | SYS_io_getevents | SYS_io_uring_enter => {
                Harm::CutShort
            }
            SYS_recvfrom => unless(argument(3) & MSG_WAITALL == 0, Harm::CutShort),
            SYS_recvmsg => unless(argument(2) & MSG_WAITALL == 0, Harm::CutShort),
            // The kernel keeps what is left of these calls' timeouts, if they have any.
            SYS_read | SYS_readv | SYS_accept | SYS_accept4 | SYS_wait4 | SYS_waitid | old_calls::PAUSE => Harm::None,
            old_calls::SELECT | SYS_pselect6 | SYS_ppoll | SYS_rt_sigsuspend => Harm::None,
            SYS_futex => unless(argument(1) & FUTEX_CMD_MASK != FUTEX_WAIT || self.registers[3] == 0, Harm::Possible),
            SYS_nanosleep => Harm::LongerSleep,
            SYS_clock_nanosleep => unless(argument(1) & TIMER_ABSTIME != 0, Harm::LongerSleep),
            old_calls::POLL => unless(argument(2) < 0, Harm::Possible),
            old_calls::EPOLL_WAIT | SYS_epoll_pwait => unless(argument(3) < 0, Harm::Possible),
            SYS_rt_sigtimedwait => unless(self.registers[2] == 0, Harm::Possible),
            _ => Harm::Possible,
        }
    }

    /// Does nothing if the thread has moved on to another call. A relative timeout starts afresh.
    pub fn restart(self, frame: SignalFrame) {
        frame.restart_call(self.number, self.registers);
    }
}
