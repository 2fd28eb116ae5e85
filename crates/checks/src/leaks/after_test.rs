//! The check at the end of a test. It looks at the blocks that the test touched, and so costs what the test did. A scan
//! of the whole heap follows only if some may be lost, and when there is time for it.

use alloc::{collections::BTreeMap, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use seamsan_heap::StackId;
use seamsan_platform::arch::SavedRegisters;
use seamsan_platform::blocked_call::Harm;
use seamsan_platform::{os, saving_registers};
use seamsan_process::run;
use seamsan_process::stacks::{self, Path};
use seamsan_wire::{Message, TestEvent};

use super::roots::Scanner;
use super::{Scan, damage};
use crate::epoch;
use crate::world::{self, Afterwards};

/// Scans may take this long at first, and then one part in [`TIME_PER_SCAN_TIME`] of the run.
const FIRST_SCANS_MICROSECONDS: u64 = 300_000;
const TIME_PER_SCAN_TIME: u64 = 20;
/// So many blocks from one site are an error if they are lost, also where a library allocated them.
pub(super) const KEEPS_LOSING: u64 = 4;

static FIRST_TEST: AtomicU32 = AtomicU32::new(u32::MAX);
/// The first epoch that no scan has judged.
static UNJUDGED: AtomicU32 = AtomicU32::new(0);
/// A test has left blocks whose loss might become an error, and has left so many that it would.
static HAS_CANDIDATES: AtomicBool = AtomicBool::new(false);
static HAS_SUSPECTS: AtomicBool = AtomicBool::new(false);
/// When the scans so far are paid for, in microseconds.
static PAID_AT: AtomicU64 = AtomicU64::new(0);

saving_registers!(
    /// Finds the damage that the current test has done. Its leaks are found now or by a later call.
    ///
    /// # Safety
    /// There is no condition; it is written in assembly.
    pub fn check_after_test => on_test
);
saving_registers!(
    /// The same, and finds the leaks that were put off.
    ///
    /// # Safety
    /// As above.
    pub fn check_after_last_test => on_last_test
);

extern "C" fn on_test(_: usize, saved: SavedRegisters) {
    if epoch::has_more() {
        check(saved, false);
    }
}

extern "C" fn on_last_test(_: usize, saved: SavedRegisters) {
    check(saved, true);
}

fn check(saved: SavedRegisters, is_last: bool) {
    let (caller, cursor) = (Scanner::Called { live_stack: saved.start() }, saved.caller().cursor());
    let test = epoch::current();
    FIRST_TEST.fetch_min(test, Relaxed);
    let (mut damaged, mut left) = (Vec::new(), BTreeMap::<StackId, u64>::new());
    seamsan_heap::drain_touched(|block| {
        if block.is_live() && block.epoch == test {
            *left.entry(block.alloc_stack).or_default() += 1;
        }
        damage::note(&mut damaged, &block);
    });
    damage::report(damage::confirmed(damaged), cursor);
    if !run::settings().check_leaks {
        return;
    }
    weigh(left);
    let first = if is_last && (HAS_CANDIDATES.load(Relaxed) || run::settings().all_leaks) && world::wait_for_transfers()
    {
        FIRST_TEST.load(Relaxed)
    } else if HAS_SUSPECTS.load(Relaxed) && has_time() && world::harm_of_a_stop() == Harm::None {
        UNJUDGED.load(Relaxed).max(FIRST_TEST.load(Relaxed))
    } else {
        return;
    };
    let started = now();
    let scan = Scan { caller, cursor, afterwards: Afterwards::GoOn, first_epoch: first.max(epoch::first()) };
    scan.run(|lost| Message::Test(TestEvent::Lost(lost)));
    PAID_AT.store(PAID_AT.load(Relaxed).max(started) + (now() - started) * TIME_PER_SCAN_TIME, Relaxed);
    UNJUDGED.store(test + 1, Relaxed);
    HAS_SUSPECTS.store(false, Relaxed);
    HAS_CANDIDATES.fetch_and(!is_last, Relaxed);
}

/// Goes by the supervisor's rule for which lost blocks are errors, as far as sites tell.
fn weigh(left: BTreeMap<StackId, u64>) {
    let mut by_site = BTreeMap::<Path, u64>::new();
    for (stack, count) in left {
        let site = stacks::site_of(Path::from_id(stack));
        let authors = stacks::authors_of(site);
        if authors.own_native || authors.own_line {
            let sum = by_site.entry(stacks::inner_site(site)).or_default();
            *sum += count;
            HAS_CANDIDATES.store(true, Relaxed);
            HAS_SUSPECTS.fetch_or(authors.own_native || *sum >= KEEPS_LOSING, Relaxed);
        }
    }
}

fn has_time() -> bool {
    PAID_AT.load(Relaxed) <= now() + FIRST_SCANS_MICROSECONDS * TIME_PER_SCAN_TIME
}

fn now() -> u64 {
    os::now().as_micros() as u64
}
