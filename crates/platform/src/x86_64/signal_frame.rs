//! What the kernel puts on the stack for a signal's handler.

use core::mem::offset_of;
use core::ops::Range;

use libc::{REG_RBP, REG_RIP, REG_RSP, ucontext_t};

use super::probes::probe_at;
use super::{Cursor, SignalFrame, peek};

/// From a signal's `ucontext_t` to its `siginfo_t`.
pub(crate) const INFO_OFFSET: isize = 304;
/// From the stack pointer with which a handler returns to its `ucontext_t`.
pub const CONTEXT_OFFSET: usize = 0;
const REGISTERS: usize = offset_of!(ucontext_t, uc_mcontext);
const SAVED_REGISTERS: usize = 23;
/// They come first.
const GENERAL_REGISTERS: usize = 16;
/// Where the kernel saves them, in the order in which instructions number them.
const BY_NUMBER: [i32; GENERAL_REGISTERS] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15,
    ]
};
/// Says that an action names the code to which its handler returns.
pub const SA_RESTORER: i32 = 0x0400_0000;
pub const LONGEST_INSTRUCTION: usize = 15;

/// Whether a handler returns to an address of which no unwind table says so.
pub fn is_signal_return(_address: usize) -> bool {
    false
}

impl Cursor {
    /// The frame that a signal interrupted, from the address of its `ucontext_t`.
    pub fn interrupted(context: usize, read: impl Fn(usize) -> usize) -> Self {
        let register = |number: i32| read(context + REGISTERS + number as usize * 8);
        Self { pc: register(REG_RIP).wrapping_add(1), sp: register(REG_RSP), fp: register(REG_RBP) }
    }

    /// A context that has these registers, and zeros for the others.
    pub fn as_context(self) -> ucontext_t {
        // SAFETY: zeros are a valid context.
        let mut context: ucontext_t = unsafe { core::mem::zeroed() };
        for (register, value) in [(REG_RIP, self.pc), (REG_RSP, self.sp), (REG_RBP, self.fp)] {
            context.uc_mcontext.gregs[register as usize] = value as i64;
        }
        context
    }
}

/// Where an interrupted thread's registers lie, of the vector ones the low halves.
pub fn saved_registers(context: usize) -> [Range<usize>; 2] {
    let general = context + REGISTERS..context + REGISTERS + SAVED_REGISTERS * 8;
    let vectors = peek(general.end) + offset_of!(libc::_libc_fpstate, _xmm);
    [general, vectors..vectors + 16 * 16]
}

impl SignalFrame {
    pub(super) fn register(self, number: i32) -> usize {
        // SAFETY: `new` was promised the frame.
        unsafe { (*(self.context() as *mut ucontext_t)).uc_mcontext.gregs[number as usize] as usize }
    }

    /// # Safety
    /// The interrupted code must be able to go on with this value.
    pub(super) unsafe fn set_register(self, number: i32, value: usize) {
        // SAFETY: `new` was promised the frame.
        unsafe { (*(self.context() as *mut ucontext_t)).uc_mcontext.gregs[number as usize] = value as i64 };
    }

    pub fn pc(self) -> usize {
        self.register(REG_RIP)
    }

    /// Where the thread went, if its last instruction was a return.
    pub fn last_return_address(self) -> usize {
        peek(self.register(REG_RSP).wrapping_sub(size_of::<usize>()))
    }

    /// As the kernel orders them.
    pub fn all_registers(self) -> impl Iterator<Item = u64> {
        (0..SAVED_REGISTERS as i32).map(move |number| self.register(number) as u64)
    }

    /// Those that may hold a pointer.
    pub fn general_registers(self) -> impl Iterator<Item = usize> {
        (0..GENERAL_REGISTERS as i32).map(move |number| self.register(number))
    }

    /// # Safety
    /// The interrupted code must be able to go on with the new values.
    pub unsafe fn change_general_registers(self, change: impl Fn(usize) -> usize) {
        // SAFETY: as the caller promised.
        (0..GENERAL_REGISTERS as i32)
            .for_each(|number| unsafe { self.set_register(number, change(self.register(number))) });
    }

    /// Whether the fault is that of a word which is no address, for which the processor names none.
    pub fn is_fault_without_address(self) -> bool {
        self.info().si_code == libc::SI_KERNEL
    }

    /// If the fault is that of one of the probes, makes it fail and returns true.
    ///
    /// # Safety
    /// The fault must be in this library's code, where no other instruction has a probe's bytes.
    pub unsafe fn fail_probe(self) -> bool {
        // SAFETY: the library's code is readable and does not end with an instruction that can fault. The probes expect this.
        unsafe {
            let Some((length, zeroed)) = probe_at(*(self.pc() as *const [u8; 4])) else { return false };
            self.set_register(REG_RIP, self.pc() + length);
            if let Some(number) = zeroed {
                self.set_register(BY_NUMBER[number], 0);
            }
        }
        true
    }

    /// Leaves the handler at once.
    ///
    /// # Safety
    /// No frame inside the handler may hold a lock, or anything else that must be dropped.
    pub unsafe fn resume(self) -> ! {
        // SAFETY: this is what the handler's own return would do.
        unsafe {
            core::arch::asm!("mov rsp, {}", "syscall", in(reg) self.context(), in("rax") libc::SYS_rt_sigreturn, options(noreturn))
        }
    }
}
