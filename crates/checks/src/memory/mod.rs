//! Tells the supervisor now and then what the process holds. The history is kept there, and so outlasts a kill.

mod census;
mod holders;
mod paths;

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use seamsan_platform::arch::{Caller, SignalFrame};
use seamsan_platform::blocked_call::BlockedCall;
use seamsan_process::modules::Whose;
use seamsan_process::run;
use seamsan_process::stacks::{self, Path};
use seamsan_wire::memory::{Census, SiteFacts, Snapshot, TICK_MILLISECONDS, Wishes};
use seamsan_wire::{Message, Reply};

use crate::families::{Family, Role};
use crate::sampling::POLICY;
use crate::{leaks, life, production, thread};
use census::Count;

/// The least wait between two counts in ticks, and how many records one more tick pays for. At 5 ns a record, the first
/// pair costs 0.5% of the time and the second 2.5%.
const SELDOM: (u64, usize) = (500 / TICK_MILLISECONDS, 20_000);
const OFTEN: (u64, usize) = (1, 100_000);
/// The rule for growth judges eighths of a life, so the counts of an older process may lie further apart.
const COUNTS_PER_LIFE: u64 = 24;
/// A snapshot finds the holders of so many sites.
const TRACED_SITES: usize = 10;
/// To fill so many bytes of fresh memory takes about as long as an allocation.
const BYTES_PER_WORK: usize = 256;
/// A larger block counts for no more work, so that one table or one idle reserve does not make up most of a life.
const MAX_BYTES_OF_WORK: usize = 1 << 20;
/// Each allocation pays for so many records of a count, at most 80 ns. A program that keeps all its blocks is then
/// still counted twice in each eighth of its work.
const RECORDS_PER_WORK: usize = 16;
/// A count costs about as much as so many allocations, however small the heap is.
const LEAST_WORK: u64 = 2048;

/// Whether counts go by the program's work too. Time alone misses a fast program, but costs a default run nothing.
static FOLLOWS_WORK: AtomicBool = AtomicBool::new(false);
/// The work that the sizes of blocks have added to their number.
static BULK: AtomicU64 = AtomicU64::new(0);
/// The tick of the next count, or [`COUNTING`]; and the work at which it comes sooner.
static DUE: AtomicU64 = AtomicU64::new(COUNTING);
static DUE_WORK: AtomicU64 = AtomicU64::new(0);
const COUNTING: u64 = u64::MAX;
/// The tick at which the process began, and the work that it has inherited.
static BEGUN: AtomicU64 = AtomicU64::new(0);
static INHERITED_WORK: AtomicU64 = AtomicU64::new(0);

fn work() -> u64 {
    (POLICY.now() + BULK.load(Relaxed)).saturating_sub(INHERITED_WORK.load(Relaxed))
}

fn plan_next(records: usize, wished_work: u64) {
    DUE_WORK.store(work() + wished_work.max(LEAST_WORK).max((records / RECORDS_PER_WORK) as u64), Relaxed);
    let (least, records_per_tick) = if run::settings().profiles { OFTEN } else { SELDOM };
    let for_age = (run::ticks().saturating_sub(BEGUN.load(Relaxed)) / COUNTS_PER_LIFE).min(SELDOM.0);
    DUE.store(run::ticks() + for_age.max(least + (records / records_per_tick) as u64), Relaxed);
}

pub fn start() {
    crate::signals::requests::answer_by(take_snapshot);
    FOLLOWS_WORK.store(run::settings().profiles, Relaxed);
    begin();
}

/// A child of `fork` calls it too, since a count may have been under way.
pub fn begin() {
    BEGUN.store(run::ticks(), Relaxed);
    INHERITED_WORK.fetch_add(work(), Relaxed);
    plan_next(0, 0);
}

/// For the slow path of an allocation, which every block of more than 1 KiB takes.
#[inline]
pub(crate) fn count_if_due(family: &Family, caller: Caller, site: Path, size: usize) {
    if FOLLOWS_WORK.load(Relaxed) {
        BULK.fetch_add((size.min(MAX_BYTES_OF_WORK) / BYTES_PER_WORK) as u64, Relaxed);
    }
    if is_due(DUE.load(Relaxed)) {
        count(family, caller, site);
    }
}

#[inline]
fn is_due(tick: u64) -> bool {
    run::ticks() >= tick || FOLLOWS_WORK.load(Relaxed) && tick != COUNTING && work() >= DUE_WORK.load(Relaxed)
}

#[cold]
fn count(family: &Family, caller: Caller, site: Path) {
    let thread = thread::current();
    // A runtime can't name its frames while its own compiler or collector is at work.
    let is_running_a_line = || production::is_on() && stacks::authors_of(site).own_line;
    let is_good_moment = family.role != Role::General
        || is_running_a_line()
        || stacks::whose_code_at(caller.cursor().pc) != Whose::Internal;
    if !is_good_moment || thread.is_in_checker() || thread.is_in_pool() || crate::thread::is_on_small_stack() {
        return;
    }
    let due = DUE.load(Relaxed);
    if !is_due(due) || !life::owns_memory() || DUE.compare_exchange(due, COUNTING, Relaxed, Relaxed).is_err() {
        return;
    }
    thread.in_checker(|| {
        let count = census::take();
        let census = Census { is_setting_up: stacks::authors_of(site).sets_up, ..count.census(work()) };
        let Some(Reply::Wishes(wishes)) = run::ask(&Message::Census(census)) else {
            // The supervisor is gone or out of reach, so counts are seldom worth their cost.
            return plan_next(count.records, work());
        };
        if !wishes.sites.is_empty() {
            run::ask(&Message::Sites(facts(&count, &wishes, true)));
        }
        plan_next(count.records, wishes.next_count);
    });
}

fn facts(count: &Count, Wishes { sites, traced, .. }: &Wishes, may_ask_runtimes: bool) -> Vec<SiteFacts> {
    // The holders of a sample lie in the program's own heap, whose blocks are not known.
    let traced = &sites[..if production::is_on() { 0 } else { sites.len().min(*traced) }];
    let mut holders = if traced.is_empty() { Default::default() } else { holders::find(traced, may_ask_runtimes) };
    let facts = |&site| Some(SiteFacts { site, sample: count.describe(site)?, holder: holders.remove(&site) });
    sites.iter().filter_map(facts).collect()
}

/// A thread that is in the middle of something does nothing, and is asked again.
fn take_snapshot(frame: SignalFrame) {
    let thread = thread::current();
    if thread.is_in_pool() || thread.is_in_checker() || !life::owns_memory() {
        return;
    }
    let Some(Reply::Bytes(Some(call))) = thread.in_checker(|| run::ask(&Message::SnapshotBegun)) else { return };
    let (census, sites) = thread.in_checker(|| {
        let count = census::take();
        let census = count.census(work());
        let sites = census.sites.iter().map(|held| held.site).collect();
        let wishes = Wishes { sites, traced: TRACED_SITES, ..Wishes::default() };
        (census, facts(&count, &wishes, false))
    });
    let lost = seamsan_platform::os::keeping_errno(|| leaks::lost_at_signal(frame)).map_err(Into::into);
    thread.in_checker(|| run::ask(&Message::Snapshot(Box::new(Snapshot { census, sites, lost }))));
    if let Some(call) = BlockedCall::parse(&call).filter(|_| frame.has_interrupted_call()) {
        call.restart(frame);
    }
}
