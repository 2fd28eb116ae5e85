//! Fits a finding's advice to whoever wrote the code.

use seamsan_report::{Frame, Kind, Stacks};
use seamsan_wire::{Cause, Incident};

use super::draft::Draft;
use super::library;

/// Whether the user has written any native code that takes part. If not, advice on C is of no use to them.
pub fn has_own_native_code(stacks: &Stacks) -> bool {
    let mut frames = [&stacks.access, &stacks.detected, &stacks.free, &stacks.alloc].into_iter().flatten();
    frames.any(|frame| frame.is_users() && !frame.is_managed())
}

/// Says which libraries took part. One is blamed only if it alone made, freed and used the block.
pub fn libraries_involved(stacks: &Stacks) -> Option<String> {
    let steps = [("allocated", &stacks.alloc), ("freed", &stacks.free), ("used", &stacks.access)];
    let steps = steps.into_iter().filter(|(_, stack)| !stack.is_empty());
    let steps: Vec<_> = steps.map(|(verb, stack)| (verb, library::outermost(stack))).collect();
    if stacks.alloc.is_empty() {
        let (inner, called) = library::innermost(&stacks.access).zip(library::outermost(&stacks.access))?;
        let way = if inner == called { String::new() } else { format!(", under {called}") };
        return Some(format!(
            "this happened in {inner}{way}. The cause may lie there, in what your call passed, or in code that ran before."
        ));
    }
    if let Some(only) = steps[0].1.as_ref().filter(|&first| steps.iter().all(|(_, it)| it.as_ref() == Some(first))) {
        return Some(format!(
            "only {only} was seen to handle this block. If your calls keep to its documentation, report it there with this text."
        ));
    }
    let parts: Vec<_> =
        steps.iter().filter_map(|(verb, it)| Some(format!("{} {verb} the block", it.as_ref()?))).collect();
    (!parts.is_empty()).then(|| format!("{}. That does not tell whose mistake it was.", parts.join(", and ")))
}

/// Why the user's native code had freed a block without a word of `free`, if it had.
pub fn implicit_free(stacks: &Stacks) -> Option<&'static str> {
    const GROWTH: [&str; 7] = [
        "_M_realloc_",
        "_M_default_append",
        "_M_range_insert",
        "_M_mutate",
        "::reserve",
        "__push_back_slow",
        "::grow_",
    ];
    let (called, callers) = stacks.free.split_at(stacks.free.iter().position(Frame::is_users)?);
    let line = callers.first().filter(|frame| !frame.is_managed() && called.iter().all(Frame::is_standard_library))?;
    let has_grown =
        called.iter().filter_map(|it| it.function.as_deref()).any(|it| GROWTH.iter().any(|name| it.contains(name)));
    let allocating = stacks.alloc.iter().find(|frame| frame.is_users());
    if has_grown || stacks.free.iter().any(|frame| frame.callee.as_deref() == Some("realloc")) {
        Some("the data moved when it was resized. Take pointers into it again after that, or keep an index.")
    } else if !called.is_empty()
        && line.line.is_some()
        && allocating.is_some_and(|it| (&it.file, it.line) == (&line.file, line.line))
    {
        Some("a temporary is destroyed at the end of its statement. Keep it in a variable while the pointer is used.")
    } else {
        None
    }
}

/// For an access, a free or a crash in a library.
pub fn name_the_library(draft: &mut Draft) {
    let finding = &draft.finding;
    let stacks = &finding.stacks;
    let starts_in_own = |stack: &[Frame]| {
        let caller = stack.iter().find(|frame| !frame.internal && !frame.is_standard_library());
        caller.is_some_and(|frame| frame.own && !frame.is_managed())
    };
    // A library can't know how large the user's own block is, or how long it lives.
    if !finding.is_error() || starts_in_own(&stacks.alloc) || starts_in_own(&stacks.free) {
        return;
    }
    let is_late = stacks.access.is_empty();
    if library::innermost(if is_late { &stacks.alloc } else { &stacks.access }).is_none() {
        return;
    }
    let involved = libraries_involved(stacks);
    if is_late {
        // A library that makes a block and frees it in one call has most likely kept it to itself.
        let caller = |stack: &'_ [Frame]| stack.iter().find(|frame| frame.own).cloned();
        let is_private =
            library::outermost(&stacks.detected).is_some() && caller(&stacks.alloc) == caller(&stacks.detected);
        draft.hints.extend(involved.filter(|_| is_private));
        return;
    }
    if !has_own_native_code(stacks) {
        match finding.kind {
            Kind::BufferOverflow | Kind::BufferUnderflow => {
                draft.advise_only("check the sizes, shapes and indexes that your call passes.");
            }
            Kind::InvalidCall if !finding.related.is_empty() => {}
            Kind::InvalidFree | Kind::MismatchedFree | Kind::InvalidCall | Kind::Crash => draft.cause = None,
            Kind::DoubleFree => draft.advise_only("check that your code closes or releases it only once."),
            _ => {}
        }
    }
    draft.hints.extend(involved);
}

/// seamsan's hooks run on the program's stack, and need more of it than the functions that they stand for.
pub fn admit_small_stack(draft: &mut Draft, incident: &Incident) {
    /// Less is too little for any stack, and more has room for the hooks.
    const SMALL_STACKS: std::ops::RangeInclusive<u64> = 2048..=32 << 10;
    const CURE: &str = "Give the coroutine, thread or signal handler a larger stack.";
    let is_small_stack =
        |block: &seamsan_wire::Block| SMALL_STACKS.contains(&block.size) && block.size.is_multiple_of(1024);
    match &incident.cause {
        Cause::Signal(signal) if signal.is_in_library => {
            let help = format!(
                "seamsan may be the cause: its checks need a few KiB of stack, and this stack ran out inside one. {CURE}"
            );
            draft.cause = Some(help);
        }
        // A stack that is a heap block has no guard page at its lower end, so running out of it only leaves damage.
        Cause::Damage { .. }
            if draft.finding.kind == Kind::BufferUnderflow && incident.block.as_ref().is_some_and(is_small_stack) =>
        {
            let help =
                format!("if this block is a stack, seamsan may be the cause: its checks need a few KiB of it. {CURE}");
            draft.hints.push(help);
        }
        _ => {}
    }
}
