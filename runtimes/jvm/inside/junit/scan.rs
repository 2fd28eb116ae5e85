//! The check of the heap after a test, while the JVM still runs.

use core::time::Duration;

use seamsan_host::os::{self, Lock, now};
use seamsan_host::test_runs;

use super::super::jni::Env;
use super::super::leaks;
use crate::suspension::Suspension;

/// A leak can fail its test only if it is found at once, but that takes a walk of the Java heap. Scans get this long,
/// which is a few dozen walks, and one part in `SHARE` of the time since the first. Beyond that they may be put off.
const ALLOWANCE: Duration = Duration::from_secs(2);
const SHARE: u32 = 5;

#[derive(Default)]
struct Budget {
    first: Option<Duration>,
    spent: Duration,
}

struct Scan {
    thread: u32,
    env: Env,
    suspension: Option<Suspension>,
}

/// It is held for the whole of a scan, so tests that end together take turns.
static BUDGET: Lock<Budget> = Lock::new(Budget { first: None, spent: Duration::ZERO });
static SCAN: Lock<Option<Scan>> = Lock::new(None);

fn replace_scan(scan: Option<Scan>) -> Option<Scan> {
    core::mem::replace(&mut *SCAN.lock()?, scan)
}

pub fn after_test(env: Env) {
    let Some(mut budget) = BUDGET.lock() else { return };
    let start = now();
    let elapsed = start - *budget.first.get_or_insert(start);
    let is_urgent = leaks::may_hold_handles() && budget.spent < ALLOWANCE + elapsed / SHARE;
    let check = if is_urgent { test_runs::check_after_last_test } else { test_runs::check_after_test };
    replace_scan(Some(Scan { thread: os::tid(), env, suspension: None }));
    // SAFETY: neither function takes anything.
    unsafe { check() };
    if let Some(suspension) = replace_scan(None).and_then(|scan| scan.suspension) {
        leaks::forget_walk();
        drop(suspension);
    }
    budget.spent += now() - start;
}

/// The scan has found blocks that may be lost.
pub fn prepare() {
    if let Some(mut scan) = SCAN.try_lock()
        && let Some(scan) = scan.as_mut().filter(|scan| scan.thread == os::tid() && leaks::is_worth_walking())
    {
        scan.suspension = scan.suspension.take().or_else(|| Suspension::begin(scan.env));
        if scan.suspension.is_some() {
            leaks::walk_java_heap();
        }
    }
}
