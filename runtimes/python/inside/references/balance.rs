//! Follows each thread's calls from Python into own extensions, and the objects that they meet on the way.

use alloc::{boxed::Box, vec::Vec};
use core::cell::RefCell;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::HeldCall;
use seamsan_host::heap;
use seamsan_host::stacks::{self, Cursor};

use super::super::interpreter::{self, Interpreter};
use super::super::{ACTIVATION, dead_frames};
use super::call::{Call, MAX_ARGUMENTS, Outcome, Role, Seen, Signature};
use super::containers::items_of;
use super::ending::Ending;
use super::ledger::{self, count_of};
use super::{results, small_integers};

/// A call's first objects are followed, and its latest.
const MAX_SEEN: usize = 40;
const FIRST_SEEN: usize = 32;
/// A function's first calls get searches of memory, and then one in so many. One that fails always does.
const THOROUGH_CALLS: usize = 1024;
const THOROUGH_INTERVAL: usize = 64;
/// From this call on, only one in so many is looked at, or the hooks would take longer than a small function.
const BUSY_CALLS: usize = 1 << 17;
const BUSY_INTERVAL: usize = 8;

/// One thread's, the outermost first.
#[derive(Default)]
struct Calls {
    calls: Vec<Call>,
    seen: Vec<Seen>,
}

static CALL_COUNTS: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; _];

fn with_calls<T>(change: impl FnOnce(&mut Calls) -> Option<T>) -> Option<T> {
    // SAFETY: the word is zero, or the address of a box that only this thread uses and that is never freed.
    let calls = unsafe { (ACTIVATION.thread_word()?.get() as *const RefCell<Calls>).as_ref() };
    change(&mut *calls?.try_borrow_mut().ok()?)
}

fn running_frame(interpreter: &Interpreter) -> usize {
    interpreter.layout.walker().running(interpreter.own_state())
}

impl Calls {
    /// Also forgets those that an exception has left.
    fn end_calls_below(&mut self, address: usize) {
        while let Some(call) = self.calls.pop_if(|call| call.held_at < address) {
            self.seen.truncate(call.first_seen);
        }
    }

    fn add(&mut self, new: Seen) -> Option<()> {
        let first = self.calls.last()?.first_seen;
        if self.seen.len() - first == MAX_SEEN {
            let dead = self.seen[first..].iter().position(|it| it.role != Role::Argument && it.count().is_none());
            self.seen.remove(first + dead.unwrap_or(FIRST_SEEN));
        }
        self.seen.push(new);
        Some(())
    }

    fn current(&mut self) -> Option<(&mut Call, &mut [Seen])> {
        let call = self.calls.last_mut()?;
        let seen = self.seen.get_mut(call.first_seen..)?;
        Some((call, seen))
    }
}

/// Cython's functions are called through one of the module's own, unless the compiler has made that call a jump.
fn is_from_interpreter(interpreter: &Interpreter, held: &HeldCall) -> bool {
    const MAX_DISPATCHERS: usize = 2;
    let is_interpreters = |frame: Cursor| interpreter.module.range.contains(&frame.pc);
    let is_nested = || {
        let innermost = with_calls(|calls| calls.calls.last().map(|call| call.running_frame));
        innermost == Some(running_frame(interpreter))
    };
    is_interpreters(held.caller().cursor())
        || !is_nested() && stacks::frames(held.caller().cursor()).take(1 + MAX_DISPATCHERS).any(is_interpreters)
}

pub fn enter(held: &mut HeldCall, Signature { arguments, outcome }: Signature) {
    let (function, receiver) = (core::mem::take(&mut held.spare), held.arguments[0]);
    let counter = &CALL_COUNTS[function / 16 % CALL_COUNTS.len()];
    let number = counter.load(Relaxed);
    counter.store(number + 1, Relaxed);
    let is_from_python = |it: &&Interpreter| outcome == Outcome::Death || is_from_interpreter(it, held);
    let Some(interpreter) = interpreter::get().filter(is_from_python) else { return };
    if number >= BUSY_CALLS && !number.is_multiple_of(BUSY_INTERVAL) && !heap::is_thorough() {
        return;
    }
    ACTIVATION
        .thread_word()
        .filter(|word| word.get() == 0)
        .inspect(|word| word.set(Box::into_raw(Box::<RefCell<Calls>>::default()) as usize));
    let held_at = core::ptr::from_ref(held) as usize;
    let begin = |calls: &mut Calls| {
        calls.end_calls_below(held_at + 1);
        // A destructor calls that of its base.
        if outcome == Outcome::Death
            && calls.calls.last().is_some_and(|it| it.outcome == outcome && it.receiver == receiver)
        {
            return None;
        }
        let call = Call {
            held_at,
            function,
            number,
            outcome,
            receiver,
            running_frame: running_frame(interpreter),
            first_seen: calls.seen.len(),
            is_thorough: number < THOROUGH_CALLS || number.is_multiple_of(THOROUGH_INTERVAL) || heap::is_thorough(),
            has_called_back: false,
            earlier_results: results::counts(function),
        };
        call.begin(interpreter, held, arguments, &mut calls.seen);
        calls.calls.push(call);
        Some(())
    };
    held.spare = with_calls(begin).is_some().into();
}

