//! The choice of frames to show, which all formats share.

mod authors;
mod paths;

use std::collections::BTreeSet;
use std::ptr;

pub use authors::{is_string_routine, public_name};
pub use paths::file_name;
pub(crate) use paths::relative;

use crate::{BlockKind, Finding, Frame, Kind, Operation};

/// A run of library frames keeps this many at its inner end and at its outer end.
const LIBRARY_RUN_ENDS: (usize, usize) = (6, 3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Access,
    Detected,
    Free,
    Alloc,
    Blame,
    Other,
}

/// One of a finding's stacks.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    /// None for a related place.
    pub role: Option<Role>,
    /// What happened there, such as "read" or "freed".
    pub verb: &'a str,
    pub frames: &'a [Frame],
}

impl Role {
    pub const ALL: [Self; 6] = [Self::Access, Self::Detected, Self::Free, Self::Alloc, Self::Blame, Self::Other];

    /// The stack's name in JSON and in suppressions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Detected => "detected",
            Self::Free => "free",
            Self::Alloc => "alloc",
            Self::Blame => "blame",
            Self::Other => "other",
        }
    }
}

impl Finding {
    pub(crate) fn stack(&self, role: Role) -> &[Frame] {
        match role {
            Role::Access => &self.stacks.access,
            Role::Detected => &self.stacks.detected,
            Role::Free => &self.stacks.free,
            Role::Alloc => &self.stacks.alloc,
            Role::Blame => &self.stacks.blame,
            Role::Other => &self.stacks.other,
        }
    }

    /// The stacks that have frames, the culprit and then the latest event first. Where damage was only noticed matters least, and comes last.
    pub(crate) fn recorded_stacks(&self) -> Vec<Stack<'_>> {
        let (free, alloc) = match (self.kind, self.block.as_ref().map(|block| block.kind)) {
            (Kind::DoubleFree, _) => ("first freed", "allocated"),
            (_, Some(BlockKind::Library)) => ("unloaded", "loaded"),
            (Kind::InvalidCall | Kind::UseAfterFree, None) => ("freed", "made"),
            _ => ("freed", "allocated"),
        };
        let detected = if self.kind == Kind::SignatureMismatch { "used" } else { "detected" };
        let verbs = [
            (Role::Blame, "miscounted"),
            (Role::Access, self.access_verb()),
            (Role::Other, "the other thread was"),
            (Role::Free, free),
            (Role::Alloc, alloc),
            (Role::Detected, detected),
        ];
        let named = verbs.map(|(role, verb)| Stack { role: Some(role), verb, frames: self.stack(role) });
        let related = self.related.iter().map(|it| Stack { role: None, verb: &it.event, frames: &it.frames });
        named.into_iter().chain(related).filter(|stack| !stack.frames.is_empty()).collect()
    }

    /// The paths of the modules that take part.
    pub fn modules(&self) -> BTreeSet<&str> {
        let frames = self.recorded_stacks().into_iter().flat_map(|stack| stack.frames);
        frames.filter_map(|frame| frame.module.as_deref()).chain(self.libraries.iter().map(String::as_str)).collect()
    }

    /// The one frame that stands for the finding: the user's first line, if there is any.
    pub(crate) fn place(&self) -> Option<&Frame> {
        let stacks = self.recorded_stacks();
        let frames = stacks.iter().flat_map(|stack| headline(stack.frames));
        frames.min_by_key(|frame| (!frame.is_users(), frame.line.is_none()))
    }

    pub(crate) fn access_verb(&self) -> &'static str {
        match (self.kind, self.access.as_ref().map(|access| access.operation)) {
            (Kind::Crash, _) => "crashed",
            (Kind::LibraryClash, _) => "clashed",
            (Kind::InvalidCall | Kind::SignatureMismatch, _) => "called",
            (Kind::UninitialisedRead, None) => "used",
            (Kind::DoubleFree, _) => "freed again",
            (Kind::InvalidFree | Kind::MismatchedFree, _) | (_, Some(Operation::Free)) => "freed",
            (_, Some(Operation::Read)) => "read",
            (_, Some(Operation::Write)) => "written",
            (_, Some(Operation::Execute)) => "called",
            (_, None) => "accessed",
        }
    }
}

impl Frame {
    /// Code that an interpreter or a virtual machine runs.
    pub fn is_managed(&self) -> bool {
        self.module.is_none() && !matches!(self.language.as_str(), "" | "native" | "c" | "c++" | "rust" | "fortran")
    }

    /// The language of a frame that shows the source of the next one's generated C.
    pub const CYTHON: &str = "cython";

    pub(crate) fn is_skippable(&self) -> bool {
        self.internal && !self.own
    }

    pub fn name(&self) -> Option<&str> {
        self.function.as_deref().or(self.symbol.as_deref())
    }
}

/// The innermost own frame of each language, innermost first.
pub(crate) fn innermost_own(frames: &[Frame]) -> Vec<&Frame> {
    first_of_each_language(frames.iter().filter(|frame| frame.own))
}

