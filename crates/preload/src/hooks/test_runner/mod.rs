//! The functions through which a test runner's plug-in says which tests are running, and learns of their errors.
//! Each thread can run a test of its own. Texts are in UTF-8 and end in a null byte.

mod journal;
mod restart;

use alloc::{format, string::String, vec::Vec};

use seamsan_wire::{Message, QUIET_SESSION, Reply, TEST_VARIABLE, TestEvent, TestHint};

use super::environment;
use crate::lock::{Guard, Lock};
use crate::stacks::Caller;
use crate::{allocator, epoch, leaks, os, supervisor, thread};
use journal::Journal;
pub use restart::restart_tests;

#[derive(Default)]
struct Session {
    /// The process that has joined. A forked child has not.
    pid: u32,
    journal: Option<Journal>,
    /// Each with the thread that began it.
    running: Vec<(u32, String)>,
    restart: Option<restart::Command>,
}

static SESSION: Lock<Session> = Lock::new(Session { pid: 0, journal: None, running: Vec::new(), restart: None });

impl Session {
    fn join(&mut self, session: String) -> bool {
        // An error fails its test, and the process goes on to the next.
        allocator::expect_to_go_on();
        let joined = TestEvent::Joined { session, folder: supervisor::folder().into(), epoch: epoch::current() };
        let Some(file_name) = ask(joined) else { return false };
        *self = Self { pid: os::pid(), journal: Journal::open(&file_name), ..Self::default() };
        true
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
        let me = os::tid();
        self.running.iter().rfind(|(thread, _)| *thread == me).map(|(_, name)| name.clone())
    }

    fn take(&self, question: TestEvent) -> Option<String> {
        self.journal.as_ref().is_none_or(Journal::has_errors).then(|| ask(question))?
    }
}

fn ask(event: TestEvent) -> Option<String> {
    match supervisor::ask(&Message::Test(event))? {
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

/// For a process that is ending, or in a signal handler: the lock's holder may never run again.
fn session_if_free() -> Option<Guard<'static, Session>> {
    const TRIES: usize = 200;
    let try_once = |_| SESSION.try_lock().or_else(|| (os::sleep(100), None).1);
    (0..TRIES).find_map(try_once).filter(|session| session.is_joined())
}

/// The calling thread's test, or else the one that the environment names.
pub fn hint() -> TestHint {
    let own = session_if_free().and_then(|session| session.own_test());
    own.map(|name| format!("{name} (thread)").into())
        .or_else(|| environment::value(environment::current(), TEST_VARIABLE))
}

fn text_at(address: usize) -> String {
    String::from_utf8_lossy(&os::string_at(address)).into_owned()
}

/// From now on the process goes on after an error. The processes that give the same name can take each other's errors.
/// Returns whether the supervisor could be reached.
#[unsafe(no_mangle)]
extern "C" fn seamsan_join_session(name: usize) -> bool {
    with_session(|session| Some(session.join(text_at(name)))) == Some(true)
}

/// Begins a test on the calling thread, perhaps as a part of a running one. A process that has joined no session gets
/// one of its own. Returns whether the supervisor could be reached.
pub fn begin(name: &str, parent: Option<&str>) -> bool {
    if !epoch::has_more() {
        supervisor::unwatched("errors were not told apart by test after a process's first two million");
        return true;
    }
    let begin = |session: &mut Session| {
        (session.is_joined() || session.join(format!("{QUIET_SESSION}{}", os::pid()))).then_some(())?;
        allocator::begin_test();
        session.running.push((os::tid(), name.into()));
        let is_told = session.tell(TestEvent::Began { name: name.into(), epoch: epoch::next() });
        Some(is_told && parent.is_none_or(|parent| session.tell(TestEvent::PartOf(parent.into()))))
    };
    with_session(begin) == Some(true)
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

fn own_test() -> Option<String> {
    if_joined(|session| session.own_test())
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_begin_test(name: usize) -> bool {
    begin(&text_at(name), None)
}

#[unsafe(no_mangle)]
extern "C" fn seamsan_waive(kind: usize, reason: usize) {
    if_joined(|session| Some(session.tell(TestEvent::Waives { kind: text_at(kind), reason: text_at(reason) })));
}

/// Ends the calling thread's test.
#[unsafe(no_mangle)]
extern "C" fn seamsan_end_test() {
    own_test().inspect(|name| end(name));
}

/// The registers are pushed since they may hold the program's pointers.
macro_rules! checking_heap {
    ($(#[$attribute:meta])* $name:ident, is_last = $is_last:literal) => {
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp; push rbx; push r12; push r13; push r14; push r15; push 0",
                ".cfi_adjust_cfa_offset 56",
                "mov rdi, rsp; lea rsi, [rsp + 56]; mov rdx, rbp; mov ecx, {}",
                "call {}",
                "add rsp, 56",
                ".cfi_adjust_cfa_offset -56",
                "ret",
                ".cfi_endproc",
                const $is_last as u8,
                sym check_heap,
            )
        }
    };
}

checking_heap!(
    /// Looks for the damage that a test has done, before it ends. Its leaks are found now or by a later call.
    seamsan_scan_heap,
    is_last = false
);
checking_heap!(
    /// Finds the leaks that were put off, after the last test.
    seamsan_finish_tests,
    is_last = true
);

extern "C" fn check_heap(live_stack: usize, sp: usize, bp: usize, is_last: bool) {
    if is_last || epoch::has_more() {
        leaks::check_after_test(live_stack, Caller { sp, bp }.cursor(), is_last);
    }
}

/// Copies as much as fits, and returns that length.
///
/// # Safety
/// The buffer must have this capacity.
unsafe fn hand_over(text: String, buffer: *mut u8, capacity: usize) -> usize {
    let length = text.floor_char_boundary(capacity);
    // SAFETY: the caller's promise.
    unsafe { core::ptr::copy_nonoverlapping(text.as_ptr(), buffer, length) };
    length
}

/// Gives the new errors of the calling thread's test, and returns their length.
#[unsafe(no_mangle)]
unsafe extern "C" fn seamsan_take_errors(buffer: *mut u8, capacity: usize) -> usize {
    let text = own_test().map(|name| take_errors(&name)).unwrap_or_default();
    // SAFETY: the caller's buffer has this capacity.
    unsafe { hand_over(text, buffer, capacity) }
}

/// The same for any test of the session, such as one whose process has died.
#[unsafe(no_mangle)]
unsafe extern "C" fn seamsan_take_errors_of(name: usize, buffer: *mut u8, capacity: usize) -> usize {
    // SAFETY: the caller's buffer has this capacity.
    unsafe { hand_over(take_errors(&text_at(name)), buffer, capacity) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn seamsan_take_late_errors(buffer: *mut u8, capacity: usize) -> usize {
    // SAFETY: the caller's buffer has this capacity.
    unsafe { hand_over(take_late_errors(), buffer, capacity) }
}
