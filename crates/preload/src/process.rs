//! The life of a watched process: start, fork and exit.

use alloc::{boxed::Box, vec::Vec};
use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_heap::guarded;
use seamsan_heap::{layout, sys};
use seamsan_wire::{Message, counter};

use crate::modules::{self, early};
use crate::{allocator, epoch, hooks, leaks, os, signals, supervisor, thread};

static STARTED: AtomicBool = AtomicBool::new(false);
static PID: AtomicU32 = AtomicU32::new(0);

/// It has a page of its own, which the kernel empties in the child of any fork.
#[repr(align(4096))]
struct Generation(AtomicU32);

static GENERATION: Generation = Generation(AtomicU32::new(0));
static LAST_GENERATION: AtomicU32 = AtomicU32::new(0);
static FORKING_THREAD: AtomicUsize = AtomicUsize::new(0);
/// The generation that [`PID`] belongs to.
static KNOWN_GENERATION: AtomicU32 = AtomicU32::new(0);
static WAS_FORK_UNSEEN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn __register_atfork(
        prepare: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        module: *const c_void,
    ) -> i32;
    fn __cxa_atexit(function: unsafe extern "C" fn(), argument: usize, module: *const c_void) -> i32;
    fn __cxa_at_quick_exit(function: unsafe extern "C" fn(), module: *const c_void) -> i32;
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
    early::relocate_if_early();
    start_relocated();
}

#[inline(never)]
fn start_relocated() {
    if layout::is_taken() {
        os::write_error(
            b"seamsan: something else, perhaps a sanitizer, has mapped the addresses that its heap needs\n",
        );
        os::exit(125);
    }
    let page = &raw const GENERATION as usize;
    // SAFETY: the page holds nothing else, and zero is valid there.
    let _ = unsafe { sys::advise(page..page + layout::PAGE, libc::MADV_WIPEONFORK) };
    KNOWN_GENERATION.store(generation(), Relaxed);
    PID.store(os::pid(), Relaxed);
    signals::install();
    supervisor::join_run();
    let settings = supervisor::settings();
    allocator::configure(settings);
    report_start();
    modules::refresh();
    hooks::start();
    // SAFETY: all take functions that live as long as the process. Registered first, the fork handler runs before
    // the program's, and the exit handlers after all of its own.
    unsafe {
        __register_atfork(before_fork, reopen_signals, after_fork_in_child, core::ptr::null());
        __cxa_atexit(hooks::exit::after_destructors, 0, core::ptr::null());
        __cxa_at_quick_exit(hooks::exit::after_quick_handlers, core::ptr::null());
    }
}

fn report_start() {
    // A child may no longer see /proc.
    static PROGRAM: OnceBox<Vec<u8>> = OnceBox::new();
    let program = PROGRAM.get_or_init(|| Box::new(os::read_link(c"/proc/self/exe")));
    supervisor::ask(&Message::Started { program: program.clone() });
}

/// The run does not end before the child has made itself known, even if the parent ends at once.
pub fn forking() {
    supervisor::count(counter::FORKS_BEGUN, 1);
}

/// A handler that ran in the child before it is known might never return.
pub extern "C" fn before_fork() {
    // The C library's own two signals stay open, since this thread may yet wait for a lock.
    let held_back = !(signals::NEVER_BLOCKED | signals::bit(32) | signals::bit(33));
    thread::current().mask_before_fork.set(signals::change_kernel_mask(libc::SIG_BLOCK, held_back));
    forking();
}

pub extern "C" fn reopen_signals() {
    signals::change_kernel_mask(libc::SIG_SETMASK, thread::current().mask_before_fork.get());
}

pub extern "C" fn after_fork_in_child() {
    forked();
    reopen_signals();
}

pub fn forked() {
    // Some kernels and emulators do not empty the page.
    GENERATION.0.store(0, Relaxed);
    begin_as_child();
    supervisor::count(counter::FORKS_ENDED, 1);
}

fn begin_as_child() {
    KNOWN_GENERATION.store(generation(), Relaxed);
    WAS_FORK_UNSEEN.store(false, Relaxed);
    PID.store(os::pid(), Relaxed);
    epoch::forked();
    guarded::forked();
    thread::forked();
    leaks::forked();
    report_start();
}

/// Tells this process's memory from the copies that it came from. It is never zero, and `vfork` does not change it.
pub fn generation() -> u32 {
    match GENERATION.0.load(Relaxed) {
        0 => {
            let generation = LAST_GENERATION.fetch_add(1, Relaxed) + 1;
            FORKING_THREAD.store(os::thread_pointer(), Relaxed);
            GENERATION.0.compare_exchange(0, generation, Relaxed, Relaxed).err().unwrap_or(generation)
        }
        generation => generation,
    }
}

/// The thread pointer of the one thread with which this generation began.
pub fn forking_thread() -> usize {
    FORKING_THREAD.load(Relaxed)
}

/// For when the kernel can't be asked.
pub fn known_pid() -> u32 {
    PID.load(Relaxed)
}

/// False in a child of `vfork`, which borrows its parent's memory and must leave it as it is.
pub fn owns_memory() -> bool {
    if STARTED.load(Relaxed) && KNOWN_GENERATION.load(Relaxed) != generation() {
        begin_as_child();
        WAS_FORK_UNSEEN.store(true, Relaxed);
    }
    PID.load(Relaxed) == os::pid()
}

/// Runs before the last checks.
pub fn ending() {
    if WAS_FORK_UNSEEN.load(Relaxed) && supervisor::settings().check_leaks {
        supervisor::unwatched(
            "leaks went unchecked in a process: it was forked past the C library, so its blocks look like its parent's",
        );
    }
}
