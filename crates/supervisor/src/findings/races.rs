//! Two threads that were caught at the same bytes. An atomic load or store is a plain move on some processors, so the
//! instructions alone don't tell whether that is a bug.

use seamsan_report::{Frame, Kind, Severity, Stacks};
use seamsan_wire::{Block, Race, RaceSide};

use super::draft::{Draft, Event};
use super::{bytes, statements, variables};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    /// By its source or its instruction, it is no atomic operation.
    Plain,
    Atomic,
    Unknown,
}

fn manner(side: &RaceSide, stack: &[Frame]) -> Manner {
    let frames = statements::at_instruction(stack);
    let is_in_atomic = |frame: &Frame| {
        [&frame.function, &frame.file]
            .into_iter()
            .flatten()
            .any(|it| seamsan_report::file_name(it).to_lowercase().contains("atomic") && (frame.inlined || !frame.own))
    };
    let text = frames.first().and_then(statements::text_of);
    match text {
        _ if side.is_atomic || frames.iter().any(is_in_atomic) => Manner::Atomic,
        Some(text) if statements::speaks_of_atomics(&text) => Manner::Unknown,
        Some(text) if !side.is_write || statements::assigns(&text) => Manner::Plain,
        None if side.is_update => Manner::Plain,
        _ => Manner::Unknown,
    }
}

/// None if both sides are atomic.
pub fn draft(race: &Race, block: Option<&Block>, stacks: &Stacks) -> Option<Draft> {
    let [ours, theirs] = &race.sides;
    let manners = [manner(ours, &stacks.access), manner(theirs, &stacks.other)];
    if !manners.contains(&Manner::Plain) || manners[0] == Manner::Atomic && !theirs.is_write {
        return None;
    }
    let is_update = |side: &RaceSide, manner| side.is_update && manner == Manner::Plain;
    let loses_update = theirs.is_write && (is_update(ours, manners[0]) || is_update(theirs, manners[1]));
    let is_flag = race.variable.as_ref().is_some_and(|variable| variable.may_change_unseen);
    let has_own_line = [&stacks.access, &stacks.other].into_iter().any(|stack| {
        stack
            .iter()
            .take_while(|frame| !frame.internal)
            .find(|frame| !frame.is_standard_library())
            .is_some_and(|frame| frame.own)
            || statements::at_instruction(stack).iter().any(|frame| frame.own)
    });
    let what = match (&race.variable, block) {
        (Some(variable), _) => format!("`{}`", variable.name),
        (None, Some(block)) => format!("{} of {}", bytes(race.length), block.description),
        (None, None) => format!("the same {}", bytes(race.length)),
    };
    let verb = if theirs.is_write { "wrote" } else { "read" };
    let sentence =
        format!("{} wrote {what} while {} {verb} it, with nothing to order them", ours.thread, theirs.thread);
    let mut draft = Draft::new(Kind::DataRace, Event::Said(sentence));
    if !has_own_line || !loses_update && (is_flag || manners != [Manner::Plain; 2]) {
        draft.finding.severity = Severity::Note;
    }
    let start = if loses_update { "one of the two updates can be lost. Guard" } else { "guard" };
    draft.cause = Some(format!("{start} it with a lock, make it atomic, or give each thread its own."));
    let is_in_openmp =
        |frame: &Frame| frame.name().is_some_and(|name| name.contains("._omp_fn") || name.contains(".omp_outlined"));
    if stacks.access.iter().any(is_in_openmp) {
        draft.hints.push("what is declared outside an OpenMP loop is shared. Make it private, or a reduction.".into());
    }
    let offset = block.map(|block| race.address.wrapping_sub(block.address) as i64);
    draft.finding.access =
        Some(seamsan_report::Access { offset, ..variables::access(race.address, race.length, true) });
    draft
        .finding
        .related
        .extend(race.variable.as_ref().and_then(|variable| variables::declaration(variable, &stacks.access)));
    Some(draft)
}
