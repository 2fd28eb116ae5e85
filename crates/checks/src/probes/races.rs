//! Catches two threads in the act. Now and then a thread sets a watchpoint on what it is about to write, and sleeps. Another
//! that is about to touch those bytes meanwhile is racing with it, whatever locks there are.

use alloc::boxed::Box;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use seamsan_platform::arch::{countdown, thread_pointer};
use seamsan_platform::os;
use seamsan_process::copies::{self, Copy};
use seamsan_process::stacks::{self, Path, Reach};
use seamsan_process::tables::{Table, hash};
use seamsan_wire::image::{Purpose, Question};
use seamsan_wire::{Cause, Race, RaceSide};

use super::Access;
use crate::{incidents, thread, variables};

/// A thread sets a watchpoint after so many writes, which take about as long as its sleep.
const INTERVAL: usize = 1 << 15;
/// An instruction's first write counts for a whole interval, and after each watchpoint its writes count for so much
/// less. So code that seldom runs is watched too.
const DECAY: usize = 8;
/// The kernel makes about 50 µs of it. To sleep and not to spin lets the other thread have the processor.
const SLEEP_MICROSECONDS: u32 = 1;
/// How many sleeps a thread waits for the stack of the one that it has caught, and that one for the verdict.
const PATIENCE: usize = 20_000;

const IDLE: u32 = 0;
const BEING_SET: u32 = 1;
const SET: u32 = 2;
const HIT: u32 = 3;
/// The other side is filled in.
const TOLD: u32 = 4;

struct Side {
    thread: AtomicUsize,
    address: AtomicUsize,
    length: AtomicUsize,
    instruction: AtomicUsize,
    question: AtomicU32,
}

impl Side {
    const fn new() -> Self {
        let [thread, address, length, instruction] = [const { AtomicUsize::new(0) }; 4];
        Self { thread, address, length, instruction, question: AtomicU32::new(0) }
    }

    fn take(&self, access: &Access) {
        self.thread.store(thread_pointer(), Relaxed);
        self.address.store(access.address, Relaxed);
        self.length.store(access.length, Relaxed);
        self.instruction.store(access.instruction(), Relaxed);
        self.question.store(access.question.to_word(), Relaxed);
    }

    fn question(&self) -> Question {
        Question::from_word(self.question.load(Relaxed))
    }

    fn is_this_thread(&self) -> bool {
        self.thread.load(Relaxed) == thread_pointer()
    }
}

/// A process has one watchpoint at a time.
static STATE: AtomicU32 = AtomicU32::new(IDLE);
static WATCHER: Side = Side::new();
static INTRUDER: Side = Side::new();
static INTRUDERS_STACK: AtomicU32 = AtomicU32::new(0);
static INTRUDERS_ID: AtomicU32 = AtomicU32::new(0);
static HAS_THREADS: AtomicBool = AtomicBool::new(false);

/// Makes each of a copy's writes due for a watchpoint.
pub fn begin(copy: &Copy) {
    copy.cells(Purpose::Race).for_each(|cell| cell[0].store(INTERVAL, Relaxed));
}

/// Not zero for two instructions that were judged already.
fn judgement(watcher: usize, intruder: usize) -> Option<&'static AtomicU32> {
    static JUDGED: Table<256> = Table::new();
    JUDGED.value(hash((watcher, intruder)))
}

fn conflicts(access: &Access) -> bool {
    let start = WATCHER.address.load(Relaxed);
    let overlaps = access.address < start + WATCHER.length.load(Relaxed) && start < access.address + access.length;
    // An atomic store is a plain one on some processors.
    let may_both_be_atomic = access.question.is_atomic && !WATCHER.question().is_update;
    let is_new =
        || judgement(WATCHER.instruction.load(Relaxed), access.instruction()).is_some_and(|it| it.load(Relaxed) == 0);
    overlaps && !WATCHER.is_this_thread() && !may_both_be_atomic && is_new()
}

