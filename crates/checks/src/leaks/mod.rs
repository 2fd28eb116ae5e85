//! The checks at the end of a process or a test: a sweep for damage that no free would find, and a scan for lost blocks.

mod after_test;
mod before_verdict;
mod counting;
mod damage;
mod marking;
pub(crate) mod roots;
mod shutdown;

use alloc::{collections::BTreeMap, format, vec::Vec};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_heap::{Damage, Epoch};
use seamsan_platform::arch::{Cursor, SignalFrame};
use seamsan_platform::identity::Generation;
use seamsan_platform::memory::peek;
use seamsan_process::run;
use seamsan_process::stacks::{self, Path};

use crate::runtimes::RUNTIMES;
use crate::world::{self, Afterwards};
use crate::{epoch, incidents, life, linkage, production, signals, test_runs, thread};
use seamsan_wire::{LostBlocks, Message, counter};

pub use after_test::{check_after_last_test, check_after_test};
pub use before_verdict::check_before_verdict;
use marking::Lost;
use roots::Scanner;
pub use shutdown::keep_reachable_blocks;

/// The generation that has had its check at exit.
static CHECKED: AtomicU32 = AtomicU32::new(0);

/// `live_stack` is the lowest address of this thread's stack that still matters.
pub fn check_at_exit(live_stack: usize, cursor: Cursor, abrupt: bool) {
    check_last(Scanner::Called { live_stack }, cursor, abrupt);
}

/// The process is about to die of the signal.
pub fn check_at_signal(frame: SignalFrame) {
    check_last(Scanner::Interrupted { context: frame.context() }, Cursor::interrupted(frame.context(), peek), true);
}

/// What the process has lost so far. It goes on afterwards.
pub fn lost_at_signal(frame: SignalFrame) -> Result<Vec<LostBlocks>, &'static str> {
    let caller = Scanner::Interrupted { context: frame.context() };
    let find = |threads: &[_]| (marking::find_lost(caller, threads, epoch::first(), false), marking::clear_marks()).0;
    let lost = world::stopped(Afterwards::GoOn, find)??;
    Ok(thread::current().in_checker(|| join_short_stacks(lost).iter().map(describe).collect()))
}

fn check_last(caller: Scanner, cursor: Cursor, abrupt: bool) {
    let generation = Generation::current().number();
    if !life::owns_memory() || run::folder().is_empty() || CHECKED.swap(generation, Relaxed) == generation {
        return;
    }
    let thread = thread::current();
    // A signal handler is leaving from the middle of an allocation.
    if thread.is_in_pool() || thread.is_in_checker() {
        return thread.count_blocks();
    }
    if run::settings().profiles {
        thread.in_checker(|| run::ask(&Message::Ending));
    }
    run::count(counter::THREADED, seamsan_platform::os::has_other_threads().into());
    signals::reclaim_faults();
    linkage::check_at_exit();
    let scan = Scan { caller, cursor, afterwards: Afterwards::Exit, first_epoch: epoch::first() };
    scan.run(|lost| Message::Leaks { lost, abrupt, test: test_runs::hint() });
}

/// A look at the whole heap.
#[derive(Clone, Copy)]
struct Scan {
    caller: Scanner,
    cursor: Cursor,
    afterwards: Afterwards,
    /// Older blocks count as reachable.
    first_epoch: Epoch,
}

impl Scan {
    fn run(self, message: impl FnOnce(Vec<LostBlocks>) -> Message) {
        let wanted = run::settings().check_leaks;
        let is_worth_it = production::is_worth_a_leak_scan();
        let may_call_runtimes = is_worth_it && matches!(self.caller, Scanner::Called { .. });
        RUNTIMES.all().filter(|_| wanted && may_call_runtimes).for_each(|runtime| runtime.prepare_leak_scan());
        let checked = world::stopped(self.afterwards, |threads| {
            thread::count_all_blocks();
            let (damage, has_own_blocks) = self.sweep();
            let find = || {
                shutdown::outcome()?;
                marking::find_lost(self.caller, threads, self.first_epoch, self.afterwards == Afterwards::Exit)
            };
            let lost = wanted.then(|| if has_own_blocks && is_worth_it { find() } else { Ok(Vec::new()) });
            if self.afterwards == Afterwards::GoOn {
                marking::clear_marks();
            }
            (damage, lost)
        });
        let unstopped = |reason| (damage::confirmed(self.sweep().0), wanted.then_some(Err(reason)));
        let (damage, lost) = checked.unwrap_or_else(unstopped);
        damage::report(damage, self.cursor);
        match lost {
            Some(Ok(lost)) => thread::current().in_checker(|| {
                let is_news = |lost: &Lost| self.afterwards == Afterwards::Exit || may_be_error(lost);
                run::ask(&message(join_short_stacks(lost).iter().filter(|lost| is_news(lost)).map(describe).collect()));
            }),
            // The scan at exit makes up for one that a test went without.
            Some(Err(reason)) if self.afterwards == Afterwards::Exit => {
                run::unwatched(&format!("leaks went unchecked in a process: {reason}"));
            }
            _ => {}
        }
    }

    /// Returns the damage, and whether any live block is to be judged. A test has looked at its own damage already, and
    /// must not be charged with that of others.
    fn sweep(self) -> (Vec<Damage>, bool) {
        let (mut found, mut has_own_blocks) = (Vec::new(), self.afterwards == Afterwards::GoOn);
        if self.afterwards == Afterwards::Exit {
            seamsan_heap::for_each_block(|block| {
                has_own_blocks |= block.is_live() && block.epoch >= self.first_epoch;
                damage::note(&mut found, &block);
            });
        }
        (found, has_own_blocks)
    }
}

fn site_of(lost: &Lost) -> Path {
    stacks::site_of(Path::from_id(lost.sample.alloc_stack))
}

fn may_be_error(lost: &Lost) -> bool {
    let authors = stacks::authors_of(site_of(lost));
    lost.culprit.is_some() || authors.own_native || authors.own_line || run::settings().all_leaks
}

/// Most blocks of a busy site have only that site for a stack. They count towards its whole stack that lost the most.
fn join_short_stacks(lost: Vec<Lost>) -> Vec<Lost> {
    let (short, mut whole): (Vec<_>, Vec<_>) =
        lost.into_iter().partition(|lost| lost.culprit.is_none() && site_of(lost).id() == lost.sample.alloc_stack);
    whole.sort_by_key(|lost| (lost.culprit.is_some(), lost.count));
    let largest: BTreeMap<_, _> =
        whole.iter().enumerate().map(|(index, lost)| ((site_of(lost), lost.epoch), index)).collect();
    for lost in short {
        match largest.get(&(site_of(&lost), lost.epoch)) {
            Some(&index) => whole[index].absorb(&lost),
            None => whole.push(lost),
        }
    }
    if production::is_on() {
        let mut counts = BTreeMap::<_, u64>::new();
        whole.iter().for_each(|lost| *counts.entry(site_of(lost)).or_default() += lost.count);
        whole.retain(|lost| counts[&site_of(lost)] >= production::FEWEST_LOST);
    }
    whole
}

fn describe(lost: &Lost) -> LostBlocks {
    LostBlocks {
        sample: incidents::describe_block(&lost.sample),
        site: stacks::inner_site(site_of(lost)).id(),
        epoch: lost.epoch,
        count: lost.count,
        bytes: lost.bytes,
        indirect_bytes: lost.indirect_bytes,
        blame: lost
            .culprit
            .clone()
            .or_else(|| RUNTIMES.all().find_map(|it| it.culprit(Some(&lost.sample))))
            .map(incidents::describe_culprit),
    }
}
