//! Which tests are running, and their errors. Each thread can run a test of its own.

mod journal;
pub mod programs;
mod restart;

use alloc::{boxed::Box, format, string::String, vec::Vec};

use once_cell::race::OnceBox;
use seamsan_heap::Epoch;
use seamsan_platform::lock::{Guard, Lock};
use seamsan_platform::{environment, os};
use seamsan_process::run;
use seamsan_wire::{Message, Reply, RunnerRole, TEST_VARIABLE, TestEvent, TestHint};

use crate::{epoch, mode, sampling, thread};
use journal::Journal;

pub use restart::{restart_tests, restart_with};

#[derive(Default)]
struct Session {
    /// The process that has joined. A forked child has not.
    pid: u32,
    role: Option<RunnerRole>,
    journal: Option<Journal>,
    /// Each with its thread, if it has one to itself.
    running: Vec<(Option<u32>, String)>,
    restart: Option<restart::Command>,
}

static SESSION: Lock<Session> =
    Lock::new(Session { pid: 0, role: None, journal: None, running: Vec::new(), restart: None });

static TEST_OF_TASK: OnceBox<fn() -> Option<String>> = OnceBox::new();

impl Session {
    fn join(&mut self, session: String, role: RunnerRole) -> bool {
        mode::expect_to_go_on();
        let joined = TestEvent::Joined { session, role, folder: run::folder().into(), epoch: epoch::current() };
        let Some(file_name) = ask(joined) else { return false };
        *self = Self { pid: os::pid(), role: Some(role), journal: Journal::open(&file_name), ..Self::default() };
        true
    }

    fn join_alone(&mut self, role: RunnerRole) -> bool {
        self.join(format!("process {}", os::pid()), role)
    }

    /// Returns the test's first epoch, if the supervisor was told.
    fn begin(&mut self, name: &str, parent: Option<&str>, thread: Option<u32>) -> Option<Epoch> {
        mode::expect_tests();
        sampling::POLICY.begin_test();
        self.running.push((thread, name.into()));
        let epoch = epoch::next();
        let is_told = self.tell(TestEvent::Began { name: name.into(), epoch })
            && parent.is_none_or(|parent| self.tell(TestEvent::PartOf(parent.into())));
        is_told.then_some(epoch)
    }

    fn is_joined(&self) -> bool {
        self.pid == os::pid()
    }

    fn tell(&mut self, event: TestEvent) -> bool {
        match &mut self.journal {
            Some(journal) => journal.add(event),
            None => ask(event).is_some(),
        }
    }

    /// The calling thread's innermost test.
    fn own_test(&self) -> Option<String> {
        let me = Some(os::tid());
        self.running.iter().rfind(|(thread, _)| *thread == me).map(|(_, name)| name.clone())
    }

    fn take(&self, question: TestEvent) -> Option<String> {
        self.journal.as_ref().is_none_or(Journal::has_errors).then(|| ask(question))?
    }
}

fn ask(event: TestEvent) -> Option<String> {
    match run::ask(&Message::Test(event))? {
        Reply::Text(text) => Some(text),
        _ => None,
    }
}

fn with_session<T>(run: impl FnOnce(&mut Session) -> Option<T>) -> Option<T> {
    thread::current().in_checker(|| run(&mut *SESSION.lock()?))
}

fn if_joined<T>(run: impl FnOnce(&mut Session) -> Option<T>) -> Option<T> {
    with_session(|session| session.is_joined().then(|| run(session))?)
}

fn session_if_free() -> Option<Guard<'static, Session>> {
    SESSION.lock_if_soon_free().filter(|session| session.is_joined())
}

/// For a runner whose tests move between threads. `name` gives the one that the calling thread runs now.
pub fn name_tests_of_tasks(name: fn() -> Option<String>) {
    _ = TEST_OF_TASK.set(Box::new(name));
}

/// The calling thread's test, or else the one that the environment names.
pub fn hint() -> TestHint {
    let own = session_if_free().and_then(|session| session.own_test());
    let own = own.or_else(|| TEST_OF_TASK.get()?());
    own.map(|name| format!("{name} (thread)").into()).or_else(|| environment::variable(TEST_VARIABLE))
}

/// From now on the process goes on after an error. The processes that give the same name can take each other's errors.
/// Returns whether the supervisor could be reached.
pub fn join(name: String) -> bool {
    with_session(|session| Some(session.join(name, RunnerRole::Reporter))) == Some(true)
}

/// Begins a test on the calling thread, perhaps as a part of a running one. A process that has joined no session gets
/// one of its own. Returns whether the supervisor could be reached.
pub fn begin(name: &str, parent: Option<&str>) -> bool {
    let begin = |session: &mut Session| {
        if !session.is_joined() && !session.join_alone(RunnerRole::Worker) {
            return None;
        }
        session.begin(name, parent, Some(os::tid()))
    };
    !has_room_for_test() || with_session(begin).is_some()
}

fn has_room_for_test() -> bool {
    if !epoch::has_more() {
        run::unwatched("errors were not told apart by test after a process's first two million");
    }
    epoch::has_more()
}

pub fn end(name: &str) {
    if_joined(|session| {
        let (_, name) = session.running.remove(session.running.iter().rposition(|(_, running)| running == name)?);
        Some(session.tell(TestEvent::Ended { name, epoch: epoch::next() }))
    });
}

/// The new errors of any test of the session. Empty if it has none.
pub fn take_errors(name: &str) -> String {
    if_joined(|session| session.take(TestEvent::ErrorsOf(name.into()))).unwrap_or_default()
}

/// The name of a test that has ended and has new errors, a null byte, and the errors. Empty if none has.
pub fn take_late_errors() -> String {
    if_joined(|session| session.take(TestEvent::Errors)).unwrap_or_default()
}

/// The calling thread's innermost test.
pub fn own_test() -> Option<String> {
    if_joined(|session| session.own_test())
}

/// The test that began last is known to have findings of this kind.
pub fn waive(kind: String, reason: String) {
    if_joined(|session| Some(session.tell(TestEvent::Waives { kind, reason })));
}
