//! The check at the end of a test whose runner can't take a pass back. Its leaks fail it only if they are found now.
//! Those that are not, and all blocks of other tests, are left to the scan at exit.

use alloc::{collections::BTreeMap, vec::Vec};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;

use seamsan_heap::{Epoch, StackId};
use seamsan_platform::arch::SavedRegisters;
use seamsan_platform::blocked_call::Harm;
use seamsan_platform::lock::Lock;
use seamsan_platform::{os, saving_registers, sys};
use seamsan_process::run;
use seamsan_process::stacks::{self, Path};
use seamsan_process::tables::Table;
use seamsan_wire::{Message, TestEvent};

use super::after_test::KEEPS_LOSING;
use super::roots::Scanner;
use super::world::{self, Afterwards};
use super::{Scan, damage};
use crate::{epoch, test_runs};

/// A site that has left blocks behind so often, and lost none, most likely is the runner's own or fills a cache.
const SCANS_UNTIL_TRUSTED: u32 = 4;
static CLEAN_SCANS: Table<256> = Table::new();

/// How much time scans get.
struct Terms {
    allowance: Duration,
    /// Beyond that, they get one part in so many of the time since the first check.
    share: u32,
    /// How long one waits for other threads to come to rest, as when their tests end too.
    patience: Duration,
}

const FOR_SUSPECTS: Terms = Terms { allowance: Duration::from_secs(2), share: 5, patience: Duration::from_millis(100) };
const FOR_TRUSTED: Terms = Terms { allowance: Duration::from_millis(300), share: 20, patience: Duration::ZERO };

#[derive(Default)]
struct Checks {
    first: Option<Duration>,
    spent: Duration,
    /// The epoch of the latest check, of the latest that met blocks which may be lost, and of the latest for which
    /// some of those were not from trusted sites. Of tests that overlap, each check meets what the others have left.
    latest: Epoch,
    met_blocks: Epoch,
    met_suspects: Epoch,
}

static CHECKS: Lock<Checks> =
    Lock::new(Checks { first: None, spent: Duration::ZERO, latest: 0, met_blocks: 0, met_suspects: 0 });

saving_registers!(
    /// Finds the damage and the leaks of a test that is about to end.
    ///
    /// # Safety
    /// Its one argument is the test's first epoch.
    pub fn check_before_verdict => on_verdict
);

extern "C" fn on_verdict(began: usize, saved: SavedRegisters) {
    in_turn(|| CHECKS.lock().map(|mut checks| checks.check(began as Epoch, saved)));
}

/// A thread that waits for a [`Lock`] keeps waking, and so would never seem to be at rest.
fn in_turn<T>(run: impl FnOnce() -> T) {
    // It holds the id of the process, so that a forked child finds it free.
    static TURN: AtomicU32 = AtomicU32::new(0);
    let me = os::pid();
    while TURN.swap(me, Acquire) == me {
        sys::wait_while(&TURN, me);
    }
    run();
    TURN.store(0, Release);
    sys::wake_all(&TURN);
}

impl Checks {
    fn check(&mut self, began: Epoch, saved: SavedRegisters) {
        let (caller, cursor, started) =
            (Scanner::Called { live_stack: saved.start() }, saved.caller().cursor(), os::now());
        let first = *self.first.get_or_insert(started);
        let (mut damaged, mut left) = (Vec::new(), BTreeMap::<StackId, u64>::new());
        let unseen = core::mem::replace(&mut self.latest, epoch::current());
        // While no other test has begun or ended, older blocks are not this one's.
        let unseen = if self.latest == began { began } else { unseen };
        seamsan_heap::drain_touched(|block| {
            if block.is_live() && block.epoch >= unseen {
                *left.entry(block.alloc_stack).or_default() += 1;
            }
            damage::note(&mut damaged, &block);
        });
        damage::report(damage::confirmed(damaged), cursor);

        let clean_scans: Vec<_> =
            sites_that_may_lose(left).filter_map(|site| CLEAN_SCANS.value(site.id().into())).collect();
        if !clean_scans.is_empty() {
            self.met_blocks = self.latest;
        }
        if clean_scans.iter().any(|count| count.load(Relaxed) < SCANS_UNTIL_TRUSTED) {
            self.met_suspects = self.latest;
        }
        let terms = if self.met_suspects >= began { FOR_SUSPECTS } else { FOR_TRUSTED };
        let has_time = self.spent < terms.allowance + (started - first) / terms.share;
        if !run::settings().check_leaks || self.met_blocks < began || !has_time {
            return;
        }
        let scan_started = os::now();
        if others_come_to_rest(terms.patience) {
            test_runs::programs::announce_scan(began);
            Scan { caller, cursor, afterwards: Afterwards::GoOn, first_epoch: began }.run(|lost| {
                if lost.is_empty() {
                    clean_scans.iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
                }
                Message::Test(TestEvent::Lost(lost))
            });
        }
        self.spent += os::now() - scan_started;
    }
}

/// Goes by the supervisor's rule for which lost blocks are errors, as far as sites tell.
fn sites_that_may_lose(left: BTreeMap<StackId, u64>) -> impl Iterator<Item = Path> {
    let mut by_site = BTreeMap::<Path, u64>::new();
    for (stack, count) in left {
        *by_site.entry(stacks::site_of(Path::from_id(stack))).or_default() += count;
    }
    let may_lose = |&(site, count): &(Path, u64)| {
        let authors = stacks::authors_of(site);
        authors.own_native || authors.own_line && count >= KEEPS_LOSING || run::settings().all_leaks
    };
    by_site.into_iter().filter(may_lose).map(|(site, _)| site)
}

/// To stop a thread that runs could cut a call of its short. One that sleeps may sleep longer, unless it is a test's.
fn others_come_to_rest(patience: Duration) -> bool {
    let deadline = os::now() + patience;
    let bearable = || if test_runs::programs::has_tests_on_other_threads() { Harm::None } else { Harm::LongerSleep };
    while world::harm_of_a_stop() > bearable() {
        if os::now() >= deadline {
            return false;
        }
        os::sleep(500);
    }
    true
}
