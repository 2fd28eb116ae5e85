//! The choice of frames to show, which all formats share.

use std::path::Path;

use crate::{Finding, Frame, Kind, Operation};

/// A run of library frames keeps this many at its inner end and at its outer end.
const LIBRARY_RUN_ENDS: (usize, usize) = (6, 3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Access,
    Detected,
    Free,
    Alloc,
}

/// One of a finding's stacks.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub role: Role,
    /// What happened there, such as "read" or "freed".
    pub verb: &'static str,
    pub frames: &'a [Frame],
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Access, Self::Detected, Self::Free, Self::Alloc];

    /// The stack's name in JSON and in suppressions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Detected => "detected",
            Self::Free => "free",
            Self::Alloc => "alloc",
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
        }
    }

    /// The stacks that have frames, latest event first.
    pub(crate) fn recorded_stacks(&self) -> Vec<Stack<'_>> {
        let first_free = if self.kind == Kind::DoubleFree { "first freed" } else { "freed" };
        [
            (Role::Access, self.access_verb(), &self.stacks.access),
            (Role::Detected, "detected", &self.stacks.detected),
            (Role::Free, first_free, &self.stacks.free),
            (Role::Alloc, "allocated", &self.stacks.alloc),
        ]
        .into_iter()
        .filter(|(_, _, frames)| !frames.is_empty())
        .map(|(role, verb, frames)| Stack { role, verb, frames })
        .collect()
    }

    pub(crate) fn access_verb(&self) -> &'static str {
        match (self.kind, self.access.as_ref().map(|access| access.operation)) {
            (Kind::Crash, _) => "crashed",
            (Kind::DoubleFree, _) => "freed again",
            (Kind::InvalidFree | Kind::MismatchedFree, _) | (_, Some(Operation::Free)) => "freed",
            (_, Some(Operation::Read)) => "read",
            (_, Some(Operation::Write)) => "written",
            (_, Some(Operation::Execute)) => "executed",
            (_, None) => "accessed",
        }
    }
}

impl Frame {
    /// Code that an interpreter or a virtual machine runs.
    pub(crate) fn is_managed(&self) -> bool {
        self.module.is_none() && !matches!(self.language.as_str(), "" | "native" | "c" | "c++" | "rust" | "fortran")
    }

    pub(crate) fn is_skippable(&self) -> bool {
        self.internal && !self.own
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.function.as_deref().or(self.symbol.as_deref())
    }

    /// `file:line`, or failing that `module+offset`.
    pub(crate) fn location(&self, directory: &Path) -> String {
        match (&self.file, self.line, &self.module, self.offset) {
            (Some(file), Some(line), ..) => format!("{}:{line}", relative(file, directory)),
            (Some(file), None, ..) => relative(file, directory).to_owned(),
            (None, _, Some(module), Some(offset)) => format!("{}+{offset:#x}", relative(module, directory)),
            (None, _, Some(module), None) => relative(module, directory).to_owned(),
            (None, _, None, _) => "<unknown>".to_owned(),
        }
    }
}

/// The path without `directory`, if it lies under it.
pub(crate) fn relative<'a>(path: &'a str, directory: &Path) -> &'a str {
    let rest = Path::new(path).strip_prefix(directory).ok().and_then(Path::to_str);
    rest.filter(|rest| !rest.is_empty()).unwrap_or(path)
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The innermost own frame of each language, innermost first.
pub(crate) fn innermost_own(frames: &[Frame]) -> Vec<&Frame> {
    let mut found: Vec<&Frame> = Vec::new();
    for frame in frames.iter().filter(|frame| frame.own) {
        if found.iter().all(|earlier| earlier.language != frame.language) {
            found.push(frame);
        }
    }
    found
}

/// The frames at which a reader should look first.
pub(crate) fn headline(frames: &[Frame]) -> Vec<&Frame> {
    let mut found = innermost_own(frames);
    if found.is_empty() {
        found.extend(frames.iter().find(|frame| !frame.internal).or(frames.first()));
    }
    found
}

/// A line of a shortened stack.
pub(crate) enum Row<'a> {
    Frame(&'a Frame),
    Internal(&'a [Frame]),
    Library(&'a [Frame]),
    /// The rows that follow belong to the thread that was waiting.
    Waiting,
}

/// Folds what a reader can skip, and never an own frame.
pub(crate) fn rows(frames: &[Frame], full: bool) -> Vec<Row<'_>> {
    let (inner, outer) = LIBRARY_RUN_ENDS;
    let mut rows = Vec::new();
    for thread in frames.chunk_by(|a, b| a.waiting == b.waiting) {
        if thread[0].waiting {
            rows.push(Row::Waiting);
        }
        // Folding a stack that is all machinery would leave nothing to read.
        let has_substance = !thread.iter().all(Frame::is_skippable);
        for run in thread.chunk_by(|a, b| (a.own, a.is_skippable()) == (b.own, b.is_skippable())) {
            if !full && has_substance && run[0].is_skippable() {
                rows.push(Row::Internal(run));
            } else if !full && !run[0].own && run.len() > inner + outer + 1 {
                rows.extend(run[..inner].iter().map(Row::Frame));
                rows.push(Row::Library(&run[inner..run.len() - outer]));
                rows.extend(run[run.len() - outer..].iter().map(Row::Frame));
            } else {
                rows.extend(run.iter().map(Row::Frame));
            }
        }
    }
    rows
}
