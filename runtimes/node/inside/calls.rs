//! The JavaScript frames of each call into native code that is under way.
//!
//! V8 can be asked for them only where it may collect, which it may not inside an add-on's `malloc`. So it is asked as
//! the call begins, and not for every call, since that takes as long as 30 of them.

use alloc::{boxed::Box, collections::VecDeque, vec::Vec};
use core::cell::RefCell;
use core::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use seamsan_host::calls::HeldCall;
use seamsan_host::sampling::{Allowance, Budget};
use seamsan_host::stacks::table_index;
use seamsan_host::{heap, thread};

use super::v8::Isolate;
use super::{ACTIVATION, arch};

const MAX_FRAMES: usize = 12;
/// A place gets its frames in its first calls, and then in one of 256.
const FIRST_CALLS: u8 = 16;
/// The clock counts calls.
const ALLOWANCE: Allowance = Allowance { savings: 4096, interval: 128 };

static CALLS: [AtomicU8; 1 << 14] = [const { AtomicU8::new(0) }; _];
static CLOCK: AtomicU64 = AtomicU64::new(0);
static BUDGET: Budget = Budget::new();

struct Entered {
    /// Where its [`HeldCall`] lies.
    address: usize,
    exit_frame: usize,
    frames: Vec<u64>,
}

/// One thread's.
#[derive(Default)]
struct Calls {
    /// The outermost first. Only those that have frames are listed.
    entered: RefCell<Vec<Entered>>,
    arguments: RefCell<VecDeque<Vec<usize>>>,
}

fn calls_or_new() -> Option<&'static Calls> {
    ACTIVATION
        .thread_word()
        .filter(|word| word.get() == 0)
        .inspect(|word| word.set(Box::into_raw(Box::<Calls>::default()) as usize));
    calls()
}

/// The address of words that are kept until the thread has had a few more kept.
pub fn keep_for_a_while(words: Vec<usize>) -> Option<usize> {
    const KEPT: usize = 16;
    let mut arguments = calls_or_new()?.arguments.try_borrow_mut().ok()?;
    arguments.truncate(KEPT);
    Some(arguments.push_front_mut(words).as_ptr() as usize)
}

fn calls() -> Option<&'static Calls> {
    // SAFETY: the word is zero, or the address of a box that only this thread uses and that is never freed.
    unsafe { (ACTIVATION.existing_thread_word()?.get() as *const Calls).as_ref() }
}

fn is_due(place: u64) -> bool {
    let (calls, now) = (&CALLS[table_index(place, CALLS.len())], CLOCK.load(Relaxed));
    let count = calls.load(Relaxed);
    // Threads that race may lose a count.
    CLOCK.store(now + 1, Relaxed);
    calls.store(count.checked_add(1).unwrap_or(FIRST_CALLS), Relaxed);
    heap::is_thorough() || count <= FIRST_CALLS && BUDGET.spend(ALLOWANCE, now)
}

/// Returns the place in JavaScript, if the call has come from one.
///
/// # Safety
/// V8 must be free to collect.
pub unsafe fn enter(call: &HeldCall, isolate: Isolate) -> Option<u64> {
    leave(call);
    let exit_frame = Some(isolate.exit_frame()).filter(|&frame| frame != 0)?;
    let place = arch::place_of(exit_frame);
    if is_due(place) {
        // SAFETY: as the caller promised.
        let frames = thread::in_checker(|| unsafe { isolate.frames(MAX_FRAMES) });
        calls_or_new()?.entered.try_borrow_mut().ok()?.push(Entered {
            address: core::ptr::from_ref(call) as usize,
            exit_frame,
            frames,
        });
    }
    Some(place)
}

/// Also forgets the calls that an exception has left.
pub fn leave(call: &HeldCall) {
    if let Some(mut calls) = calls().and_then(|calls| calls.entered.try_borrow_mut().ok()) {
        while calls.pop_if(|entered| entered.address <= core::ptr::from_ref(call) as usize).is_some() {}
    }
}

/// None unless the innermost call has frames.
pub fn with_frames<T>(look: impl FnOnce(&[u64]) -> T) -> Option<T> {
    let calls = calls()?.entered.try_borrow().ok()?;
    let entered =
        calls.last().filter(|it| Isolate::current().is_some_and(|isolate| isolate.exit_frame() == it.exit_frame))?;
    Some(look(&entered.frames))
}
