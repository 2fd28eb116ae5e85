//! What the kernel tells a handler of its signal.

use seamsan_heap::{Block, memory};
use seamsan_wire::{Cause, Place, Signal};

use crate::stacks::Cursor;
use crate::{incidents, os};

/// The kernel puts a signal's `siginfo_t` this far behind its `ucontext_t`.
pub const INFO_OFFSET: usize = 304;

/// A signal as it lies in the kernel's frame on this thread's stack.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub context: usize,
}

impl Delivery {
    pub fn registers(self) -> &'static mut [i64; 23] {
        // SAFETY: the frame lives until its handler returns, and callers hold one borrow at a time.
        unsafe { &mut (*(self.context as *mut libc::ucontext_t)).uc_mcontext.gregs }
    }

    pub fn info(self) -> &'static libc::siginfo_t {
        // SAFETY: as in `registers`.
        unsafe { &*((self.context + INFO_OFFSET) as *const libc::siginfo_t) }
    }

    pub fn is_fault(self) -> bool {
        self.info().si_code > 0
    }

    pub fn address(self) -> usize {
        // SAFETY: the field is a plain number, whichever member of the union is in use.
        if self.is_fault() { unsafe { self.info().si_addr() as usize } } else { 0 }
    }

    pub fn pc(self) -> usize {
        self.registers()[libc::REG_RIP as usize] as usize
    }

    pub fn cursor(self) -> Cursor {
        let cursor = Cursor::interrupted(self.context);
        if self.info().si_signo == libc::SIGSEGV && self.is_fault() && self.address() == self.pc() {
            // A call through a bad pointer has pushed its return address and done nothing else.
            return Cursor { pc: memory::peek(cursor.sp), sp: cursor.sp + 8, ..cursor };
        }
        cursor
    }

    pub fn report(self, block: Option<Block>, place: impl FnOnce() -> Place) {
        incidents::report(block, self.cursor(), self.context, || {
            let mut instruction = alloc::vec![0; 15];
            let length = memory::read_some(self.pc(), &mut instruction);
            instruction.truncate(length);
            Cause::Signal(Signal {
                number: self.info().si_signo,
                code: self.info().si_code,
                // SAFETY: as in `address`.
                sent_by_self: !self.is_fault() && unsafe { self.info().si_pid() } as u32 == os::pid(),
                address: self.address() as u64,
                registers: self.registers().map(|register| register as u64),
                instruction,
                place: place(),
            })
        });
    }
}
