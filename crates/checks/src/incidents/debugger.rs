//! Holds a thread for `--gdb`, then stops it under the debugger where its error is.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use seamsan_platform::arch::{self, SignalFrame};
use seamsan_platform::os::{self, Descriptor, is_traced};
use seamsan_platform::sys;
use seamsan_process::{copies, run};
use seamsan_wire::ERROR_STATUS;

/// The thread that was sent back to its faulting instruction, or zero.
static SHOWING: AtomicU32 = AtomicU32::new(0);
static STOPS_AFTERWARDS: AtomicBool = AtomicBool::new(false);

/// Returns true once a debugger has attached, or false if the run ends first.
pub fn wait() -> bool {
    allow_tracer(libc::PR_SET_PTRACER_ANY as usize);
    while !is_traced() && Descriptor::open(run::folder(), libc::O_DIRECTORY).is_ok() {
        os::sleep(50_000);
    }
    allow_tracer(0);
    is_traced()
}

/// Yama lets only a process's ancestors attach unless it says otherwise.
fn allow_tracer(who: usize) {
    // SAFETY: the call takes no pointer.
    let _ = unsafe { sys::call(libc::SYS_prctl, [libc::PR_SET_PTRACER as usize, who]) };
}

/// Leaves the signal handler with the page still closed, so that the instruction faults again before the debugger.
///
/// # Safety
/// No frame inside the handler may hold a lock.
pub unsafe fn show_fault(fault: SignalFrame, stop: bool) -> ! {
    if let Some(copy) = copies::of_code_at(fault.pc()) {
        copy.withdraw();
    }
    STOPS_AFTERWARDS.store(stop, Relaxed);
    SHOWING.store(os::tid(), Relaxed);
    // SAFETY: as the caller promised.
    unsafe { fault.resume() }
}

/// Whether a fault is the one that [`show_fault`] repeated. Its verdict is carried out now.
pub fn has_shown_fault() -> bool {
    let has_shown = SHOWING.compare_exchange(os::tid(), 0, Relaxed, Relaxed).is_ok();
    if has_shown && STOPS_AFTERWARDS.load(Relaxed) {
        os::exit(ERROR_STATUS);
    }
    has_shown
}

/// For an error that is a call, such as a bad free: the debugger stops inside it.
pub fn show_call(stop: bool) {
    arch::trap();
    if stop {
        os::exit(ERROR_STATUS);
    }
}
