//! What the program can reach as its runtime begins to shut down is no leak. A runtime drops its roots in no order that
//! frees everything, and some free their whole heap unseen. So those blocks are marked then, and keep their marks.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_platform::arch::SavedRegisters;
use seamsan_platform::{os, saving_registers};
use seamsan_process::run;

use super::marking;
use super::roots::Scanner;
use crate::world::{self, Afterwards};
use crate::{life, production, thread};

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

saving_registers!(
    /// For a runtime that is about to drop its roots. It may be called inside `malloc`.
    ///
    /// # Safety
    /// There is no condition; it is written in assembly.
    pub fn keep_reachable_blocks => on_shutdown
);

extern "C" fn on_shutdown(_: usize, saved: SavedRegisters) {
    if !run::settings().check_leaks
        || run::folder().is_empty()
        || !life::owns_memory()
        || !production::is_worth_a_leak_scan()
    {
        return;
    }
    let caller = Scanner::Called { live_stack: saved.start() };
    let mark = || {
        world::wait_for_transfers();
        world::stopped(Afterwards::GoOn, |threads| marking::mark_reachable(caller, threads)).flatten().is_ok()
    };
    HAS_FAILED.store(thread::current().is_in_pool() || !os::keeping_errno(mark), Relaxed);
}

/// An error if the blocks that a runtime has dropped can't be told from leaks.
pub fn outcome() -> Result<(), &'static str> {
    match HAS_FAILED.load(Relaxed) {
        true => Err("its threads could not be stopped as its runtime shut down"),
        false => Ok(()),
    }
}
