//! The supervisor asks for a snapshot, or for the stack of an endless wait, by a signal that this library always has, and that no program blocks.

use alloc::boxed::Box;

use once_cell::race::OnceBox;
use seamsan_platform::arch::SignalFrame;
use seamsan_wire::memory::SNAPSHOT_REQUEST;
use seamsan_wire::scene::Awaited;

static ANSWER: OnceBox<fn(SignalFrame)> = OnceBox::new();
static REPORT_WAIT: OnceBox<fn(Awaited, SignalFrame)> = OnceBox::new();

pub fn report_waits_by(function: fn(Awaited, SignalFrame)) {
    let _ = REPORT_WAIT.set(Box::new(function));
}

pub fn answer_by(function: fn(SignalFrame)) {
    let _ = ANSWER.set(Box::new(function));
}

/// Returns whether the signal was a request.
pub(super) fn answer(frame: SignalFrame) -> bool {
    let info = frame.info();
    if info.si_code != libc::SI_QUEUE {
        return false;
    }
    // SAFETY: a signal that was queued has a value.
    let value = unsafe { info.si_value() }.sival_ptr as usize;
    let awaited = Awaited::ALL.into_iter().find(|awaited| awaited.request() == value);
    if let Some((awaited, report)) = awaited.zip(REPORT_WAIT.get()) {
        super::with_room(&mut || report(awaited, frame));
    } else if let Some(answer) = ANSWER.get().filter(|_| value == SNAPSHOT_REQUEST) {
        super::with_room(&mut || answer(frame));
    }
    awaited.is_some() || value == SNAPSHOT_REQUEST
}
