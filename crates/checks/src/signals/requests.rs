//! The supervisor asks for a snapshot by a signal that this library always has, and that no program blocks.

use alloc::boxed::Box;

use once_cell::race::OnceBox;
use seamsan_platform::arch::SignalFrame;
use seamsan_wire::memory::SNAPSHOT_REQUEST;

static ANSWER: OnceBox<fn(SignalFrame)> = OnceBox::new();

pub fn answer_by(function: fn(SignalFrame)) {
    let _ = ANSWER.set(Box::new(function));
}

/// Returns whether the signal was a request.
pub(super) fn answer(frame: SignalFrame) -> bool {
    let info = frame.info();
    // SAFETY: a signal that was queued has a value.
    let is_request =
        info.si_code == libc::SI_QUEUE && unsafe { info.si_value() }.sival_ptr as usize == SNAPSHOT_REQUEST;
    if let Some(answer) = ANSWER.get().filter(|_| is_request) {
        super::with_room(&mut || answer(frame));
    }
    is_request
}
