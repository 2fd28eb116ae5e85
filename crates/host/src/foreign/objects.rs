//! What a runtime's objects say of a call that is on its way to libffi: what its pointers point to.
//!
//! The interface may yet refuse the arguments, so the call is only expected here, and is judged when libffi makes it.

use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use seamsan_platform::arch::Caller;
use seamsan_platform::lock::Lock;
use seamsan_process::tables::Table;
use seamsan_wire::foreign::{Slot, View};

use super::Call;
use super::plan::{Memo, Plan};
use crate::thread;

/// A function whose arguments keep having new types, as buffers of each length do, is described for so many, and then
/// ever more seldom.
const FIRST_SHAPES: u32 = 64;

/// The shapes of the calls that have been described, each at a place of its own choosing.
static SEEN: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
/// The thread whose call is expected, or zero. Few are, so threads share the one place.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static EXPECTED: Lock<Option<(usize, usize, &'static Plan)>> = Lock::new(None);

/// `shape` is a hash of all that `describe` goes by, and of the function.
#[inline(always)]
pub fn expect(function: usize, shape: u64, describe: impl FnOnce() -> Option<Call>) {
    if is_expecting() {
        take();
    }
    let seen = &SEEN[(shape >> 32) as usize % SEEN.len()];
    if seen.load(Relaxed) != shape {
        core::hint::cold_path();
        seen.store(shape, Relaxed);
        if let Some(call) = is_due(function).then(describe).flatten() {
            prepare(call);
        }
    }
}

fn is_due(function: usize) -> bool {
    static SHAPES: Table<256> = Table::new();
    let count = SHAPES.value(function as u64).map_or(u32::MAX, |count| count.fetch_add(1, Relaxed));
    count <= FIRST_SHAPES || count.is_power_of_two()
}

fn prepare(call: Call) {
    let function = call.function;
    if let Some(plan) = Memo(&AtomicU32::new(0)).get_or_ask(|| call.declaration(View::Objects))
        && let Some(mut expected) = EXPECTED.lock()
    {
        *expected = Some((thread::identity(), function, plan));
        THREAD.store(thread::identity(), Relaxed);
    }
}

#[inline(always)]
pub(super) fn is_expecting() -> bool {
    THREAD.load(Relaxed) == thread::identity()
}

/// The function that this thread was expected to call, and the plan for that.
#[cold]
fn take() -> Option<(usize, &'static Plan)> {
    let mut expected = EXPECTED.lock()?;
    let (_, function, plan) = expected.take_if(|(thread, ..)| *thread == thread::identity())?;
    THREAD.store(0, Relaxed);
    Some((function, plan))
}

/// libffi is about to call a function of another module than the interface's own. Returns whether that is an error.
pub(super) fn on_call(function: usize, caller: Caller) -> bool {
    take().is_some_and(|(expected, plan)| {
        expected == function && plan.look(caller, |slot| (slot == Slot::Call).then_some(0))
    })
}
