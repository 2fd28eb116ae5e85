//! A call into a runtime that has shut down, from a destructor, an exit handler or a thread that ran on.

use seamsan_report::{Finding, Kind};

use super::facts::{Facts, is_runtime};

pub fn explain(facts: &Facts) -> Option<Finding> {
    let runtime = facts.ended_runtime.as_ref()?;
    let (inner, outer) =
        facts.stack().split_at(facts.stack().iter().position(|frame| !frame.internal && !frame.inlined)?);
    let entry = inner.iter().rfind(|frame| is_runtime(frame))?;
    // What the runtime calls while it takes itself down may call it back.
    let callers = outer.iter().take_while(|frame| !frame.is_c_library());
    if callers.clone().any(|frame| is_runtime(frame) || frame.is_managed()) {
        return None;
    }
    let function = entry.name().map_or_else(|| runtime.clone(), |name| format!("{name}()"));
    let mut finding =
        facts.explained_as(Kind::InvalidCall, format!("{function} was called after {runtime} had shut down"));
    let is_thread = outer.iter().any(|frame| {
        frame.is_c_library() && frame.name().is_some_and(|it| it.contains("clone") || it == "start_thread")
    });
    let is_at_exit =
        outer.iter().any(|frame| frame.is_c_library() && frame.name().is_some_and(|it| it.ends_with("exit")));
    finding.help.push(match is_at_exit && !is_thread {
        true => format!(
            "destructors of statics and C's exit handlers run when {runtime} is gone. Let go of its objects in an exit hook of \
             {runtime}'s own, or never."
        ),
        false => format!("this thread outlived {runtime}. Stop and join it in an exit hook of {runtime}'s own."),
    });
    Some(finding)
}
