//! The life of a watched process: start, fork and exit.

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use seamsan_heap::{guarded, layout};
use seamsan_wire::Message;

use crate::{allocator, epoch, hooks, leaks, modules, os, signals, supervisor, thread};

static STARTED: AtomicBool = AtomicBool::new(false);
static PID: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn __register_atfork(prepare: usize, parent: usize, child: extern "C" fn(), module: *const c_void) -> i32;
    fn __cxa_atexit(function: unsafe extern "C" fn(), argument: usize, module: *const c_void) -> i32;
}

pub extern "C" fn construct() {
    thread::current();
    modules::announce_ready();
}

/// Runs before the first allocation, when the process has one thread.
pub fn start() {
    if STARTED.swap(true, Relaxed) {
        return;
    }
    if layout::is_taken() {
        os::write_error(
            b"seamsan: something else, perhaps a sanitizer, has mapped the addresses that its heap needs\n",
        );
        os::exit(125);
    }
    PID.store(os::pid(), Relaxed);
    signals::install();
    supervisor::join_run();
    let settings = supervisor::settings();
    allocator::configure(settings);
    report_start();
    modules::refresh();
    hooks::start();
    // SAFETY: both take functions that live as long as the process. Registered first, the fork handler runs before
    // the program's, and the exit handler after every destructor.
    unsafe {
        __register_atfork(0, 0, forked, core::ptr::null());
        __cxa_atexit(hooks::exit::after_destructors, 0, core::ptr::null());
    }
}

fn report_start() {
    supervisor::ask(&Message::Started { program: os::read_link(c"/proc/self/exe") });
}

extern "C" fn forked() {
    PID.store(os::pid(), Relaxed);
    epoch::forked();
    guarded::forked();
    thread::forked();
    leaks::forked();
    report_start();
}

/// False in a child of `vfork`, which borrows its parent's memory and must leave it as it is.
pub fn owns_memory() -> bool {
    PID.load(Relaxed) == os::pid()
}
