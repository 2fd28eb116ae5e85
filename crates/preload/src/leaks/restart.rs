//! Makes a system call again after a stop has interrupted it. The kernel does not do so for sleeps and polls, and a
//! signal's context no longer holds the call's number.

use alloc::format;

use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};

use crate::os;

/// In the order in which /proc lists them.
const REGISTERS: [i32; 8] = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9, REG_RSP, REG_RIP];
const SYSCALL_BYTES: i64 = 2;

#[derive(Clone, Copy)]
pub struct BlockedCall {
    number: i64,
    registers: [i64; REGISTERS.len()],
}

impl BlockedCall {
    /// None if the thread is running.
    pub fn of(tid: u32) -> Option<Self> {
        let line = os::read_file(format!("/proc/self/task/{tid}/syscall").as_bytes()).ok()?;
        let mut fields = str::from_utf8(&line).ok()?.split_ascii_whitespace();
        let mut call = Self { number: fields.next()?.parse().ok()?, registers: [0; _] };
        for register in &mut call.registers {
            *register = u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()? as i64;
        }
        Some(call)
    }

    /// Does nothing if the thread has moved on to another call. A relative timeout starts afresh.
    pub fn restart(self, saved: &mut [i64; 23]) {
        if REGISTERS.map(|register| saved[register as usize]) == self.registers {
            saved[REG_RAX as usize] = self.number;
            saved[REG_RIP as usize] -= SYSCALL_BYTES;
        }
    }
}
