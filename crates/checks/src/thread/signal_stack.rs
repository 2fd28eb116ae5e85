//! A thread's signal stack. It is the program's if that has installed one, and else this library's own.

use alloc::alloc::{Layout, alloc};
use core::cell::Cell;
use core::ops::Range;

use seamsan_platform::arch::{call_on_stack, stack_pointer};
use seamsan_platform::signals::{NEVER_BLOCKED, change_kernel_mask, stack, swap_kernel_stack};
use seamsan_platform::sys::Errno;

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

impl SignalStack {
    pub(super) fn start(&self) {
        self.programs.set((0, 0));
        // SAFETY: nothing is installed.
        if unsafe { swap_kernel_stack(None) }.is_ok_and(|old| old.ss_flags & libc::SS_DISABLE != 0) {
            let _ = self.install_own();
        }
    }

    pub(super) fn of_program(&self) -> Range<usize> {
        let (start, size) = self.programs.get();
        start..start.saturating_add(size)
    }

    /// Whether the thread runs on a signal stack of the program's that has no room for a report.
    pub fn is_cramped(&self) -> bool {
        self.of_program().len() < ROOMY && self.of_program().contains(&stack_pointer())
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
        let own = self.own().map_or(stack(0, 0, libc::SS_DISABLE), |own| stack(own.start, OWN_SIZE, 0));
        // SAFETY: the stack is this thread's, and is never freed.
        unsafe { swap_kernel_stack(Some(&own)) }
    }

    /// Does what `sigaltstack` would if this library had no stack of its own.
    ///
    /// # Safety
    /// The program must have asked for the new one.
    pub unsafe fn swap_programs(&self, new: Option<libc::stack_t>) -> Result<libc::stack_t, Errno> {
        // SAFETY: as the caller promised.
        let old = unsafe { swap_kernel_stack(new.as_ref()) }?;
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
        // SAFETY: the stack is this thread's, and no frame is on it. The other was installed before.
        unsafe {
            call_on_stack(&mut there, own.end);
            let _ = swap_kernel_stack(before.as_ref());
        }
        change_kernel_mask(libc::SIG_SETMASK, mask);
    }
}
