//! The JUnit Platform, on which Jupiter and other engines run. A node is a `NodeTestTask`.

use alloc::{format, string::String};
use core::ffi::CStr;

use super::super::jni::{Env, Object};
use super::{Outcome, judge, running, text_from};

const COLLECTOR: &CStr = c"Lorg/junit/platform/engine/support/hierarchical/ThrowableCollector;";
const THROWABLE: &CStr = c"Ljava/lang/Throwable;";

/// Such as `[engine:junit-jupiter]/[class:shop.TillTest]/[method:adds(int)]`.
fn unique_id(env: Env, node: Object) -> Option<String> {
    let field = env.field_of(node, c"testDescriptor", c"Lorg/junit/platform/engine/TestDescriptor;")?;
    let descriptor = env.object_field(node, field)?;
    let id = env.call_object(descriptor, c"getUniqueId", c"()Lorg/junit/platform/engine/UniqueId;")?;
    text_from(env, id, c"toString")
}

/// Such as `shop.TillTest$Refunds.adds[2]`, which is how a Java frame names the method.
fn name_for(id: &str) -> String {
    let segments = id.split('/').filter_map(|segment| segment.strip_prefix('[')?.strip_suffix(']')?.split_once(':'));
    let mut name = String::new();
    let mut is_engine = true;
    for (kind, value) in segments {
        let value = value.split('(').next().unwrap_or(value);
        name = match value.strip_prefix('#') {
            _ if is_engine || kind == "engine" => value.into(),
            Some(number) => format!("{name}[{number}]"),
            None if kind == "nested-class" => format!("{name}${value}"),
            None => format!("{name}.{value}"),
        };
        is_engine = kind == "engine";
    }
    name
}

pub fn start(env: Env, node: Object) -> Option<()> {
    let id = unique_id(env, node)?;
    let parent = id.rsplit_once('/').map(|(parent, _)| parent);
    running::begin(&id, |running| (name_for(&id), running.iter().rfind(|test| Some(test.key.as_str()) == parent)))
}

pub fn end(env: Env, node: Object) -> Option<()> {
    let id = unique_id(env, node)?;
    let judged = running::name_of(&id).and_then(|name| judge_node(env, node, &name));
    running::end(&id);
    judged
}

/// The node's result is about to be made from the exception in its collector.
fn judge_node(env: Env, node: Object, name: &str) -> Option<()> {
    let collector = env.object_field(node, env.field_of(node, c"throwableCollector", COLLECTOR)?)?;
    let field = env.field_of(collector, c"throwable", THROWABLE)?;
    let is_abort = |thrown| env.call_boolean(collector, c"hasAbortedExecution", c"(Ljava/lang/Throwable;)Z", &[thrown]);
    let outcome = match env.object_field(collector, field) {
        None => Outcome::Passed,
        Some(thrown) if is_abort(thrown)? => Outcome::Aborted(thrown),
        Some(thrown) => Outcome::Failed(thrown),
    };
    judge(env, name, outcome, |error| {
        env.set_object_field(collector, field, error);
        Some(())
    })
}
