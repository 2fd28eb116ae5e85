//! Signals in a module's instrumented copy. Handlers, unwinders and debuggers are shown the module's own addresses.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_platform::arch::{Position, SignalFrame};
use seamsan_platform::loader;
use seamsan_process::copies;
use seamsan_process::tables::{Table, hash};

use super::delivery::Delivery;
use super::with_room;
use crate::probes::Access;

/// For a position that a handler was shown and has switched away from, the offset in the copy at which the thread really
/// stood. Inside a probe its registers are not the program's, so a scheduler that resumes it must come back to there.
fn suspended(shown: Position) -> Option<&'static AtomicU32> {
    static SUSPENDED: Table<256> = Table::new();
    SUSPENDED.value(hash((shown.pc, shown.sp)))
}

/// Where a thread is to go on that a handler has sent to a position.
fn destination(asked: Position) -> Position {
    let resumed =
        |copy: &copies::Copy| copy.real(Some(suspended(asked)?.swap(0, Relaxed)).filter(|&it| it != 0)?, asked);
    let translated = || Position { pc: copies::translate(asked.pc).unwrap_or(asked.pc), ..asked };
    copies::of_code_at(asked.pc).and_then(resumed).unwrap_or_else(translated)
}

/// Runs `handle` while the frame says where the thread would be in the module.
/// Nothing here needs dropping, in case it never returns.
pub fn as_in_module(frame: SignalFrame, handle: impl FnOnce()) {
    let real = frame.position();
    let copy = copies::at(real.pc);
    let shown = copy.and_then(|copy| copy.original(real)).unwrap_or(real);
    // SAFETY: the thread goes on where it was, or at the copy of wherever a handler has sent it.
    unsafe {
        frame.set_position(shown);
        handle();
        let asked = frame.position();
        if asked == shown {
            return frame.set_position(real);
        }
        frame.set_position(destination(asked));
    }
    if let Some(copy) = copy
        && let Some(offset) = suspended(shown)
    {
        offset.store(copy.offset_of(real.pc), Relaxed);
    }
}

/// Handles a fault that is the doing of a copy's probes, and returns true if it was.
pub(super) fn handle_probe(delivery: Delivery) -> bool {
    let real = delivery.position();
    if let Some(pc) = copies::at(real.pc).and_then(|copy| copy.end_of_check(real.pc)) {
        // SAFETY: a check only reads. The access itself comes next, and faults as it would have.
        unsafe { delivery.set_position(Position { pc, ..real }) };
        return true;
    }
    let Some((held, next)) = loader::is_own(real.pc).then(|| delivery.refused_access()).flatten() else { return false };
    let access = Access::new(held);
    // SAFETY: the thread ends up behind the instruction that faulted, as the verifier expects.
    unsafe {
        delivery.set_position(held.caller());
        as_in_module(*delivery, || with_room(&mut || access.report()));
        delivery.set_position(next);
    }
    true
}
