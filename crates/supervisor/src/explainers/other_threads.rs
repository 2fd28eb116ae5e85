//! The other threads that were inside the library in which one has crashed.

use seamsan_report::{Finding, Frame, Related, counted, file_name};

use super::facts::Facts;

/// The threads of a pool mostly stand at the same few places.
const MAX_STACKS: usize = 3;

pub fn remark(facts: &Facts, finding: &mut Finding) {
    let Some(module) = facts.failing_frame().filter(|it| !it.internal).and_then(|it| it.module.as_ref()) else {
        return;
    };
    let is_inside =
        |stack: &&Vec<Frame>| stack.iter().find(|it| !it.internal).and_then(|it| it.module.as_ref()) == Some(module);
    let inside: Vec<_> = facts.other_threads.iter().filter(is_inside).collect();
    if inside.is_empty() {
        return;
    }
    let were = if inside.len() == 1 { "was" } else { "were" };
    finding.help.push(format!(
        "{} {were} inside {} too.",
        counted(inside.len() as u64, "other thread"),
        file_name(module)
    ));
    let mut shown: Vec<&Vec<Frame>> = Vec::new();
    for stack in inside {
        if shown.len() < MAX_STACKS && !shown.contains(&stack) {
            shown.push(stack);
        }
    }
    finding
        .related
        .extend(shown.into_iter().map(|frames| Related { event: "another thread was".into(), frames: frames.clone() }));
}
