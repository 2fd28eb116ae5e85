//! What the kernel puts on the stack for a signal's handler: a `siginfo_t`, and then a `ucontext_t`.

use core::mem::offset_of;
use core::ops::Range;

use libc::{mcontext_t, siginfo_t, ucontext_t};

use super::probes::{Probe, probe_at};
use super::{Cursor, HeldCall, SignalFrame, is_canonical, peek};

/// From a signal's `ucontext_t` to its `siginfo_t`.
pub(crate) const INFO_OFFSET: isize = -(size_of::<siginfo_t>() as isize);
/// From the stack pointer with which a handler returns to its `ucontext_t`.
pub const CONTEXT_OFFSET: usize = size_of::<siginfo_t>();
const REGISTERS: usize = offset_of!(ucontext_t, uc_mcontext) + offset_of!(mcontext_t, regs);
/// Behind the flags, and the header and the two control registers of the first extension.
const VECTORS: usize = (REGISTERS + (PC + 2) * 8).next_multiple_of(16) + 16;
const RECOVERY: usize = 16;
const FP: usize = 29;
const LINK: usize = 30;
pub(super) const SP: usize = 31;
pub(super) const PC: usize = 32;
/// The kernel has its own code to which a handler returns.
pub const SA_RESTORER: i32 = 0;
/// That code: `mov x8, SYS_rt_sigreturn; svc 0`.
#[doc(hidden)]
pub const SIGNAL_RETURN: usize = 0xD400_0001_D280_1168;
pub const LONGEST_INSTRUCTION: usize = 4;

/// Whether a handler returns to this address. No unwind table says so.
pub fn is_signal_return(address: usize) -> bool {
    peek(address) == SIGNAL_RETURN
}

impl Cursor {
    /// The frame that a signal interrupted, from the address of its `ucontext_t`.
    pub fn interrupted(context: usize, read: impl Fn(usize) -> usize) -> Self {
        let register = |number: usize| read(context + REGISTERS + number * 8);
        Self { pc: register(PC).wrapping_add(1), sp: register(SP), fp: register(FP), link: register(LINK) }
    }

    /// A context that has these registers, and zeros for the others.
    pub fn as_context(self) -> ucontext_t {
        // SAFETY: zeros are a valid context.
        let mut context: ucontext_t = unsafe { core::mem::zeroed() };
        let machine = &mut context.uc_mcontext;
        (machine.pc, machine.sp) = (self.pc as u64, self.sp as u64);
        (machine.regs[FP], machine.regs[LINK]) = (self.fp as u64, self.link as u64);
        context
    }
}

impl HeldCall {
    /// For a handler's call. Without `SA_SIGINFO` the kernel sets only the first argument.
    pub fn complete_signal_arguments(&mut self) {
        let Cursor { pc, sp, .. } = self.caller().cursor();
        if is_signal_return(pc) {
            (self.arguments[1], self.arguments[2]) = (sp, sp + CONTEXT_OFFSET);
        }
    }
}

/// Where an interrupted thread's registers lie.
pub fn saved_registers(context: usize) -> [Range<usize>; 2] {
    [context + REGISTERS..context + REGISTERS + PC * 8, context + VECTORS..context + VECTORS + 32 * 16]
}

impl SignalFrame {
    pub(super) fn register(self, number: usize) -> usize {
        // SAFETY: `new` was promised the frame.
        unsafe { *((self.context() + REGISTERS + number * 8) as *const usize) }
    }

    /// # Safety
    /// The interrupted code must be able to go on with this value.
    pub(super) unsafe fn set_register(self, number: usize, value: usize) {
        // SAFETY: `new` was promised the frame.
        unsafe { *((self.context() + REGISTERS + number * 8) as *mut usize) = value };
    }

    pub fn pc(self) -> usize {
        self.register(PC)
    }

    /// Where the thread went, if its last instruction was a return.
    pub fn last_return_address(self) -> usize {
        self.register(LINK)
    }

    /// As the kernel orders them.
    pub fn all_registers(self) -> impl Iterator<Item = u64> {
        (0..=PC).map(move |number| self.register(number) as u64)
    }

    /// Those that may hold a pointer.
    pub fn general_registers(self) -> impl Iterator<Item = usize> {
        (0..SP).map(move |number| self.register(number))
    }

    /// # Safety
    /// The interrupted code must be able to go on with the new values.
    pub unsafe fn change_general_registers(self, change: impl Fn(usize) -> usize) {
        for number in 0..SP {
            let value = self.register(number);
            // SAFETY: as the caller promised.
            unsafe {
                // A call through what is no address faults once it has gone there.
                if !is_canonical(self.pc() as u64) && self.is_at(value) {
                    self.set_register(PC, change(value));
                }
                self.set_register(number, change(value));
            }
        }
    }

    /// Whether the fault is that of a word which is no address.
    pub fn is_fault_without_address(self) -> bool {
        // SAFETY: the field is a plain number, whichever member of the union is in use.
        !is_canonical(unsafe { self.info().si_addr() } as u64)
    }

    /// If the fault is that of one of the probes, makes it fail and returns true.
    ///
    /// # Safety
    /// The fault must be in this library's code, where no other instruction has a probe's bytes.
    pub unsafe fn fail_probe(self) -> bool {
        // SAFETY: the library's code is readable. The probes expect this.
        unsafe {
            match probe_at(*(self.pc() as *const u32)) {
                None => return false,
                Some(Probe::Copy) => self.set_register(PC, self.register(RECOVERY)),
                Some(Probe::Peek(register)) => {
                    self.set_register(register, 0);
                    self.set_register(PC, self.pc() + 4);
                }
            }
        }
        true
    }

    /// Leaves the handler at once.
    ///
    /// # Safety
    /// No frame inside the handler may hold a lock, or anything else that must be dropped.
    pub unsafe fn resume(self) -> ! {
        let frame = self.context() - CONTEXT_OFFSET;
        // SAFETY: this is what the handler's own return would do.
        unsafe {
            core::arch::asm!("mov sp, {}", "svc 0", in(reg) frame, in("x8") libc::SYS_rt_sigreturn, options(noreturn))
        }
    }
}
