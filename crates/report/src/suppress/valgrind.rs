//! Valgrind's rules: a block with a name, a kind and the innermost native frames.

use wildmatch::WildMatch;

use super::{Line, Lines, Mistake, split_line_number};
use crate::stack::file_name;
use crate::{Finding, Frame, Kind, Operation};

const NEW: &[&str] = &["_Znwm", "_ZnwmRKSt9nothrow_t", "_ZnwmSt11align_val_t"];
const NEW_ARRAY: &[&str] = &["_Znam", "_ZnamRKSt9nothrow_t", "_ZnamSt11align_val_t"];
const ALIGNED: &[&str] = &["memalign", "posix_memalign", "aligned_alloc", "valloc"];
const RELEASE: &[&str] = &["free", "realloc", "_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm"];
/// Memcheck's kinds of error that seamsan never reports, less any size at the end.
const UNREPORTED: &[&str] = &[
    "Cond",
    "Value",
    "Overlap",
    "User",
    "CoreMem",
    "Mempool",
    "FishyValue",
    "ReallocZero",
    "BadAlign",
    "BadSize",
    "SizeMismatch",
    "AlignMismatch",
];

#[derive(Debug)]
pub(super) struct Pattern {
    error: Error,
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Error {
    Leak,
    Free,
    Jump,
    Access { size: u64 },
    SystemCall { name: String },
}

#[derive(Debug)]
enum Step {
    AnyFrames,
    Function(WildMatch),
    Object(WildMatch),
    Source(WildMatch, Option<u32>),
}

pub(super) fn starts_rule(line: Line) -> bool {
    line.text == "{"
}

/// Gives nothing for a rule that can never apply, such as one for another tool or for uninitialised values.
pub(super) fn parse(opening: Line, lines: &mut Lines) -> Result<Option<(String, Pattern)>, Mistake> {
    let mut body = Vec::new();
    loop {
        match lines.next().filter(|&line| !starts_rule(line)) {
            Some(line) if line.text == "}" => break,
            Some(line) => body.push(line),
            None => return Err(opening.mistake("this `{` has no `}` to close it")),
        }
    }
    let [name, kind, rest @ ..] = body.as_slice() else {
        return Err(opening.mistake("a Valgrind rule needs a name, a `Memcheck:KIND` line and frames"));
    };
    let mut rest = rest;
    let Some(error) = parse_error(*kind, &mut rest)? else { return Ok(None) };
    if rest.is_empty() {
        return Err(opening.mistake("this rule names no frame"));
    }
    let steps = rest.iter().map(|&line| parse_step(line)).collect::<Result<_, _>>()?;
    Ok(Some((name.text.to_owned(), Pattern { error, steps })))
}

/// Also takes from `rest` the extra line that some kinds have.
fn parse_error(line: Line, rest: &mut &[Line]) -> Result<Option<Error>, Mistake> {
    let (tools, kind) = line
        .text
        .split_once(':')
        .filter(|_| parse_step(line).is_err())
        .ok_or_else(|| line.expected("`Memcheck:KIND` after the rule's name"))?;
    if !tools.split(',').any(|tool| tool.trim().eq_ignore_ascii_case("Memcheck")) {
        return Ok(None);
    }
    let kind = kind.trim();
    let stem = kind.trim_end_matches(|character: char| character.is_ascii_digit());
    Ok(match (stem, kind[stem.len()..].parse()) {
        ("Addr", Ok(size)) => Some(Error::Access { size }),
        ("Free", _) => Some(Error::Free),
        ("Jump", _) => Some(Error::Jump),
        ("Param", _) => {
            let call = rest.split_off_first().and_then(|it| it.text.split_once('('));
            call.map(|(name, _)| Error::SystemCall { name: name.to_owned() })
        }
        ("Leak", _) => match rest.first().and_then(|it| it.text.strip_prefix("match-leak-kinds")) {
            Some(kinds) => {
                rest.split_off_first();
                // Every leak that seamsan reports is what Valgrind calls definite.
                kinds.split([':', ',']).any(|it| matches!(it.trim(), "definite" | "all")).then_some(Error::Leak)
            }
            None => Some(Error::Leak),
        },
        _ if UNREPORTED.contains(&stem) => None,
        _ => return Err(line.expected("one of Memcheck's kinds, such as `Leak`, `Free` or `Addr8`")),
    })
}

fn parse_step(line: Line) -> Result<Step, Mistake> {
    match line.text.split_once(':').map(|(prefix, pattern)| (prefix.trim(), pattern.trim())) {
        None if line.text == "..." => Ok(Step::AnyFrames),
        Some(("fun", pattern)) => Ok(Step::Function(WildMatch::new(pattern))),
        Some(("obj", pattern)) => Ok(Step::Object(WildMatch::new(pattern))),
        Some(("src", place)) => {
            let (file, line) = split_line_number(place);
            Ok(Step::Source(WildMatch::new(file), line))
        }
        _ => Err(line.expected("`fun:`, `obj:`, `src:`, `...` or `}`")),
    }
}

impl Pattern {
    pub fn matches(&self, finding: &Finding) -> bool {
        if !self.error.describes(finding) {
            return false;
        }
        let stack = if finding.kind == Kind::Leak { &finding.stacks.alloc } else { &finding.stacks.access };
        // Valgrind's stacks start inside the heap function, and seamsan's may start at its caller.
        let entered = heap_functions(finding);
        let from_caller = self.steps.split_first().filter(|(first, _)| first.matches_heap_function(&entered));
        let candidates = [Some(self.steps.as_slice()), from_caller.map(|(_, rest)| rest)];
        // A rule may have been written with inlined frames in view or without.
        [true, false].into_iter().any(|with_inlined| {
            let seen = |frame: &&Frame| !frame.is_managed() && !frame.waiting && (with_inlined || !frame.inlined);
            let frames: Vec<&Frame> = stack.iter().filter(seen).collect();
            candidates.into_iter().flatten().any(|steps| matches_innermost(steps, &frames))
        })
    }
}

impl Error {
    fn describes(&self, finding: &Finding) -> bool {
        let access = finding.access.as_ref();
        let is_jump = access.is_some_and(|access| access.operation == Operation::Execute);
        let is_access = matches!(finding.kind, Kind::UseAfterFree | Kind::BufferOverflow | Kind::BufferUnderflow);
        match self {
            Self::Leak => finding.kind == Kind::Leak,
            Self::Free => matches!(finding.kind, Kind::DoubleFree | Kind::InvalidFree | Kind::MismatchedFree),
            Self::Jump => is_jump,
            Self::Access { size } => is_access && access.and_then(|it| it.size).is_none_or(|actual| actual == *size),
            Self::SystemCall { name } => {
                is_access && finding.stacks.access.first().and_then(Frame::name).is_some_and(|it| it.ends_with(name))
            }
        }
    }
}

impl Step {
    fn matches(&self, frame: &Frame) -> bool {
        match self {
            Self::AnyFrames => true,
            Self::Function(pattern) => {
                [frame.name().unwrap_or("???")].into_iter().chain(frame.symbol.as_deref()).any(|it| pattern.matches(it))
            }
            Self::Object(pattern) => pattern.matches(frame.module.as_deref().unwrap_or("???")),
            Self::Source(pattern, line) => {
                frame.file.as_deref().is_some_and(|file| pattern.matches(file_name(file)))
                    && line.is_none_or(|line| frame.line == Some(line))
            }
        }
    }

