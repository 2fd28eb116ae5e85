//! A thread's signal stack and mask, as they are and as the program believes them to be.

use alloc::alloc::{Layout, alloc};
use core::cell::Cell;

use seamsan_heap::sys::{self, Errno};

/// Room to report a stack overflow, and for the program's handlers that ask for a signal stack.
const STACK_SIZE: usize = 256 << 10;
/// The program's own signal stack is used if it has room for a report as well.
const MIN_PROGRAM_STACK: usize = 32 << 10;

#[derive(Default)]
pub struct ThreadSignals {
    own_stack: Cell<usize>,
    /// The address and size of a signal stack of the program's that was too small to be used.
    small_stack: Cell<Option<(usize, usize)>>,
    /// Those signals that are never blocked which the program has asked to block.
    pub believed_blocked: Cell<u64>,
    /// The `ucontext_t` of the fault that was last passed to the program's handler.
    pub forwarded: Cell<usize>,
}

fn stack(start: usize, size: usize, flags: i32) -> libc::stack_t {
    libc::stack_t { ss_sp: start as *mut _, ss_flags: flags, ss_size: size }
}

fn swap_kernel_stack(new: Option<&libc::stack_t>) -> Result<libc::stack_t, Errno> {
    let mut old = stack(0, 0, 0);
    let new = new.map_or(0, |new| core::ptr::from_ref(new) as usize);
    // SAFETY: a new stack is either ours or one that the program asked for.
    unsafe { sys::call(libc::SYS_sigaltstack, [new, &raw mut old as usize]) }.map(|_| old)
}

impl ThreadSignals {
    pub fn start(&self) {
        self.small_stack.set(None);
        self.believed_blocked.set(0);
        if swap_kernel_stack(None).is_ok_and(|old| old.ss_flags & libc::SS_DISABLE != 0) {
            let _ = self.use_own_stack();
        }
    }

    fn use_own_stack(&self) -> Result<(), Errno> {
        if self.own_stack.get() == 0 {
            // SAFETY: the layout is not empty.
            self.own_stack.set(unsafe { alloc(Layout::new::<[u8; STACK_SIZE]>()) } as usize);
        }
        let flags = if self.own_stack.get() == 0 { libc::SS_DISABLE } else { 0 };
        swap_kernel_stack(Some(&stack(self.own_stack.get(), STACK_SIZE, flags))).map(drop)
    }

    /// Does what `sigaltstack` would if this library had no stack of its own.
    pub fn swap_program_stack(&self, new: Option<libc::stack_t>) -> Result<libc::stack_t, Errno> {
        let kernel = swap_kernel_stack(new.as_ref())?;
        let old = match self.small_stack.get() {
            _ if kernel.ss_sp as usize != self.own_stack.get() => kernel,
            Some((start, size)) => stack(start, size, kernel.ss_flags),
            None => stack(0, 0, libc::SS_DISABLE),
        };
        if let Some(new) = new {
            let is_disabled = new.ss_flags & libc::SS_DISABLE != 0;
            let is_small = !is_disabled && new.ss_size < MIN_PROGRAM_STACK;
            self.small_stack.set(is_small.then_some((new.ss_sp as usize, new.ss_size)));
            if is_disabled || is_small {
                self.use_own_stack()?;
            }
        }
        Ok(old)
    }

    /// A pointer that only this state holds, and that a leak scan would miss.
    pub fn hidden_pointer(&self) -> usize {
        self.small_stack.get().map_or(0, |(start, _)| start)
    }
}
