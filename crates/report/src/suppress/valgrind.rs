//! Valgrind's rules: a block with a name, a kind and the innermost native frames.

use wildmatch::WildMatch;

use super::{Line, Lines, Mistake, routines, split_line_number};
use crate::stack::{file_name, public_name};
use crate::wording::outline_name;
use crate::{Finding, Frame, Kind, Operation};

/// Memcheck's kinds of error that seamsan never reports, less any size at the end.
const UNREPORTED: &[&str] = &["User", "CoreMem", "Mempool", "ReallocZero", "BadAlign", "BadSize"];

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
    Unset,
    Call,
    Access { size: u64 },
    SystemCall { name: String },
}

#[derive(Debug)]
enum Step {
    AnyFrames,
    Function { name: WildMatch, stem: String },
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
        ("Cond" | "Value", _) => Some(Error::Unset),
        ("Overlap" | "FishyValue", _) => {
            // The latter names the function's argument.
            rest.first()
                .filter(|it| parse_step(**it).is_err() && it.text.contains('('))
                .map(|_| rest.split_off_first());
            Some(Error::Call)
        }
        ("Free" | "SizeMismatch" | "AlignMismatch", _) => Some(Error::Free),
        ("Jump", _) => Some(Error::Jump),
        ("Param", _) => {
            let call = rest.split_off_first().and_then(|it| it.text.split_once('('));
            call.map(|(name, _)| Error::SystemCall { name: name.trim_start_matches("socketcall.").to_owned() })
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
        Some(("fun", pattern)) => {
            // Without the suffix of a compiler's copy, such as `.isra.0`.
            let stem = pattern.split('.').next().unwrap_or(pattern);
            Ok(Step::Function { name: WildMatch::new(pattern), stem: stem.to_owned() })
        }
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
        let stack = if matches!(finding.kind, Kind::Leak | Kind::Growth) {
            &finding.stacks.alloc
        } else {
            &finding.stacks.access
        };
        let stack: Vec<&Frame> = stack.iter().filter(|frame| !frame.is_managed() && !frame.waiting).collect();
        let callers = &stack[stack.iter().take_while(|frame| frame.is_c_library()).count()..];
        let routine = callers.iter().find(|frame| !frame.inlined).and_then(|frame| frame.callee.as_deref());
        let routine = routine.map(public_name);
        if !self.error.describes(finding, routine) {
            return false;
        }
        // Valgrind's stacks start inside the function that was called, and seamsan's may start at its caller.
        let mut readings = vec![(self.steps.as_slice(), stack.as_slice())];
        if let Some((first, rest)) = self.steps.split_first()
            && first.matches_heap_function(&routines::heap_family(finding))
        {
            readings.push((rest, &stack));
        }
        let inner_steps = self.steps.iter().take_while(|step| !matches!(step, Step::AnyFrames)).enumerate();
        let entries = inner_steps.filter(|(_, step)| routine.is_some_and(|routine| step.matches_routine(routine)));
        readings.extend(entries.map(|(index, _)| (&self.steps[index + 1..], callers)));
        // A rule may have been written with inlined frames in view or without.
        readings.into_iter().any(|(steps, frames)| {
            let outlined: Vec<&Frame> = frames.iter().copied().filter(|frame| !frame.inlined).collect();
            matches_innermost(steps, frames) || matches_innermost(steps, &outlined)
        })
    }
}

impl Error {
    /// `routine` is the function of the C library that made the access, if one did.
    fn describes(&self, finding: &Finding, routine: Option<&str>) -> bool {
        let access = finding.access.as_ref();
        let is_jump = access.is_some_and(|access| access.operation == Operation::Execute);
        let is_access = matches!(finding.kind, Kind::UseAfterFree | Kind::BufferOverflow | Kind::BufferUnderflow);
        match self {
            Self::Leak => finding.kind == Kind::Leak,
            Self::Free => matches!(finding.kind, Kind::DoubleFree | Kind::InvalidFree | Kind::MismatchedFree),
            Self::Jump => is_jump,
            Self::Unset => finding.kind == Kind::UninitialisedRead,
            Self::Call => finding.kind == Kind::InvalidCall,
            // For a routine, Valgrind gives the size of one step and seamsan that of the whole range.
            Self::Access { size } => {
                is_access && (routine.is_some() || access.and_then(|it| it.size).is_none_or(|actual| actual == *size))
            }
            // A system call is named much like the functions that make it: `sendto` and `send`, `write` and `fwrite`.
            Self::SystemCall { name } => {
                let innermost = finding.stacks.access.first().and_then(Frame::name);
                let is_like = |routine: &str| name.contains(routine.trim_end_matches("64")) || routine.contains(name);
                is_access && (routine.is_some_and(is_like) || innermost.is_some_and(|it| it.ends_with(name)))
            }
        }
    }
}

impl Step {
    fn matches(&self, frame: &Frame) -> bool {
        match self {
            Self::AnyFrames => true,
            Self::Function { name, stem } => {
                let own_name = frame.name().unwrap_or("???");
                [own_name].into_iter().chain(frame.symbol.as_deref()).any(|it| name.matches(it) || it == stem)
                    || frame.inlined && (stem == "UnknownInlinedFun" || bare_name(stem) == bare_name(own_name))
                    || frame.is_c_library() && self.matches_routine(public_name(own_name))
            }
            Self::Object(pattern) => pattern.matches(frame.module.as_deref().unwrap_or("???")),
            Self::Source(pattern, line) => {
                frame.file.as_deref().is_some_and(|file| pattern.matches(file_name(file)))
                    && line.is_none_or(|line| frame.line == Some(line))
            }
        }
    }

    fn matches_routine(&self, routine: &str) -> bool {
        let Self::Function { name, stem } = self else { return false };
        // A bare `*` stands for one frame, and not for all that lie within the routine.
        stem != "*" && routines::with_aliases(routine).any(|it| name.matches(it) || it == public_name(stem))
    }

    fn matches_heap_function(&self, names: &[&str]) -> bool {
        match self {
            Self::Function { name, .. } => names.iter().any(|it| name.matches(it)),
            Self::Object(pattern) => {
                !names.is_empty() && (pattern.matches("") || pattern.to_string().contains("vgpreload"))
            }
            Self::AnyFrames | Self::Source(..) => false,
        }
    }
}

/// Valgrind names an inlined function without its scope and parameters: `resize` for `std::vector<int>::resize(int)`.
fn bare_name(name: &str) -> String {
    outline_name(name).rsplit(':').next().unwrap_or_default().to_owned()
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
