//! The ways out of a process. Each pushes the registers that may hold the program's pointers, so that the leak scan
//! can start from there and leave out the stale words in the frames of the exit path.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

use seamsan_checks::{leaks, life, signals, test_runs, workers};
use seamsan_platform::arch::{Cursor, SavedRegisters};
use seamsan_platform::{next, os, pause, saving_registers};
use seamsan_process::{modules, run, stacks};
use seamsan_wire::ownership::is_system_library;
use seamsan_wire::{ERROR_STATUS, Message, counter};

use super::start;

/// The thread that makes the last checks, and how the process is to end after them.
static CHECKING_THREAD: AtomicU32 = AtomicU32::new(0);
static STATUS: AtomicI32 = AtomicI32::new(0);
static IS_ABRUPT: AtomicBool = AtomicBool::new(false);

/// Whether the exit handlers have run, and the streams are to be flushed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WayOut {
    Orderly,
    Abrupt,
}

unsafe extern "C" {
    fn fcloseall() -> c_int;
    fn __cxa_atexit(function: unsafe extern "C" fn(), argument: usize, module: *const c_void) -> i32;
    fn __cxa_at_quick_exit(function: unsafe extern "C" fn(), module: *const c_void) -> i32;
}

saving_registers!(#[unsafe(no_mangle)] pub fn exit => on_exit, then call);
saving_registers!(#[unsafe(no_mangle)] pub fn _exit => on_abrupt_exit);
saving_registers!(#[unsafe(no_mangle)] pub fn _Exit => on_abrupt_exit);
saving_registers!(fn after_destructors => on_normal_end);
saving_registers!(fn after_quick_handlers => on_quick_end);

pub fn watch_exits() {
    // SAFETY: the functions live as long as the process.
    unsafe {
        __cxa_atexit(after_destructors, 0, core::ptr::null());
        __cxa_at_quick_exit(after_quick_handlers, core::ptr::null());
    }
}

extern "C" fn on_exit(status: c_int, saved: SavedRegisters) -> usize {
    if life::owns_memory() {
        signals::report_exit_from_fault(saved.caller().cursor(), status);
        start::thread().exit_stack.set(saved.start());
    }
    next!(exit).address()
}

extern "C" fn on_abrupt_exit(status: c_int, saved: SavedRegisters) -> ! {
    if life::owns_memory() {
        signals::report_exit_from_fault(saved.caller().cursor(), status);
    }
    check(status, saved.start(), saved.caller().cursor(), WayOut::Abrupt);
    os::exit(status)
}

/// glibc gives the exit status to a handler as its second argument.
extern "C" fn on_normal_end(_: usize, saved: SavedRegisters, status: c_int) {
    let cursor = saved.caller().cursor();
    let live_stack = match start::thread().exit_stack.get() {
        // If only the C library is on the stack, `main` has returned and no frame below the first holds anything.
        0 => {
            let is_program = |pc| modules::at(pc).is_none_or(|module| !is_system_library(module.file_name()));
            let mut outside_libc = stacks::frames(cursor).take(16).skip_while(|frame| !is_program(frame.pc));
            outside_libc.next().filter(|_| outside_libc.next().is_none()).map_or(saved.start(), |entry| entry.sp)
        }
        at_exit => at_exit,
    };
    check(status, live_stack, cursor, WayOut::Orderly);
}

extern "C" fn on_quick_end(_: usize, saved: SavedRegisters, status: c_int) {
    check(status, saved.start(), saved.caller().cursor(), WayOut::Abrupt);
}

fn check(status: c_int, live_stack: usize, cursor: Cursor, way: WayOut) {
    let abrupt = way == WayOut::Abrupt;
    signals::with_room(&mut || {
        if life::owns_memory() {
            STATUS.store(status, Relaxed);
            IS_ABRUPT.store(abrupt, Relaxed);
            CHECKING_THREAD.store(os::tid(), Relaxed);
            life::ending();
            seamsan_checks::incidents::withdraw_fault();
            if run::settings().check_leaks {
                super::leak_sanitizer::take_declarations();
            }
        }
        leaks::check_at_exit(live_stack, cursor, abrupt);
        test_runs::restart_tests(|| alloc::format!("exited with status {status}"));
        let can_ask = life::owns_memory() && !start::thread().is_in_checker() && !start::thread().is_in_pool();
        let has_failed_test = can_ask && test_runs::programs::show_errors(status == 0);
        if can_ask && run::settings().is_attached {
            run::ask(&Message::Leaving { status });
        }
        if status == 0 && (has_failed_test || workers::was_spared() && life::owns_memory()) {
            leave(ERROR_STATUS);
        }
    });
}

/// The last checks of a child of `clone` whose function has returned, so that its stack holds nothing.
pub fn check_cloned_child(status: c_int, stack_top: usize) {
    let cursor = Cursor::new(check_cloned_child as *const () as usize, stack_top, 0);
    // The program chose the size of that stack for its own needs.
    start::thread().signals.stack.on_own(&mut || check(status, stack_top, cursor, WayOut::Abrupt));
}

/// If this thread can't finish the last checks, as when no memory is left for them, the process still ends as it meant
/// to. Returns on any other thread.
pub fn give_up_checks() {
    if CHECKING_THREAD.compare_exchange(os::tid(), 0, Relaxed, Relaxed).is_err() {
        return;
    }
    run::count(counter::ABANDONED_CHECKS, 1);
    leave(STATUS.load(Relaxed))
}

/// Ends the process from within its last checks.
fn leave(status: c_int) -> ! {
    if !IS_ABRUPT.load(Relaxed) {
        // A waiting thread may hold a stream's lock.
        pause::end();
        // SAFETY: in glibc this is the flush that `exit` makes after its last handler, which is running.
        unsafe { fcloseall() };
    }
    os::exit(status)
}
