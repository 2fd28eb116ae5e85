//! A thread's signal stack. It is the program's if that has installed one, and else this library's own.

use alloc::alloc::{Layout, alloc};
use core::cell::Cell;
use core::ops::Range;

use seamsan_heap::sys::{self, Errno};

use super::{NEVER_BLOCKED, change_kernel_mask};
use crate::thread;

/// Room to report a stack overflow, and for the program's handlers that ask for a signal stack.
const OWN_SIZE: usize = 256 << 10;
/// A signal stack of the program's has room for a report from this size on.
const ROOMY: usize = 64 << 10;

pub struct SignalStack {
    /// The lowest address of this library's stack, or zero.
    own: Cell<usize>,
    /// The address and size of the program's, or zeros.
    programs: Cell<(usize, usize)>,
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

#[inline(always)]
fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads the register.
    unsafe { core::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

pub fn is_on_small_stack() -> bool {
    let programs = thread::existing().map_or(0..0, |thread| thread.signals.stack.of_program());
    programs.len() < ROOMY && programs.contains(&stack_pointer())
}

/// Runs work that needs more room than a small signal stack has.
#[inline(never)]
pub fn with_room(work: &mut dyn FnMut()) {
    if is_on_small_stack() { thread::current().signals.stack.on_own(work) } else { core::hint::black_box(work)() }
}

impl SignalStack {
    pub(super) fn start(&self) {
        self.programs.set((0, 0));
        if swap_kernel_stack(None).is_ok_and(|old| old.ss_flags & libc::SS_DISABLE != 0) {
            let _ = self.install_own();
        }
    }

    pub(super) fn of_program(&self) -> Range<usize> {
        let (start, size) = self.programs.get();
        start..start.saturating_add(size)
    }

    /// None if no memory is left for it.
    fn own(&self) -> Option<Range<usize>> {
        if self.own.get() == 0 {
            // SAFETY: the layout is not empty.
            self.own.set(unsafe { alloc(Layout::new::<[u8; OWN_SIZE]>()) } as usize);
        }
        (self.own.get() != 0).then(|| self.own.get()..self.own.get() + OWN_SIZE)
    }

    /// Returns the stack before.
    fn install_own(&self) -> Result<libc::stack_t, Errno> {
        swap_kernel_stack(Some(&self.own().map_or(stack(0, 0, libc::SS_DISABLE), |own| stack(own.start, OWN_SIZE, 0))))
    }

    /// Does what `sigaltstack` would if this library had no stack of its own.
    pub fn swap_programs(&self, new: Option<libc::stack_t>) -> Result<libc::stack_t, Errno> {
        let old = swap_kernel_stack(new.as_ref())?;
        match new {
            Some(new) if new.ss_flags & libc::SS_DISABLE == 0 => self.programs.set((new.ss_sp as usize, new.ss_size)),
            Some(_) => {
                self.programs.set((0, 0));
                self.install_own()?;
            }
            None => {}
        }
        Ok(if old.ss_sp as usize == self.own.get() { stack(0, 0, libc::SS_DISABLE) } else { old })
    }

    /// Runs `work` on this library's stack, which is the signal stack meanwhile: the kernel would take the program's
    /// for unused, and put a further signal's frame over those that are there.
    #[inline(never)]
    pub fn on_own(&self, work: &mut dyn FnMut()) {
        let Some(own) = self.own().filter(|own| !own.contains(&stack_pointer())) else { return work() };
        let (mut mask, mut before) = (change_kernel_mask(libc::SIG_BLOCK, !NEVER_BLOCKED), None);
        let mut there: &mut dyn FnMut() = &mut || {
            before = self.install_own().ok();
            change_kernel_mask(libc::SIG_SETMASK, mask);
            work();
            mask = change_kernel_mask(libc::SIG_BLOCK, !NEVER_BLOCKED);
        };
        // SAFETY: the stack is this thread's, and no frame is on it.
        unsafe { call_on_stack(&raw mut there as usize, own.end) };
        let _ = swap_kernel_stack(before.as_ref());
        change_kernel_mask(libc::SIG_SETMASK, mask);
    }
}

/// `work` is the address of a `&mut dyn FnMut()`. Unwinders find their way back by the frame pointer.
#[unsafe(naked)]
unsafe extern "C" fn call_on_stack(work: usize, top: usize) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rsp, rsi",
        "call {}",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        sym run,
    )
}
