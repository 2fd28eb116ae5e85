//! Runs what may crash or hang in a copy of the process, which has only the calling thread and is thrown away.

use alloc::vec::Vec;

use crate::arch::{RED_ZONE, call_on_stack};
use crate::signals::{Action, change_kernel_mask, swap_kernel_action};
use crate::{memory, os, sys};

const MAX_ANSWER: usize = 1 << 20;
/// What the switch of stacks may itself put below the stack pointer.
const OWN_FRAME: usize = 128;
const MAX_SECONDS: usize = 3;

/// Runtimes keep their heaps out of children, to make a fork quicker. This undoes that, for good.
pub fn show_copies_all_memory() {
    for mapping in os::mappings().into_iter().flatten().filter(|mapping| mapping.name.first() != Some(&b'/')) {
        // SAFETY: this advice drops nothing.
        let _ = unsafe { sys::advise(mapping.range, libc::MADV_DOFORK) };
    }
}

/// What the work returns, or nothing. It runs on the thread's own stack below `live_stack`, or else below the caller, and can print nothing.
pub fn ask_copy(live_stack: Option<usize>, mut work: impl FnMut() -> Vec<u8>) -> Option<Vec<u8>> {
    let flags = (libc::MAP_SHARED | libc::MAP_ANONYMOUS) as usize;
    // SAFETY: the mapping is new. The child ends without a signal, so the program's handlers and waits do not see it.
    unsafe {
        let shared = sys::call(libc::SYS_mmap, [0, MAX_ANSWER, sys::READ_WRITE as usize, flags, !0]).ok()?;
        match sys::call(libc::SYS_clone, [0]) {
            Ok(0) => answer_in(shared, live_stack, &mut work),
            Ok(child) => {
                while sys::call(libc::SYS_wait4, [child, 0, libc::__WCLONE as u32 as usize]) == Err(libc::EINTR) {}
            }
            Err(_) => {}
        }
        let mut answer = alloc::vec![0; memory::peek(shared).min(MAX_ANSWER)];
        let is_read = !answer.is_empty() && memory::read(shared + size_of::<usize>(), &mut answer);
        sys::unmap(shared..shared + MAX_ANSWER);
        is_read.then_some(answer)
    }
}

/// # Safety
/// The process must be the copy.
unsafe fn answer_in(shared: usize, live_stack: Option<usize>, work: &mut dyn FnMut() -> Vec<u8>) -> ! {
    let mut answer = Vec::new();
    // SAFETY: nothing depends on the copy. The answer is cut to fit, and its length comes last.
    unsafe {
        let _ = sys::call(libc::SYS_prctl, [libc::PR_SET_DUMPABLE as usize]);
        (0..3).for_each(|descriptor| _ = sys::call(libc::SYS_close, [descriptor]));
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGTRAP, libc::SIGABRT, libc::SIGALRM] {
            swap_kernel_action(signal, Some(Action::default()));
        }
        change_kernel_mask(libc::SIG_SETMASK, !crate::signals::bit(libc::SIGALRM));
        let timer = [0, 0, MAX_SECONDS, 0];
        let _ = sys::call(libc::SYS_setitimer, [libc::ITIMER_REAL as usize, timer.as_ptr() as usize]);
        // The caller's own frames may lie on that stack too, just below.
        let here = crate::arch::stack_pointer();
        let top = live_stack.filter(|live| live.wrapping_sub(here) >= MAX_ANSWER).unwrap_or(here);
        let mut run: &mut dyn FnMut() = &mut || answer = work();
        call_on_stack(&mut run, (top - RED_ZONE - OWN_FRAME) & !15);
        answer.truncate(MAX_ANSWER - size_of::<usize>());
        core::ptr::copy_nonoverlapping(answer.as_ptr(), (shared + size_of::<usize>()) as *mut u8, answer.len());
        *(shared as *mut usize) = answer.len();
    }
    os::exit(0)
}
