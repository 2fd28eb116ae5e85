//! The life of a watched process: start, fork and exit.

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use seamsan_heap::{guarded, layout, pooled};
use seamsan_wire::Message;

use crate::{allocator, hooks, leaks, modules, os, signals, supervisor, thread};

static STARTED: AtomicBool = AtomicBool::new(false);
static PID: AtomicU32 = AtomicU32::new(0);
#[unsafe(link_section = ".data.hot")]
static EPOCH: AtomicU32 = AtomicU32::new(0);
static FIRST_EPOCH: AtomicU32 = AtomicU32::new(0);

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
    if settings.survivable {
        pooled::keep_freed_contents();
    }
    configure_guards(settings.survivable);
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

pub fn configure_guards(keep_contents: bool) {
    let settings = supervisor::settings();
    guarded::configure(guarded::Options {
        guard_before: settings.guard_before,
        use_mprotect: settings.use_mprotect,
        keep_contents,
        opens_ahead: settings.thorough,
        max_small_blocks: settings.max_guarded,
        max_mappings: settings.max_mappings,
    });
}

fn report_start() {
    supervisor::ask(&Message::Started { program: os::read_link(c"/proc/self/exe") });
}

extern "C" fn forked() {
    PID.store(os::pid(), Relaxed);
    FIRST_EPOCH.store(next_epoch(), Relaxed);
    guarded::forked();
    thread::forked();
    leaks::forked();
    report_start();
}

/// False in a child of `vfork`, which borrows its parent's memory and must leave it as it is.
pub fn owns_memory() -> bool {
    PID.load(Relaxed) == os::pid()
}

pub fn is_inherited(epoch: u32) -> bool {
    epoch < FIRST_EPOCH.load(Relaxed)
}

/// The leak scan takes the top two bits of an epoch, and some epochs are kept for forks.
pub fn has_epochs_left() -> bool {
    epoch() < (1 << (seamsan_heap::EPOCH_BITS - 2)) - 100_000
}

pub fn next_epoch() -> u32 {
    EPOCH.fetch_add(1, Relaxed) + 1
}

/// Tells when a block was allocated. It moves on at a fork, and at each end of a test.
#[inline(always)]
pub fn epoch() -> u32 {
    EPOCH.load(Relaxed)
}
