//! Follows JUnit's tests, and fails each one that has an error. `outside/bytecode/junit_edits.rs` adds the calls.
//!
//! Nothing is thrown inside a test, where it could be caught or expected. The result is changed as it is reported.

mod platform;
mod running;
pub mod scan;
mod vintage;

use alloc::{format, string::String};
use core::ffi::CStr;

use seamsan_host::{run, test_runs};

use super::jni::{Env, Object};
use super::request::TestStep;

const STEPS: [TestStep; 6] =
    [TestStep::NodeStarts, TestStep::NodeEnds, TestStep::Starts, TestStep::Fails, TestStep::Aborts, TestStep::Ends];

pub const NOT_FOLLOWED: &str = "JUnit could not be followed, so an error may not have failed its own test";

// The JVM looks for native methods in its agents too.
macro_rules! export_step {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(env: Env, _class: Object, receiver: Object, argument: Object, step: i32) -> bool {
            on_step(env, receiver, argument, step)
        }
    )*};
}

export_step!(
    Java_org_junit_platform_engine_support_hierarchical_NodeTestTask_seamsanStep
    Java_org_junit_runner_notification_RunNotifier_seamsanStep
    Java_org_junit_runners_ParentRunner_seamsanStep
);

/// True if JUnit is to leave out what it was about to report.
fn on_step(env: Env, receiver: Object, argument: Object, step: i32) -> bool {
    let mut is_replaced = false;
    let followed = env.with_locals(32, || match STEPS.into_iter().find(|&known| known as i32 == step)? {
        TestStep::NodeStarts => platform::start(env, receiver),
        TestStep::NodeEnds => platform::end(env, receiver),
        _ if argument.is_null() => Some(()),
        TestStep::Starts => vintage::start(env, argument),
        TestStep::Fails => vintage::amend_failure(env, argument),
        TestStep::Aborts => vintage::fail_instead(env, receiver, argument).map(|failed| is_replaced = failed),
        TestStep::Ends => vintage::end(env, receiver, argument),
    });
    if followed.is_none() {
        run::unwatched(NOT_FOLLOWED);
    }
    is_replaced
}

/// How a test has ended by itself.
#[derive(Clone, Copy)]
enum Outcome {
    Passed,
    /// An assumption did not hold.
    Aborted(Object),
    Failed(Object),
}

/// Checks the heap, and passes `fail` the exception that is to take the place of the test's outcome, if any.
fn judge(env: Env, test: &str, outcome: Outcome, fail: impl FnOnce(Object) -> Option<()>) -> Option<()> {
    let during = test_runs::take_errors(test);
    scan::after_test(env);
    let errors = [during.as_str(), &test_runs::take_errors(test)].concat();
    if errors.is_empty() {
        return Some(());
    }
    let attach = |to, other| env.call_void(to, c"addSuppressed", c"(Ljava/lang/Throwable;)V", &[other]);
    let errors = errors.trim_end();
    match outcome {
        Outcome::Passed => fail(assertion_error(env, errors)?),
        // A failed assertion skips the test's clean-up, so what is left behind may only be its consequence.
        Outcome::Failed(thrown) if during.is_empty() => attach(thrown, assertion_error(env, errors)?),
        Outcome::Failed(thrown) | Outcome::Aborted(thrown) => {
            // Not every tool prints a suppressed exception.
            let own = text_from(env, thrown, c"toString").unwrap_or_default();
            let error = assertion_error(env, &format!("{errors}\n\nThe test itself ended with {own}"))?;
            attach(error, thrown).and_then(|()| fail(error))
        }
    }
}

/// It has no stack trace, which would only lead into JUnit. The message has the stacks that matter.
fn assertion_error(env: Env, message: &str) -> Option<Object> {
    let error = env.new_object(c"java/lang/AssertionError", c"(Ljava/lang/Object;)V", &[env.new_string(message)?])?;
    let no_frames = env.empty_array(c"java/lang/StackTraceElement")?;
    env.call_void(error, c"setStackTrace", c"([Ljava/lang/StackTraceElement;)V", &[no_frames]).map(|()| error)
}

/// The result of a method that takes nothing and returns a string.
fn text_from(env: Env, object: Object, method: &CStr) -> Option<String> {
    let string = env.call_object(object, method, c"()Ljava/lang/String;")?;
    Some(env.unicode(string))
}
