//! Sets the library up before its first work, which may come before its constructor.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_checks::thread::{self, Thread};
use seamsan_checks::{endings, memory};
use seamsan_checks::{life, mode, signals};
use seamsan_heap::layout;
use seamsan_platform::loader::early;
use seamsan_platform::{identity, os};
use seamsan_process::{modules, run};

use crate::plugins;

pub extern "C" fn construct() {
    start();
    plugins::announce_modules(thread());
}

/// The calling thread's state. A hook that needs any state asks for it first.
#[inline(always)]
pub fn thread() -> &'static Thread {
    #[cold]
    #[inline(never)]
    fn first_call() -> &'static Thread {
        start();
        thread::current()
    }
    thread::existing().unwrap_or_else(first_call)
}

/// The process has one thread at the first call.
fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.swap(true, Relaxed) {
        early::relocate_if_early();
        start_relocated();
    }
}

#[inline(never)]
fn start_relocated() {
    if !layout::fits() {
        os::write_error(
            b"seamsan: its heap needs a kernel with addresses of at least 47 bits, and this one has fewer\n",
        );
        os::exit(125);
    }
    if layout::is_taken() {
        os::write_error(
            b"seamsan: something else, perhaps a sanitizer, has mapped the addresses that its heap needs\n",
        );
        os::exit(125);
    }
    identity::start();
    signals::install();
    run::join();
    mode::configure(run::settings());
    life::report_start(None);
    plugins::before_constructors(|| modules::start(&plugins::Changes));
    memory::start();
    endings::start();
    super::start();
}