/// As [`seamsan_host::hooks::Hook::enter`], for a function of the C API whose result matters only inside a call.
pub fn if_in_call(held: &mut HeldCall, function: usize) -> usize {
    held.spare = with_calls(|calls| calls.calls.last().map(drop)).is_some().into();
    function
}

/// For `PyIter_Next`. An iterator may drop its earlier items, as when it frees its list, which would hide a kept one.
pub fn before_step(held: &mut HeldCall, function: usize) -> usize {
    let note_counts = |calls: &mut Calls| {
        let (call, seen) = calls.current()?;
        for seen in seen.iter_mut().filter(|it| call.is_thorough && matches!(it.role, Role::New | Role::SmallInteger)) {
            seen.before_step = seen.count();
        }
        Some(())
    };
    held.spare = with_calls(note_counts).is_some().into();
    function
}

pub fn after_step(held: &mut HeldCall) {
    with_calls(|calls| {
        calls.end_calls_below(core::ptr::from_ref(held) as usize);
        for seen in calls.current()?.1 {
            if let Some((before, after)) = seen.before_step.take().and_then(|before| Some((before, seen.count()?))) {
                seen.balanced += after - before - isize::from(seen.address == held.result);
            }
        }
        Some(())
    });
    note_result(held, Role::New);
}

pub fn note_result(held: &HeldCall, role: Role) {
    let (object, place) = (held.result, held.caller().cursor().pc - 1);
    let is_small_integer = role == Role::New && interpreter::get().is_some_and(|it| small_integers::is_one(it, object));
    let start = match heap::is_ours(object) {
        true => heap::live_block_at(object).map(|block| block.start),
        false => is_small_integer.then_some(object),
    };
    let Some(start) = start else { return };
    let lender = if role == Role::Borrowed { held.arguments[0] } else { 0 };
    with_calls(|calls| {
        calls.end_calls_below(core::ptr::from_ref(held) as usize);
        match calls.current()?.1.iter_mut().find(|seen| seen.address == object || seen.address == start) {
            None if is_small_integer => {
                calls.add(Seen { place, ..Seen::new(object, Role::SmallInteger, count_of(object) - 1) })
            }
            Some(seen) if seen.role == Role::Item || seen.role == Role::Field && role == Role::New => {
                (seen.role, seen.place) = (role, place);
                Some(())
            }
            Some(seen) => (seen.role == Role::Fresh).then(|| seen.place = place),
            None => calls.add(Seen {
                place,
                lender,
                ..Seen::new(object, role, count_of(object) - isize::from(role == Role::New))
            }),
        }
    });
}

#[inline(never)]
pub fn note_new(start: usize) {
    ledger::forget_block(start);
    with_calls(|calls| {
        let (call, seen) = calls.current()?;
        // It takes the place of one that has died.
        seen.iter_mut()
            .filter(|it| it.role != Role::Argument && it.address.wrapping_sub(start) <= 32)
            .for_each(|it| it.address = 0);
        let is_calls_own = running_frame(interpreter::get()?) == call.running_frame;
        call.has_called_back |= !is_calls_own;
        if !is_calls_own || call.outcome == Outcome::Death {
            return None;
        }
        calls.add(Seen::new(start, Role::Fresh, 0))
    });
}

pub fn leave(held: &mut HeldCall) {
    let held_at = core::ptr::from_ref(held) as usize;
    with_calls(|calls| {
        calls.end_calls_below(held_at);
        let (call, seen) = calls.current().filter(|(call, _)| call.held_at == held_at)?;
        let interpreter = interpreter::get()?;
        call.end(interpreter, seen);
        // The result may be a tuple or a list of them.
        if call.outcome == Outcome::Object && heap::is_ours(held.result) {
            let results = [held.result].into_iter().chain(items_of(held.result).take(MAX_ARGUMENTS));
            results.filter(|&it| heap::is_ours(it)).for_each(|it| dead_frames::check(interpreter, held, it));
        }
        Ending { interpreter, call, seen, held }.judge();
        calls.end_calls_below(held_at + 1);
        Some(())
    });
}