fn first_of_each_language<'a>(frames: impl Iterator<Item = &'a Frame>) -> Vec<&'a Frame> {
    let mut found: Vec<&Frame> = Vec::new();
    for frame in frames {
        if found.iter().all(|earlier| earlier.language != frame.language) {
            found.push(frame);
        }
    }
    found
}

/// The frames at which a reader should look first.
pub(crate) fn headline(frames: &[Frame]) -> Vec<&Frame> {
    // In a module that has lines, a frame without one comes from a library that was linked into it.
    let lined: Vec<_> = frames.iter().filter(|it| it.line.is_some() && it.is_users()).map(|it| &it.module).collect();
    let has_own_line = |frame: &&Frame| frame.line.is_some() || frame.is_managed() || !lined.contains(&&frame.module);
    let mut found = first_of_each_language(frames.iter().filter(|frame| frame.is_users()).filter(has_own_line));
    if found.is_empty() {
        let mut inner = frames.iter().take_while(|frame| !frame.is_test_runner());
        let is_telling = |frame: &&Frame| !frame.internal && !frame.is_standard_library();
        found.extend(inner.clone().find(is_telling).or_else(|| inner.find(|frame| !frame.inlined)));
    }
    found
}

/// "app.py:12 in load".
pub(crate) fn site_name(frames: &[Frame], directory: &std::path::Path) -> String {
    match headline(frames).first() {
        Some(frame) => format!("{} in {}", frame.short_location(directory), frame.name().unwrap_or("??")),
        None => "<unknown>".to_owned(),
    }
}

/// The line at which a reader should look first, such as "app.py:12".
pub fn own_line(frames: &[Frame], directory: &std::path::Path) -> Option<String> {
    headline(frames).first().filter(|frame| frame.own).map(|frame| frame.short_location(directory))
}

/// A line of a shortened stack.
pub(crate) enum Row<'a> {
    Frame(&'a Frame),
    Folded(Fold, &'a [Frame]),
    /// The rows that follow belong to the thread that was waiting.
    Waiting,
}

/// Why frames are folded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    Internal,
    Library,
    TestRunner,
}

/// Folds what a reader can skip, and never a frame that the user has written.
pub(crate) fn folded_rows(frames: &[Frame]) -> Vec<Row<'_>> {
    rows(frames, false)
}

pub(crate) fn rows(frames: &[Frame], full: bool) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for thread in frames.chunk_by(|a, b| a.waiting == b.waiting) {
        if thread[0].waiting {
            rows.push(Row::Waiting);
        }
        // Folding a stack of internal frames alone would leave nothing to read.
        let has_substance =
            thread.iter().any(|frame| !frame.is_skippable() && !frame.is_test_runner() && !frame.is_standard_library());
        for run in thread.chunk_by(|a, b| a.is_users() == b.is_users()) {
            if full || run[0].is_users() {
                rows.extend(run.iter().map(Row::Frame));
                continue;
            }
            let (called, runner) = run.split_at(start_of_runner(run, has_substance));
            fold_others(called, has_substance, &mut rows);
            rows.extend((!runner.is_empty()).then_some(Row::Folded(Fold::TestRunner, runner)));
        }
    }
    rows
}

/// Whatever has called a test runner is part of it, and so are the internal frames through which it calls.
fn start_of_runner(run: &[Frame], folds_internals: bool) -> usize {
    let Some(first) = run.iter().position(Frame::is_test_runner) else { return run.len() };
    let is_wrapper = |frame: &&Frame| folds_internals && (frame.is_skippable() || frame.is_reflection());
    first - run[..first].iter().rev().take_while(is_wrapper).count()
}

fn fold_others<'a>(frames: &'a [Frame], folds_internals: bool, rows: &mut Vec<Row<'a>>) {
    // Of a standard library's frames, the one that the user's code called tells what that code was doing.
    let was_called = |frame: &Frame| frames.last().is_some_and(|last| ptr::eq(last, frame)) && !frame.starts_rust();
    let is_folded =
        |frame: &Frame| folds_internals && (frame.is_skippable() || frame.is_standard_library() && !was_called(frame));
    let add = |frames: &'a [Frame], rows: &mut Vec<Row<'a>>| {
        for run in frames.chunk_by(|a, b| is_folded(a) && is_folded(b)) {
            rows.push(if is_folded(&run[0]) { Row::Folded(Fold::Internal, run) } else { Row::Frame(&run[0]) });
        }
    };
    let (inner, outer) = LIBRARY_RUN_ENDS;
    let shown: Vec<usize> = (0..frames.len()).filter(|&index| !is_folded(&frames[index])).collect();
    if shown.len() <= inner + outer + 1 {
        return add(frames, rows);
    }
    let middle = shown[inner - 1] + 1..shown[shown.len() - outer];
    add(&frames[..middle.start], rows);
    rows.push(Row::Folded(Fold::Library, &frames[middle.clone()]));
    add(&frames[middle.end..], rows);
}
