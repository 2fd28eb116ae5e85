//! For an adapter that follows a test runner. It says when each test begins, asks for its errors as it ends, and gives
//! those to the runner as the test's failure.

use alloc::string::{String, ToString};
use alloc::{collections::BTreeMap, format};
use core::sync::atomic::Ordering::Relaxed;

pub use seamsan_checks::leaks::{check_after_last_test, check_after_test};
use seamsan_checks::test_runs::programs;
pub use seamsan_checks::test_runs::programs::join;
pub use seamsan_checks::test_runs::{begin, end, name_tests_of_tasks, take_errors};
use seamsan_heap::Epoch;
use seamsan_platform::arch::call_address;
use seamsan_platform::lock::Lock;
use seamsan_platform::os;
use seamsan_process::run;
use seamsan_process::tables::{Table, hash};

/// How a runner's tests run, if several do at once.
#[derive(Clone, Copy)]
pub enum Concurrency {
    /// Each on a thread of its own.
    Threads,
    /// They take turns on a thread, or move between threads.
    Tasks,
}

/// A running test of a test program.
#[derive(Clone)]
pub struct Test {
    /// No other test of the process has had it.
    name: String,
    began: Epoch,
}

impl Test {
    /// None if the process's tests are not followed.
    pub fn begin(name: &str, parent: Option<&Self>, concurrency: Concurrency) -> Option<Self> {
        static USES: Table<1024> = Table::new();
        let name = match USES.value(hash(name))?.fetch_add(1, Relaxed) {
            0 => name.into(),
            earlier => format!("{name} #{}", earlier + 1),
        };
        let thread = matches!(concurrency, Concurrency::Threads).then(os::tid);
        let began = programs::begin(&name, parent.map(Self::name), thread)?;
        Some(Self { name, began })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// For a task that waits for its turn. What happens until it resumes is not its doing.
    pub fn pause(&self) {
        end(&self.name);
    }

    pub fn resume(&mut self, parent: Option<&Self>) -> Option<()> {
        self.began = programs::begin(&self.name, parent.map(Self::name), None)?;
        Some(())
    }

    /// Checks the heap and ends the test. Returns the message with which it is to fail, if any.
    pub fn finish(self) -> Option<String> {
        if !programs::is_followed() {
            return None;
        }
        // SAFETY: the function takes this epoch.
        unsafe {
            call_address(seamsan_checks::leaks::check_before_verdict as *const () as usize, [self.began as usize])
        };
        let errors = take_errors(&self.name);
        self.abandon();
        (!errors.is_empty()).then(|| errors.trim_end().into())
    }

    /// Ends a test whose result can't be changed. Its errors fail the run, and the summary names it.
    pub fn abandon(self) {
        end(&self.name);
    }
}

/// For a hook that finishes a test. Its frames would lie where the test's did, and any word that they leave unset
/// might point to a block that the test has lost.
#[inline(always)]
pub fn on_clean_stack<T>(run: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn wipe() {
        // It is more than the frames above the scan take.
        core::hint::black_box(&mut [0usize; 256]);
    }
    #[inline(never)]
    fn apart<T>(run: impl FnOnce() -> T) -> T {
        run()
    }
    wipe();
    apart(run)
}

/// For a runner that is recognised, and is not as its adapter expects.
pub fn note_not_followed(runner: &str) {
    run::unwatched(&format!("{runner} could not be followed, so an error may not have failed its own test"));
}

/// The other end of an adapter that is written in the runner's language, and has one function from text to text.
///
/// | Request | Answer |
/// |---|---|
/// | `join` | Not empty if the tests are to be followed |
/// | `begin PARENT NAME` | The test's number, or nothing. `PARENT` is a number too, or empty. |
/// | `finish NUMBER` | The message with which the test is to fail, or nothing |
/// | `abandon NUMBER` | Nothing |
/// | `unknown` | Nothing. The runner is not as the script expects. |
pub struct Script {
    runner: &'static str,
    concurrency: Concurrency,
    running: Lock<BTreeMap<Epoch, Test>>,
}

impl Script {
    pub const fn new(runner: &'static str, concurrency: Concurrency) -> Self {
        Self { runner, concurrency, running: Lock::new(BTreeMap::new()) }
    }

    pub fn answer(&self, request: &[u8]) -> String {
        let request = String::from_utf8_lossy(request);
        let (verb, rest) = request.split_once(' ').unwrap_or((&request, ""));
        let take = || self.running.lock()?.remove(&rest.parse().ok()?);
        let answer = os::keeping_errno(|| match verb {
            "join" => join().then(|| "joined".into()),
            "begin" => rest.split_once(' ').and_then(|(parent, name)| self.begin(parent, name)),
            "finish" => take()?.finish(),
            "abandon" => take().map(Test::abandon).and(None),
            _ => {
                self.note_not_followed();
                None
            }
        });
        answer.unwrap_or_default()
    }

    fn begin(&self, parent: &str, name: &str) -> Option<String> {
        let mut running = self.running.lock()?;
        let parent = parent.parse().ok().and_then(|number| running.get(&number));
        let test = Test::begin(name, parent, self.concurrency)?;
        let number = test.began;
        running.insert(number, test);
        Some(number.to_string())
    }

    pub fn note_not_followed(&self) {
        note_not_followed(self.runner);
    }
}
