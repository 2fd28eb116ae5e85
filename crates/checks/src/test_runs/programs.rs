//! Test programs, which run their tests unaware of seamsan, and processes that are a test each.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_heap::Epoch;
use seamsan_platform::os;
use seamsan_wire::{RunnerRole, TEST_VARIABLE, TestEvent};

use super::{Session, ask, has_room_for_test, if_joined, with_session};
use crate::thread;

/// The process that is not to be followed, so that it asks only once.
static REFUSED: AtomicU32 = AtomicU32::new(0);

impl Session {
    /// Tests that run under another runner, or in a process that a test has started, are part of that one's test.
    fn join_as_program(&mut self) -> Option<()> {
        if !self.is_joined() && REFUSED.swap(os::pid(), Relaxed) != os::pid() {
            let outer = ask(TestEvent::OuterTest(seamsan_platform::environment::variable(TEST_VARIABLE)))?;
            if !outer.is_empty() || !self.join_alone(RunnerRole::Program) {
                return None;
            }
        }
        (self.is_joined() && self.role == Some(RunnerRole::Program)).then_some(())
    }
}

/// From now on the process goes on after an error. Returns whether its tests are to be followed.
pub fn join() -> bool {
    with_session(Session::join_as_program).is_some()
}

/// Returns the test's first epoch, if it is followed. `thread` is one on which all that happens is this test's doing.
pub fn begin(name: &str, parent: Option<&str>, thread: Option<u32>) -> Option<Epoch> {
    with_session(|session| {
        session.join_as_program()?;
        has_room_for_test().then(|| session.begin(name, parent, thread))?
    })
}

/// False in a forked child, which only seems to run its parent's tests.
pub fn is_followed() -> bool {
    if_joined(|_| Some(())).is_some()
}

pub(crate) fn has_tests_on_other_threads() -> bool {
    let is_other = |(thread, _): &(Option<u32>, _)| thread.is_some_and(|thread| thread != os::tid());
    if_joined(|session| Some(session.running.iter().any(is_other))) == Some(true)
}

pub(crate) fn announce_scan(first_epoch_of_test: Epoch) {
    if_joined(|session| Some(session.tell(TestEvent::Judges(first_epoch_of_test))));
}

/// For a process that is about to end. If whoever waits for it takes it for a test, and that has had errors, it prints
/// them where the runner will find them. Returns whether its status must then be a failure.
pub fn show_errors(is_success: bool) -> bool {
    let show = || {
        let errors = ask(TestEvent::Ending { is_success }).filter(|errors| !errors.is_empty());
        errors.inspect(|errors| os::write_error(errors.as_bytes())).is_some()
    };
    let thread = thread::current();
    thread.with_room(|| thread.in_checker(show))
}
