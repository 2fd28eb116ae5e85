//! Forks, also those that run no fork handlers, and what a parent knows of its children's ends.

use core::ffi::{c_int, c_void};

use seamsan_checks::{forks, life, signals};
use seamsan_platform::arch::{HeldCall, SavedRegisters, call_address};
use seamsan_platform::memory::read_array;
use seamsan_platform::signals::{NEVER_BLOCKED, bit, change_kernel_mask};
use seamsan_platform::{next, os, saving_registers};
use seamsan_process::run;
use seamsan_wire::{Message, ProcessEvent};

use super::exporting::{export_around, export_before};
use super::start;
use super::system_calls::{NO, check_call, writes};

unsafe extern "C" {
    fn __register_atfork(
        prepare: unsafe extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        module: *const c_void,
    ) -> i32;
}

pub fn watch_forks() {
    // SAFETY: the functions live as long as the process.
    unsafe { __register_atfork(before_fork, unblock_signals, after_fork_in_child, core::ptr::null()) };
    signals::requests::report_waits_by(forks::report_wait);
}

saving_registers!(fn before_fork => on_fork);

/// A handler that ran in the child before it is known might never return.
extern "C" fn on_fork(_: usize, saved: SavedRegisters) {
    // The C library's own two signals stay unblocked, since this thread may yet wait for a lock.
    let held_back = !(NEVER_BLOCKED | bit(32) | bit(33));
    start::thread().mask_before_fork.set(change_kernel_mask(libc::SIG_BLOCK, held_back));
    forks::prepare(saved.caller().cursor());
    life::forking();
}

extern "C" fn unblock_signals() {
    change_kernel_mask(libc::SIG_SETMASK, start::thread().mask_before_fork.get());
}

extern "C" fn after_fork_in_child() {
    forks::finish();
    seamsan_checks::memory::begin();
    unblock_signals();
}

pub fn tell(pid: c_int, event: ProcessEvent) {
    run::ask(&Message::Other { sender: os::pid(), pid, event });
}

/// `fork` makes a call that returns zero in the child.
pub fn watching_fork(fork: impl FnOnce() -> usize) -> usize {
    // SAFETY: the function takes nothing.
    unsafe { before_fork() };
    let result = fork();
    if result as c_int == 0 {
        after_fork_in_child()
    } else {
        unblock_signals()
    }
    result
}

/// Whether a child of `clone` has a copy of this thread's memory and state.
pub fn is_fork(flags: usize) -> bool {
    flags as c_int & (libc::CLONE_VM | libc::CLONE_SETTLS) == 0
}

#[unsafe(no_mangle)]
extern "C" fn _Fork() -> usize {
    // SAFETY: the program's own call is passed on.
    watching_fork(|| unsafe { next!(_Fork).call([]) })
}

extern "C" fn start_clone(stack_top: usize) -> c_int {
    life::forked(None);
    let (function, argument) = start::thread().cloned_start.get();
    // SAFETY: these are what the program gave to `clone`.
    let status = unsafe { call_address(function, [argument]) } as c_int;
    super::exit::check_cloned_child(status, stack_top);
    status
}

export_before! {
    clone | __clone => |call, _| {
        let [function, stack_top, flags, argument, ..] = call.arguments;
        if is_fork(flags) && function != 0 && stack_top != 0 {
            start::thread().cloned_start.set((function, argument));
            life::forking();
            (call.arguments[0], call.arguments[3]) = (start_clone as *const () as usize, stack_top);
        }
    };
    kill => |call, _| note_signal(call.arguments[0] as c_int, call.arguments[1] as c_int);
    killpg => |call, _| note_signal((call.arguments[0] as c_int).wrapping_neg(), call.arguments[1] as c_int);
}

/// A child that was asked to end is worth waiting for.
fn note_signal(pid: c_int, signal: c_int) {
    if matches!(signal, libc::SIGTERM | libc::SIGINT | libc::SIGHUP | libc::SIGQUIT) && pid as u32 != os::pid() {
        tell(pid, ProcessEvent::AskedToEnd);
    }
}

/// The program may not care for the status, which is its argument at `STATUS`.
fn ask_for_status<const STATUS: usize>(call: &mut HeldCall, name: &'static str) {
    let mut arguments = [NO; 4];
    arguments[STATUS] = writes(size_of::<c_int>());
    if matches!(name, "wait3" | "wait4") {
        arguments[STATUS + 2] = writes(size_of::<libc::rusage>());
    }
    check_call(call, name, &arguments);
    if call.arguments[STATUS] == 0 {
        call.arguments[STATUS] = &raw mut call.spare as usize;
    }
}

fn read_status<const STATUS: usize>(call: &mut HeldCall) {
    let status = || c_int::from_ne_bytes(read_array(call.arguments[STATUS]));
    if call.result as c_int > 0 && libc::WIFSIGNALED(status()) {
        note_death(call.result as c_int, libc::WTERMSIG(status()));
    }
}

/// No handler runs in a child that faults with the signal blocked, or with no stack left.
fn note_death(pid: c_int, signal: c_int) {
    if signals::WATCHED.contains(&signal) || signal == libc::SIGKILL {
        tell(pid, ProcessEvent::Killed(signal));
    }
}

export_around! {
    wait | wait3 => ask_for_status::<0>, read_status::<0>;
    waitpid | wait4 => ask_for_status::<1>, read_status::<1>;
    waitid => |call, name| check_call(call, name, &const { [NO, NO, writes(size_of::<libc::siginfo_t>())] }), |call| {
        // SAFETY: the call has succeeded, so the argument is null or points to what it filled in for a child.
        unsafe {
            let info = if call.result as c_int == 0 { call.arguments[2] } else { 0 };
            let info = (info as *const libc::siginfo_t).as_ref();
            if let Some(info) = info.filter(|info| matches!(info.si_code, libc::CLD_KILLED | libc::CLD_DUMPED)) {
                note_death(info.si_pid(), info.si_status());
            }
        }
    };
}
