//! What the kernel tells a handler of its signal.

use seamsan_heap::{Block, memory};
use seamsan_wire::{Cause, Place, Signal};

use crate::stacks::{self, Cursor};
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

    /// The mask that the thread gets back when the handler returns.
    pub fn mask(self) -> &'static mut u64 {
        // SAFETY: as in `registers`. The kernel's set is the first word of the C library's.
        unsafe { &mut *((self.context + core::mem::offset_of!(libc::ucontext_t, uc_sigmask)) as *mut u64) }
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

    /// Whether a stack ran out in this library's code, and not for the depth of the program's calls.
    fn is_in_library(self) -> bool {
        const LARGEST_FRAME: usize = 16 << 10;
        const DEEP: usize = 100;
        let cursor = self.cursor();
        self.address().abs_diff(cursor.sp) < LARGEST_FRAME
            && cursor.frames().take(2).any(|frame| stacks::is_ours(frame.pc))
            && cursor.frames().take(DEEP).count() < DEEP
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
                is_in_library: self.is_in_library(),
            })
        });
    }
}
