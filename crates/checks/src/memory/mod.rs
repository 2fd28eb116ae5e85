//! Tells the supervisor now and then what the process holds. The history is kept there, and so outlasts a kill.

mod census;
mod holders;

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_platform::arch::{BlockedCall, Caller, SignalFrame};
use seamsan_process::modules::Whose;
use seamsan_process::{run, stacks};
use seamsan_wire::memory::{SiteFacts, Snapshot, TICK_MILLISECONDS, Wishes};
use seamsan_wire::{Message, Reply};

use crate::families::{Family, Role};
use crate::{leaks, life, thread};
use census::Count;

/// The least wait between two counts in ticks, and how many records one more tick pays for. At 5 ns a record, the first
/// pair costs 0.5% of the time and the second 2.5%.
const SELDOM: (u64, usize) = (500 / TICK_MILLISECONDS, 20_000);
const OFTEN: (u64, usize) = (1, 100_000);
/// The rule for growth judges eighths of a life, so the counts of an older process may lie further apart.
const COUNTS_PER_LIFE: u64 = 24;
/// A snapshot finds the holders of so many sites.
const TRACED_SITES: usize = 10;

/// The tick of the next count.
static DUE: AtomicU64 = AtomicU64::new(u64::MAX);
/// The tick at which the process began.
static BEGUN: AtomicU64 = AtomicU64::new(0);

fn plan_next(work: usize) {
    let (least, records_per_tick) = if run::settings().profiles { OFTEN } else { SELDOM };
    let for_age = (run::ticks().saturating_sub(BEGUN.load(Relaxed)) / COUNTS_PER_LIFE).min(SELDOM.0);
    DUE.store(run::ticks() + for_age.max(least + (work / records_per_tick) as u64), Relaxed);
}

pub fn start() {
    crate::signals::requests::answer_by(take_snapshot);
    begin();
}

/// A child of `fork` calls it too, since a count may have been under way.
pub fn begin() {
    BEGUN.store(run::ticks(), Relaxed);
    plan_next(0);
}

/// For the slow path of an allocation.
#[inline]
pub(crate) fn count_if_due(family: &Family, caller: Caller) {
    if run::ticks() >= DUE.load(Relaxed) {
        count(family, caller);
    }
}

#[cold]
fn count(family: &Family, caller: Caller) {
    let thread = thread::current();
    // A runtime can't name its frames while its own compiler or collector is at work.
    let is_good_moment = family.role != Role::General || stacks::whose_code_at(caller.cursor().pc) != Whose::Internal;
    if !is_good_moment || thread.is_in_checker() || thread.is_in_pool() || crate::signals::is_on_small_stack() {
        return;
    }
    let due = DUE.load(Relaxed);
    if due > run::ticks() || !life::owns_memory() || DUE.compare_exchange(due, u64::MAX, Relaxed, Relaxed).is_err() {
        return;
    }
    thread.in_checker(|| {
        let count = census::take();
        if let Some(Reply::Wishes(wishes)) = run::ask(&Message::Census(count.census()))
            && !wishes.sites.is_empty()
        {
            run::ask(&Message::Sites(facts(&count, &wishes, true)));
        }
        plan_next(count.work);
    });
}

fn facts(count: &Count, Wishes { sites, with_holders }: &Wishes, may_ask_runtimes: bool) -> Vec<SiteFacts> {
    let traced = &sites[..sites.len().min(TRACED_SITES)];
    let mut holders = if *with_holders { holders::find(traced, may_ask_runtimes) } else { Default::default() };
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
        let census = count.census();
        let wishes = Wishes { sites: census.sites.iter().map(|held| held.site).collect(), with_holders: true };
        (census, facts(&count, &wishes, false))
    });
    let lost = seamsan_platform::os::keeping_errno(|| leaks::lost_at_signal(frame)).map_err(Into::into);
    thread.in_checker(|| run::ask(&Message::Snapshot(Box::new(Snapshot { census, sites, lost }))));
    if let Some(call) = BlockedCall::parse(&call).filter(|_| frame.has_interrupted_call()) {
        call.restart(frame);
    }
}
