//! The ways out of a process. Each pushes the registers that may hold the program's pointers, so that the leak scan
//! can start from there and leave out the stale words in the frames of the exit path.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

use seamsan_wire::counter;
use seamsan_wire::ownership::is_system_library;

use super::next::next;
use crate::modules;
use crate::stacks::{Caller, Cursor};
use crate::{leaks, os, pause, process, signals, supervisor, thread};

const SAVED_BYTES: usize = 56;

/// The thread that makes the last checks, and how the process is to end after them.
static CHECKING_THREAD: AtomicU32 = AtomicU32::new(0);
static STATUS: AtomicI32 = AtomicI32::new(0);
static IS_ABRUPT: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn fcloseall() -> c_int;
}

/// Calls `$target` with the first argument, the stack pointer and the second, then `$then` with the first in rdi again.
macro_rules! saving_registers {
    ($(#[$attribute:meta])* $name:ident => $target:path, $then:literal) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp; push rbx; push r12; push r13; push r14; push r15; push rdi",
                ".cfi_adjust_cfa_offset 56",
                "mov rdx, rsi; mov rsi, rsp",
                "call {}",
                "mov rdi, [rsp]",
                $then,
                "add rsp, 56",
                ".cfi_adjust_cfa_offset -56",
                "ret",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}

saving_registers!(#[unsafe(no_mangle)] exit => on_exit, "call rax");
saving_registers!(#[unsafe(no_mangle)] _exit => on_abrupt_exit, "");
saving_registers!(#[unsafe(no_mangle)] _Exit => on_abrupt_exit, "");
saving_registers!(after_destructors => on_normal_end, "");
saving_registers!(after_quick_handlers => on_quick_end, "");

fn caller(stack: usize) -> Caller {
    Caller { sp: stack + SAVED_BYTES, bp: seamsan_heap::memory::peek(stack + SAVED_BYTES - 8) }
}

extern "C" fn on_exit(_status: c_int, stack: usize) -> usize {
    if process::owns_memory() {
        signals::report_exit_from_fault(caller(stack).cursor());
        thread::current().exit_stack.set(stack);
    }
    next!(exit).address()
}

extern "C" fn on_abrupt_exit(status: c_int, stack: usize) -> ! {
    if process::owns_memory() {
        signals::report_exit_from_fault(caller(stack).cursor());
    }
    check(status, stack, caller(stack).cursor(), true);
    os::exit(status)
}

/// glibc gives the exit status to a handler as its second argument.
extern "C" fn on_normal_end(_: usize, stack: usize, status: c_int) {
    let cursor = caller(stack).cursor();
    let live_stack = match thread::current().exit_stack.get() {
        // If only the C library is on the stack, `main` has returned and no frame below the first holds anything.
        0 => {
            let is_program = |pc| modules::at(pc).is_none_or(|module| !is_system_library(module.file_name()));
            let mut outside_libc = cursor.frames().take(16).skip_while(|frame| !is_program(frame.pc));
            outside_libc.next().filter(|_| outside_libc.next().is_none()).map_or(stack, |entry| entry.sp)
        }
        at_exit => at_exit,
    };
    check(status, live_stack, cursor, false);
}

extern "C" fn on_quick_end(_: usize, stack: usize, status: c_int) {
    check(status, stack, caller(stack).cursor(), true);
}

fn check(status: c_int, live_stack: usize, cursor: Cursor, abrupt: bool) {
    signals::with_room(&mut || {
        if process::owns_memory() {
            STATUS.store(status, Relaxed);
            IS_ABRUPT.store(abrupt, Relaxed);
            CHECKING_THREAD.store(os::tid(), Relaxed);
            process::ending();
            if supervisor::settings().check_leaks {
                super::leak_sanitizer::take_declarations();
            }
        }
        leaks::check_at_exit(live_stack, cursor, abrupt);
        super::test_runner::restart_tests(|| alloc::format!("exited with status {status}"));
    });
}

/// The last checks of a child of `clone` whose function has returned, so that its stack holds nothing.
pub fn check_cloned_child(status: c_int, stack_top: usize) {
    let cursor = Cursor { pc: check_cloned_child as *const () as usize, sp: stack_top, bp: 0 };
    // The program chose the size of that stack for its own needs.
    thread::current().signals.stack.on_own(&mut || check(status, stack_top, cursor, true));
}

/// If this thread can't finish the last checks, as when no memory is left for them, the process still ends as it meant
/// to. Returns on any other thread.
pub fn give_up_checks() {
    if CHECKING_THREAD.compare_exchange(os::tid(), 0, Relaxed, Relaxed).is_err() {
        return;
    }
    supervisor::count(counter::ABANDONED_CHECKS, 1);
    if !IS_ABRUPT.load(Relaxed) {
        // A waiting thread may hold a stream's lock.
        pause::end();
        // SAFETY: in glibc this is the flush that `exit` makes after its last handler, which is running.
        unsafe { fcloseall() };
    }
    os::exit(STATUS.load(Relaxed))
}
