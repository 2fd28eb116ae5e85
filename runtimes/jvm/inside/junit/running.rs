//! The tests that are running. Classes and other containers count as tests, so that their set-up can fail too.

use alloc::{format, string::String, vec::Vec};

use seamsan_host::os::{self, Lock};
use seamsan_host::test_runs;

pub struct Test {
    /// What JUnit knows it by.
    pub key: String,
    /// What reports call it. No other running test has the same.
    pub name: String,
    pub thread: u32,
}

static RUNNING: Lock<Vec<Test>> = Lock::new(Vec::new());

/// `place` is given the running tests, and returns the new one's name and its parent.
pub fn begin(key: &str, place: impl FnOnce(&[Test]) -> (String, Option<&Test>)) -> Option<()> {
    let mut running = RUNNING.lock()?;
    let (wanted, parent) = place(&running);
    let mut names = [wanted.clone()].into_iter().chain((2..).map(|number: u32| format!("{wanted} #{number}")));
    let name = names.find(|name| running.iter().all(|test| test.name != *name))?;
    test_runs::begin(&name, parent.map(|parent| parent.name.as_str()));
    running.push(Test { key: key.into(), name, thread: os::tid() });
    Some(())
}

/// JUnit 4 can run one test on several threads at once, and its runners may end a test on another than it began on.
fn position(running: &[Test], key: &str) -> Option<usize> {
    let me = os::tid();
    let matching = running.iter().enumerate().filter(|(_, test)| test.key == key);
    matching.max_by_key(|(_, test)| test.thread == me).map(|(index, _)| index)
}

pub fn name_of(key: &str) -> Option<String> {
    let running = RUNNING.lock()?;
    Some(running[position(&running, key)?].name.clone())
}

/// Also ends the tests that its thread began within it, whose runner never reported their end.
pub fn end(key: &str) {
    if let Some(mut running) = RUNNING.lock()
        && let Some(index) = position(&running, key)
    {
        let thread = running[index].thread;
        let is_own_thread = thread == os::tid();
        let abandoned = running.extract_if(index + 1.., |test| is_own_thread && test.thread == thread);
        abandoned.for_each(|test| test_runs::end(&test.name));
        test_runs::end(&running.remove(index).name);
    }
}