pub fn is_fine(access: &Access) -> bool {
    if STATE.load(Acquire) == SET && conflicts(access) && STATE.compare_exchange(SET, HIT, AcqRel, Acquire).is_ok() {
        // It may be another watchpoint by now.
        if conflicts(access) {
            INTRUDER.take(access);
            return false;
        }
        STATE.store(SET, Release);
    }
    let is_due = countdown().load(Relaxed) < 0 && access.question.is_write && !access.question.is_atomic;
    !is_due || watch(access)
}

fn has_threads() -> bool {
    if !HAS_THREADS.load(Relaxed) && os::has_other_threads() {
        HAS_THREADS.store(true, Relaxed);
        copies::all().for_each(begin);
    }
    HAS_THREADS.load(Relaxed)
}

/// False if another thread was caught.
fn watch(access: &Access) -> bool {
    let site = copies::of_code_at(access.instruction()).and_then(|copy| copy.site(access.instruction(), Purpose::Race));
    let weight = site.map_or(1, |(_, cell)| cell[0].load(Relaxed));
    // A loop of a fixed length would always be stopped at the same write.
    let jitter = hash((access.address, os::now())) as usize % (INTERVAL / 2);
    countdown().store((INTERVAL / 2 + jitter) as isize, Relaxed);
    let is_alone = !has_threads();
    let is_claimed = !is_alone && STATE.compare_exchange(IDLE, BEING_SET, AcqRel, Acquire).is_ok();
    if let Some((_, cell)) = site.filter(|_| weight > 1 && (is_alone || is_claimed)) {
        cell[0].store(weight.div_ceil(DECAY), Relaxed);
    }
    if !is_claimed {
        return true;
    }
    WATCHER.take(access);
    STATE.store(SET, Release);
    copies::set_watchpoint(Some(access.address));
    os::sleep(SLEEP_MICROSECONDS);
    copies::set_watchpoint(None);
    for _ in 0..PATIENCE {
        match STATE.compare_exchange(SET, IDLE, AcqRel, Acquire) {
            Ok(_) => break,
            Err(TOLD) => return false,
            Err(_) => os::sleep(SLEEP_MICROSECONDS),
        }
    }
    true
}

/// Both threads come here: the intruder to leave its stack, and then the watcher to report.
pub fn report(access: &Access) {
    if !WATCHER.is_this_thread() {
        INTRUDERS_STACK
            .store(thread::current().recorder.whole(access.cursor, Path::ROOT, Reach::Incident).id(), Relaxed);
        INTRUDERS_ID.store(os::tid(), Relaxed);
        STATE.store(TOLD, Release);
        // If this race is harmless, a thread that ran on might be done before a real one could be watched.
        for _ in (0..PATIENCE).take_while(|_| STATE.load(Acquire) == TOLD) {
            os::sleep(SLEEP_MICROSECONDS);
        }
        return;
    }
    let side = |tid, Question { is_write, is_atomic, is_update, .. }| RaceSide {
        thread: incidents::name_of_thread(tid),
        is_write,
        is_atomic,
        is_update,
    };
    let (stack, intruder) = (Path::from_id(INTRUDERS_STACK.load(Relaxed)), INTRUDER.instruction.load(Relaxed));
    let (tid, question) = (INTRUDERS_ID.load(Relaxed), INTRUDER.question());
    if let Some(judgement) = judgement(access.instruction(), intruder) {
        judgement.store(1, Relaxed);
    }
    let race = || Race {
        address: access.address as u64,
        length: access.length as u64,
        variable: variables::label_of_global(access.address),
        sides: [side(os::tid(), access.question), side(tid, question)],
        other: stacks::describe(stack),
    };
    let block = seamsan_heap::live_block_at(access.address);
    incidents::report_pair(block, access.cursor, intruder, || Cause::Race(Box::new(race())));
    STATE.store(IDLE, Release);
}
