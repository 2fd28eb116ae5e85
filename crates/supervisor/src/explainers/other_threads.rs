//! The other threads that were at work inside the library in which one has failed.

use seamsan_report::{Finding, Frame, Kind, Related, counted, file_name};

use super::facts::Facts;

/// The threads of a pool mostly stand at the same few places.
const MAX_STACKS: usize = 3;
/// Parts of the names of the functions in which a thread waits.
const WAITING: [&str; 15] = [
    "wait", "lock", "futex", "sleep", "poll", "select", "yield", "barrier", "syscall", "pause", "join", "suspend",
    "accept", "recv", "_read",
];

fn library_of(stack: &[Frame]) -> Option<&String> {
    stack.iter().find(|frame| !frame.internal && !frame.is_c_library())?.module.as_ref()
}

fn is_waiting(stack: &[Frame]) -> bool {
    let (in_system, rest) = stack.split_at(stack.iter().take_while(|frame| frame.is_c_library()).count());
    // Without its debug information, the C library's frames have few names. Their caller's call has one.
    let called = rest.first().filter(|_| !in_system.is_empty()).and_then(|caller| caller.callee.as_deref());
    let mut names = in_system.iter().flat_map(|frame| frame.name().or(frame.callee.as_deref())).chain(called);
    names.any(|name| WAITING.iter().any(|it| name.contains(it)))
}

/// Whether the program has called in, unlike on a thread that the library or OpenMP has started for itself.
fn is_programs(stack: &[Frame]) -> bool {
    let outermost = stack.iter().rfind(|frame| !frame.is_c_library() && frame.module.is_some());
    outermost.is_some_and(|frame| frame.own || frame.internal && !frame.module.iter().any(|it| it.contains("omp")))
}

pub fn remark(facts: &Facts, finding: &mut Finding) {
    let Some(module) = library_of(facts.stack()) else { return };
    let is_inside = |stack: &&Vec<Frame>| library_of(stack) == Some(module) && !is_waiting(stack);
    let inside: Vec<_> = facts.other_threads.iter().filter(is_inside).collect();
    let may_be_race = finding.is_typical_of_races() && !facts.is_stack_overflow;
    let is_race = may_be_race && inside.iter().any(|stack| is_programs(stack));
    if inside.is_empty() || !is_race && finding.kind != Kind::Crash {
        return;
    }
    let (others, library) = (counted(inside.len() as u64, "other thread"), file_name(module));
    finding.help.push(match is_race {
        true => format!(
            "{others} ran inside {library} at that moment, which points to a race between them. If it is not thread-safe, \
             hold a lock around the calls. `seamsan hunt` can test that."
        ),
        false => format!("{others} ran inside {library} at that moment."),
    });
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
