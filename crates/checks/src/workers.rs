//! A worker is a process that another may wait for by other means than its death, as through a queue or a barrier.
//! Stopping it at an error could hang the job. So it goes on, and only its exit status tells.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::mode;

static IS_WORKER: AtomicBool = AtomicBool::new(false);
static WAS_SPARED: AtomicBool = AtomicBool::new(false);

/// For the child of a fork, and a program that a runtime knows to have been started in place of one.
pub fn become_worker() {
    IS_WORKER.store(true, Relaxed);
    WAS_SPARED.store(false, Relaxed);
    mode::expect_to_go_on();
}

/// For an error that would stop the process. Returns whether it goes on all the same.
pub(crate) fn spare() -> bool {
    WAS_SPARED.store(IS_WORKER.load(Relaxed), Relaxed);
    was_spared()
}

pub fn was_spared() -> bool {
    WAS_SPARED.load(Relaxed)
}