    fn matches_heap_function(&self, names: &[&str]) -> bool {
        match self {
            Self::Function(pattern) => names.iter().any(|name| pattern.matches(name)),
            Self::Object(pattern) => {
                !names.is_empty() && (pattern.matches("") || pattern.to_string().contains("vgpreload"))
            }
            Self::AnyFrames | Self::Source(..) => false,
        }
    }
}

/// The names that Valgrind could give to the heap function that the program called.
fn heap_functions(finding: &Finding) -> Vec<&str> {
    match (finding.kind, finding.block.as_ref().map_or("", |block| block.allocator.as_str())) {
        (Kind::DoubleFree | Kind::InvalidFree | Kind::MismatchedFree, _) => RELEASE.to_vec(),
        (Kind::Leak, "new") => NEW.to_vec(),
        (Kind::Leak, "new[]") => NEW_ARRAY.to_vec(),
        (Kind::Leak, name @ ("calloc" | "realloc")) => vec![name],
        // The heap need not record which function of the C family made a block.
        (Kind::Leak, name) => [&[name, "malloc", "calloc", "realloc"], ALIGNED].concat(),
        _ => Vec::new(),
    }
}

/// Tracks every depth that the steps so far can reach, so that many `...` cost no backtracking.
fn matches_innermost(steps: &[Step], frames: &[&Frame]) -> bool {
    let mut depths = vec![0];
    for step in steps {
        let Some(&least) = depths.first() else { return false };
        depths = match step {
            Step::AnyFrames => (least..=frames.len()).collect(),
            _ => {
                let matching = depths.iter().filter(|&&depth| frames.get(depth).is_some_and(|it| step.matches(it)));
                matching.map(|depth| depth + 1).collect()
            }
        };
    }
    !depths.is_empty()
}
