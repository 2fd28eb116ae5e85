//! JUnit 4, also when the Platform runs it. A runner tells a `RunNotifier` of each test by its `Description`.

use alloc::{format, string::String};
use core::ffi::CStr;

use seamsan_host::os;

use super::super::jni::{Env, Object};
use super::{Outcome, judge, running, text_from};

const FAILURE: &CStr = c"org/junit/runner/notification/Failure";

/// Such as `adds[2](shop.TillTest)` for a test, `shop.TillTest` for its class, and `[2]` for a set of parameters.
fn display_name(env: Env, description: Object) -> Option<String> {
    text_from(env, description, c"getDisplayName")
}

pub fn start(env: Env, description: Object) -> Option<()> {
    let key = display_name(env, description)?;
    let (method_and_class, me) = (key.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')), os::tid());
    running::begin(&key, |running| {
        let on_this_thread = running.iter().rfind(|test| test.thread == me);
        let parent = on_this_thread
            .or_else(|| running.iter().rfind(|test| method_and_class.is_some_and(|(_, class)| test.key == class)));
        let name = match (method_and_class, parent) {
            (_, Some(parent)) if key.starts_with('[') => format!("{}{key}", parent.name),
            (Some((method, class)), _) => format!("{class}.{method}"),
            _ => key.clone(),
        };
        (name, parent)
    })
}

pub fn end(env: Env, notifier: Object, description: Object) -> Option<()> {
    let key = display_name(env, description)?;
    let Some(name) = running::name_of(&key) else { return Some(()) };
    let judged = judge(env, &name, Outcome::Passed, |error| fire_failure(env, notifier, description, error));
    running::end(&key);
    judged
}

/// A test that fails by itself too keeps that one failure, so that it is counted once.
pub fn amend_failure(env: Env, failure: Object) -> Option<()> {
    let field = env.field(FAILURE, c"fThrownException", c"Ljava/lang/Throwable;")?;
    let Some((_, name, thrown)) = parts_of(env, failure) else { return Some(()) };
    judge(env, &name, Outcome::Failed(thrown), |error| {
        env.set_object_field(failure, field, error);
        Some(())
    })
}

/// Returns whether a test whose assumption did not hold has been reported as failed.
pub fn fail_instead(env: Env, notifier: Object, failure: Object) -> Option<bool> {
    let Some((description, name, thrown)) = parts_of(env, failure) else { return Some(false) };
    let mut has_failed = false;
    judge(env, &name, Outcome::Aborted(thrown), |error| {
        has_failed = true;
        fire_failure(env, notifier, description, error)
    })?;
    Some(has_failed)
}

/// The description, name and exception of a running test's failure.
fn parts_of(env: Env, failure: Object) -> Option<(Object, String, Object)> {
    let description = env.call_object(failure, c"getDescription", c"()Lorg/junit/runner/Description;")?;
    let name = running::name_of(&display_name(env, description)?)?;
    Some((description, name, env.call_object(failure, c"getException", c"()Ljava/lang/Throwable;")?))
}

fn fire_failure(env: Env, notifier: Object, description: Object, error: Object) -> Option<()> {
    let failure =
        env.new_object(FAILURE, c"(Lorg/junit/runner/Description;Ljava/lang/Throwable;)V", &[description, error])?;
    env.call_void(notifier, c"fireTestFailure", c"(Lorg/junit/runner/notification/Failure;)V", &[failure])
}
