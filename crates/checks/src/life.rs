//! Makes a process known to the run, when it starts and after each kind of fork.

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_platform::{identity, os};
use seamsan_process::run;
use seamsan_wire::scene::ThreadedFork;
use seamsan_wire::{Message, counter};

use crate::{epoch, linkage, thread, workers};

static WAS_FORK_UNSEEN: AtomicBool = AtomicBool::new(false);

pub fn report_start(fork: Option<ThreadedFork>) {
    // A child may no longer see /proc.
    static PROGRAM: OnceBox<Vec<u8>> = OnceBox::new();
    let program = PROGRAM.get_or_init(|| Box::new(os::read_link(c"/proc/self/exe")));
    run::ask(&Message::Started { program: program.clone(), fork });
}

/// The run does not end before the child has made itself known, even if the parent ends at once.
pub fn forking() {
    run::count(counter::FORKS_BEGUN, 1);
}

pub fn forked(fork: Option<ThreadedFork>) {
    identity::begin_generation();
    begin_as_child(fork);
    run::count(counter::FORKS_ENDED, 1);
}

fn begin_as_child(fork: Option<ThreadedFork>) {
    identity::remember();
    WAS_FORK_UNSEEN.store(false, Relaxed);
    epoch::forked();
    thread::forked();
    workers::become_worker();
    linkage::forked();
    report_start(fork);
}

/// False in a child of `vfork`, which borrows its parent's memory and must leave it as it is.
pub fn owns_memory() -> bool {
    if identity::has_forked_unseen() {
        begin_as_child(None);
        WAS_FORK_UNSEEN.store(true, Relaxed);
    }
    identity::is_remembered()
}

/// Runs before the last checks.
pub fn ending() {
    if WAS_FORK_UNSEEN.load(Relaxed) && run::settings().check_leaks {
        run::unwatched(
            "leaks went unchecked in a process: it was forked past the C library, so its blocks look like its parent's",
        );
    }
}
