//! Sends what went wrong to the supervisor, and stops the process if that is the verdict.

mod debugger;
pub mod last_words;
mod scene;
mod threads;

use alloc::{boxed::Box, string::String, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_heap::layout::{GUARDED, page_floor, page_size};
use seamsan_heap::{Block, Damage, guarded};
use seamsan_platform::arch::{Cursor, SignalFrame};
use seamsan_platform::lock::Lock;
use seamsan_platform::{memory, os};
use seamsan_process::run;
use seamsan_process::runtimes::FRAMES;
use seamsan_process::stacks::{self, Path, Reach};
use seamsan_process::tables::{self, Table, hash};

use crate::families::{BlockKind, Family, NEW_ARRAY};
use crate::runtimes::{Culprit, RUNTIMES};
use crate::{epoch, life, test_runs, thread, workers};
use seamsan_wire::{
    Blame, CallProblem, Cause, ERROR_STATUS, Frame, FreeProblem, Incident, Message, Reply, Stack, counter,
};

pub(crate) use threads::{name_of_thread, note_free};

/// Held from a report to its verdict, so that threads which fault together give one report.
static REPORTING: Lock<()> = Lock::new(());
static AFTER_ERROR: AtomicBool = AtomicBool::new(false);

/// For each incident that the supervisor has had, one more than the counter for its repeats.
static KNOWN: Table<256> = Table::new();

/// And the number of the text of its exception, if it is to raise one.
static EXCEPTIONS: Table<16> = Table::new();

pub(crate) fn has_gone_on_after_error() -> bool {
    AFTER_ERROR.load(Relaxed)
}

/// Says whether a block only seems to go to the wrong function, which is given by name and by its caller.
pub type Excuse = fn(&Block, &str, Cursor) -> bool;

static MISMATCH_EXCUSE: OnceBox<Excuse> = OnceBox::new();

pub fn excuse_mismatches_by(excuse: Excuse) {
    let _ = MISMATCH_EXCUSE.set(Box::new(excuse));
}

/// One call of `free` can meet several bugs, and none is a repeat of another.
#[derive(Clone, Copy, Hash)]
enum Sort {
    Access,
    Damage {
        is_before: bool,
    },
    Free(FreeProblem),
    /// With the other thread's instruction.
    Race(usize),
}

/// The blocks whose damage was reported as it was done, by a hash.
fn written_entry(block: &Block) -> (&'static AtomicU64, u64) {
    static WRITTEN: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
    let name = hash((block.start, block.alloc_stack, block.size));
    (&WRITTEN[name as usize % WRITTEN.len()], name)
}

/// The process goes on after an access to this range was reported. It must not fault, or be reported again as damage.
pub fn let_pass(block: &Block, range: Range<usize>, is_write: bool) {
    if is_write {
        let (entry, name) = written_entry(block);
        entry.store(name, Relaxed);
    }
    if GUARDED.contains(&range.start) {
        let is_closed = |page: &usize| !block.is_live() || !guarded::pages_of(block).contains(page);
        let pages = (page_floor(range.start)..range.end.min(block.end() + page_size())).step_by(page_size());
        pages.filter(is_closed).for_each(|page| _ = guarded::allow_access(page.max(range.start)));
    }
}

#[cold]
pub fn damage(damage: Damage, cursor: Cursor) {
    let (entry, name) = written_entry(&damage.block);
    if entry.load(Relaxed) == name {
        return;
    }
    let sort = Sort::Damage { is_before: damage.address < damage.block.start };
    report_as(sort, Some(damage.block), cursor, None, || Cause::Damage { address: damage.address as u64 });
}

#[cold]
pub fn bad_free(address: usize, function: &str, problem: FreeProblem, block: Option<Block>, cursor: Cursor) {
    let is_explained = |block| {
        thread::current().in_checker(|| MISMATCH_EXCUSE.get().is_some_and(|excuse| excuse(&block, function, cursor)))
    };
    if problem == FreeProblem::WrongFamily && block.is_some_and(is_explained) {
        return;
    }
    let cause = || Cause::Free { address: address as u64, function: function.into(), problem };
    report_as(Sort::Free(problem), block, cursor, None, cause);
}

#[cold]
pub fn bad_call(function: &str, cursor: Cursor, problem: impl FnOnce() -> CallProblem) {
    report(None, cursor, None, || Cause::Call { function: function.into(), problem: problem() });
}

/// Returns if the process is to go on.
pub fn report(block: Option<Block>, cursor: Cursor, signal: Option<SignalFrame>, cause: impl FnOnce() -> Cause) {
    report_as(Sort::Access, block, cursor, signal, cause);
}

pub(crate) fn report_pair(block: Option<Block>, cursor: Cursor, other: usize, cause: impl FnOnce() -> Cause) {
    report_as(Sort::Race(other), block, cursor, None, cause);
}

fn report_as(
    sort: Sort,
    block: Option<Block>,
    cursor: Cursor,
    signal: Option<SignalFrame>,
    cause: impl FnOnce() -> Cause,
) {
    let mut cause = Some(cause);
    thread::current().with_room(|| {
        if let Some(cause) = cause.take() {
            send(sort, block, cursor, signal, cause);
        }
    });
}

#[inline(never)]
fn send(sort: Sort, block: Option<Block>, cursor: Cursor, signal: Option<SignalFrame>, cause: impl FnOnce() -> Cause) {
    if signal.is_some() && debugger::has_shown_fault() {
        return;
    }
    let (thread, now) = (thread::current(), threads::microseconds());
    // Whatever has gone wrong in the checker would do so again.
    let is_nested = thread.is_in_checker();
    let gather = if is_nested { |_: &_| Default::default() } else { scene::gather_all };
    let stack = thread.recorder.whole(cursor, Path::ROOT, Reach::Incident);
    let (mut must_exit, mut exception) = (false, None);
    let held = thread.in_checker(|| {
        // The thread that reports may have to stop this one.
        let _guard = REPORTING.lock_with(|nap| if is_nested { nap() } else { thread.while_idle(nap) });
        let history = block.map(|block| (stacks::site_of(Path::from_id(block.alloc_stack)).id(), block.is_live()));
        let name = hash((sort, stack.id(), history, epoch::current()));
        let known = KNOWN.value(name);
        exception = run::settings().raises.then(|| EXCEPTIONS.value(name)).flatten();
        if let Some(repeats) = known.and_then(|known| known.load(Relaxed).checked_sub(1)) {
            run::count(counter::REPEATS + repeats as usize, 1);
            return None;
        }
        thread.count_blocks();
        run::count(counter::THREADED, os::has_other_threads().into());
        let cause = cause();
        let incident = Incident { scene: gather(&cause), ..describe_incident(cause, block, stack, now) };
        let is_fault = matches!(&incident.cause, Cause::Signal(signal) if signal.code > 0);
        let Some(Reply::Verdict(verdict)) = run::ask(&Message::Incident(Box::new(incident))) else {
            run::count(counter::UNDELIVERED, 1);
            return None;
        };
        let is_debugged = verdict.hold && debugger::wait();
        if verdict.stop && !is_debugged && !(life::owns_memory() && workers::spare()) {
            // A child of `vfork` must not leave its parent with the lock held.
            must_exit = true;
            if !life::owns_memory() {
                return None;
            }
            withdraw_fault();
            test_runs::programs::show_errors(false);
            os::exit(ERROR_STATUS);
        }
        AFTER_ERROR.fetch_or(verdict.is_error, Relaxed);
        if let Some((exception, message)) = exception.zip(verdict.exception) {
            exception.store(tables::keep_text(message.as_bytes()).unwrap_or(0), Relaxed);
        }
        if let Some((known, repeats)) = known.zip(verdict.repeats) {
            known.store(repeats + 1, Relaxed);
        }
        is_debugged.then_some((signal.filter(|_| is_fault), verdict.stop))
    });
    match held {
        // SAFETY: no lock is held any more.
        Some((Some(fault), stop)) => unsafe { debugger::show_fault(fault, stop) },
        Some((None, stop)) => debugger::show_call(stop),
        None if must_exit => os::exit(ERROR_STATUS),
        None => {}
    }
    if let Some(message @ [_, ..]) = exception.map(|number| tables::text(number.load(Relaxed))) {
        thread.in_checker(|| RUNTIMES.all().for_each(|runtime| runtime.raise(message)));
    }
}

static HAS_ANNOUNCED_FAULT: AtomicBool = AtomicBool::new(false);

/// Tells the supervisor of a fault that the program's handler is given. It counts only if the process ends in there.
pub(crate) fn announce_fault(cursor: Cursor, cause: impl FnOnce() -> Cause) {
    HAS_ANNOUNCED_FAULT.store(true, Relaxed);
    let thread = thread::current();
    let stack = thread.recorder.whole(cursor, Path::ROOT, Reach::Incident);
    thread.in_checker(|| {
        let (cause, now) = (cause(), threads::microseconds());
        let incident = Incident { scene: scene::gather(&cause), ..describe_incident(cause, None, stack, now) };
        run::ask(&Message::FaultInHandler(Some(Box::new(incident))));
    });
}

/// The handler has returned, or the process ends in an orderly way.
pub fn withdraw_fault() {
    if HAS_ANNOUNCED_FAULT.load(Relaxed) && HAS_ANNOUNCED_FAULT.swap(false, Relaxed) {
        let thread = thread::current();
        thread.signals.stack.on_own(&mut || _ = thread.in_checker(|| run::ask(&Message::FaultInHandler(None))));
    }
}

fn describe_incident(cause: Cause, block: Option<Block>, stack: Path, now: u64) -> Incident {
    let threads = block.and_then(|block| threads::describe(&block, stack, now));
    let stack = stacks::describe(stack);
    let waiting = match stack.frames.iter().any(|frame| matches!(frame, Frame::Managed(_))) {
        true => Vec::new(),
        false => FRAMES.all().flat_map(|runtime| runtime.waiting_frames()).map(Frame::Managed).collect(),
    };
    let is_miscounted = block.map_or(matches!(cause, Cause::Call { .. }), |block| !block.is_live());
    let culprit = RUNTIMES.all().filter(|_| is_miscounted).find_map(|runtime| runtime.culprit(block.as_ref()));
    let block = block.map(|block| {
        let is_behind_cookie = matches!(cause, Cause::Free { address, .. } if address as usize == block.start + 8);
        let has_cookie = is_behind_cookie && block.is_live() && block.family == NEW_ARRAY.number();
        seamsan_wire::Block {
            array_cookie: has_cookie.then(|| memory::peek(block.start) as u64),
            ..describe_block(&block)
        }
    });
    Incident {
        cause,
        block,
        stack,
        waiting,
        threads,
        blame: culprit.map(describe_culprit),
        after_error: AFTER_ERROR.load(Relaxed),
        test: test_runs::hint(),
        scene: Default::default(),
    }
}

pub fn describe_culprit(Culprit { address, callers, deed, cure }: Culprit) -> Blame {
    let frames = stacks::describe_address(address).into_iter().chain(callers.into_iter().map(Frame::Managed)).collect();
    Blame { stack: Stack { frames, ..Stack::default() }, deed, cure }
}

pub fn describe_block(block: &Block) -> seamsan_wire::Block {
    let family = Family::by_number(block.family);
    let free = block.free_stack.map(Path::from_id);
    let description = match free {
        Some(free) => stacks::label_of(free).map(|label| String::from_utf8_lossy(label).into_owned()),
        None => RUNTIMES.all().find_map(|runtime| runtime.describe_block(block)),
    };
    seamsan_wire::Block {
        address: (block.start + family.header) as u64,
        size: block.size.saturating_sub(family.header) as u64,
        guarded: block.guarded,
        kind: if description.is_some() { BlockKind::Object } else { family.kind },
        description: description.unwrap_or_else(|| family.description.into()),
        allocator: family.allocator.into(),
        releaser: family.releaser.into(),
        alloc: stacks::describe(Path::from_id(block.alloc_stack)),
        free: free.map(stacks::describe),
        array_cookie: None,
    }
}
