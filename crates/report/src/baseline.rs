//! A stored report whose errors no longer fail a run.
//!
//! A finding that lists no routes was written when each route was a finding of its own, so it excuses one route only.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use crate::fingerprint::Grouping;
use crate::stack::file_name;
use crate::{Finding, Frame, Kind, LoadError, Operation, Report, Severity, Stacks, Suppressed, Suppressor};

/// The most native frames that a short stack has in a finding without routes.
const SHORT_NATIVE_FRAMES: usize = 4;

#[derive(Debug)]
pub struct Baseline {
    source: String,
    lines: Known,
    routes: Known,
    /// The outlines of the known routes that have short stacks, by the lengths of their `alloc` and `free` stacks.
    short_routes: BTreeMap<[Option<Length>; 2], HashSet<String>>,
    /// The known errors that have a library's lines in a stack of their block, by their outlines without those lines.
    without_lines: Known,
    /// Whether each file of the known routes counted as own code, for which the rule may since have changed.
    was_own: HashMap<String, bool>,
}

/// Known errors, all under one grouping.
#[derive(Debug, Default)]
struct Known {
    fingerprints: HashSet<String>,
    /// For each outline, the known findings that have excused nothing yet.
    unclaimed: HashMap<String, Vec<String>>,
    /// Fingerprints of this run, each with the known one that excused it.
    excused: HashMap<String, String>,
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        Ok(Self::new(&Report::load(path)?, &path.to_string_lossy()))
    }

    /// `source` names the baseline in the findings that it excuses.
    pub fn new(report: &Report, source: &str) -> Self {
        // A note that has grown into an error is news. One that an earlier baseline excused is not.
        let is_known = |finding: &&Finding| {
            finding.is_error() || finding.suppressed.as_ref().is_some_and(|it| it.by == Suppressor::Baseline)
        };
        let (lines, routes, short_routes, without_lines, was_own) = Default::default();
        let mut baseline = Self { source: source.to_owned(), lines, routes, short_routes, without_lines, was_own };
        report.findings.iter().filter(is_known).for_each(|finding| baseline.learn(finding));
        baseline
    }

    fn learn(&mut self, finding: &Finding) {
        without_library_lines(finding).inspect(|shared| self.without_lines.insert(shared, Grouping::Line));
        if !finding.routes.is_empty() {
            self.routes.fingerprints.extend(finding.routes.keys().cloned());
            return self.lines.insert(finding, Grouping::Line);
        }
        self.routes.insert(finding, Grouping::Route);
        let frames = finding.recorded_stacks().into_iter().flat_map(|stack| stack.frames);
        frames.for_each(|frame| *self.was_own.entry(file_key(frame)).or_default() |= frame.own);
        let lengths = [&finding.stacks.alloc, &finding.stacks.free].map(|stack| Length::if_short(stack));
        if finding.block.as_ref().is_some_and(|block| !block.guarded) && lengths != [None, None] {
            self.short_routes.entry(lengths).or_default().insert(finding.outline(Grouping::Route));
        }
    }

    /// Turns a known error into a note, and returns whether it did.
    pub fn apply(&mut self, finding: &mut Finding) -> bool {
        if !finding.is_error() {
            return false;
        }
        if finding.fingerprint.is_empty() {
            finding.set_fingerprint();
        }
        let Some(known) = self.excuse(finding).or_else(|| self.excuse(&as_seen_otherwise(finding)?)) else {
            return false;
        };
        finding.severity = Severity::Note;
        finding.suppressed = Some(Suppressed { by: Suppressor::Baseline, rule: known, source: self.source.clone() });
        true
    }

    fn excuse(&mut self, finding: &Finding) -> Option<String> {
        let known = self.lines.excuse(finding, &finding.fingerprint, Grouping::Line);
        let known = known.or_else(|| self.excuse_routes(finding));
        known.or_else(|| self.without_lines.claim(finding, &finding.fingerprint, Grouping::Line))
    }

    fn excuse_routes(&mut self, finding: &Finding) -> Option<String> {
        let first = finding.routes.keys().next().unwrap_or(&finding.fingerprint);
        if finding.routes.len() > 1 {
            // The stacks are those of one route, and say nothing of the others.
            return finding.routes.keys().all(|route| self.routes.fingerprints.contains(route)).then(|| first.clone());
        }
        self.routes.excuse(finding, first, Grouping::Route).or_else(|| self.excuse_as_short(finding)).or_else(|| {
            let former = self.with_former_owners(finding)?;
            let known = self.routes.excuse(&former, &former.fingerprint_by(Grouping::Route), Grouping::Route);
            known.or_else(|| self.excuse_as_short(&former))
        })
    }

    /// None if that changes nothing.
    fn with_former_owners(&self, finding: &Finding) -> Option<Finding> {
        let mut former = (!self.was_own.is_empty()).then(|| finding.clone())?;
        let Stacks { access, detected, free, alloc, .. } = &mut former.stacks;
        for frame in [access, detected, free, alloc].into_iter().flatten() {
            frame.own = self.was_own.get(&file_key(frame)).map_or(frame.own, |&own| own && !frame.internal);
        }
        (former.stacks != finding.stacks).then_some(former)
    }

    /// A known finding's stacks may have ended before the own frames that this one has.
    fn excuse_as_short(&mut self, finding: &Finding) -> Option<String> {
        self.short_routes.iter().find_map(|(lengths, outlines)| {
            let mut short = finding.clone();
            for (length, stack) in lengths.iter().zip([&mut short.stacks.alloc, &mut short.stacks.free]) {
                length.iter().for_each(|length| length.cut(stack));
            }
            outlines.get(&short.outline(Grouping::Route))?;
            self.routes.excuse(&short, &short.fingerprint_by(Grouping::Route), Grouping::Route)
        })
    }
}

/// The same bug as a baseline may have it: a write that was known only by its damage, as without instrumenting, or an
/// unset pointer that was taken for one from freed memory.
fn as_seen_otherwise(finding: &Finding) -> Option<Finding> {
    let mut other = (finding.block.is_some() && !finding.stacks.access.is_empty()).then(|| finding.clone())?;
    match (finding.kind, finding.access.as_ref().map(|access| access.operation)) {
        (Kind::UninitialisedRead, None) => other.kind = Kind::UseAfterFree,
        (_, Some(Operation::Write)) => other.stacks.detected = std::mem::take(&mut other.stacks.access),
        _ => return None,
    }
    other.routes.clear();
    other.set_fingerprint();
    Some(other)
}

/// The objects of an import or a test runner share sites that have no lines, where a baseline may have them.
fn without_library_lines(finding: &Finding) -> Option<Finding> {
    let mut shared = finding.block.as_ref().is_some_and(|block| !block.guarded).then(|| finding.clone())?;
    for stack in [&mut shared.stacks.alloc, &mut shared.stacks.free] {
        if !stack.iter().any(|frame| frame.own) {
            stack.retain(|frame| !frame.is_managed());
        }
    }
    (shared.outline(Grouping::Line) != finding.outline(Grouping::Line)).then_some(shared)
}

impl Known {
    fn insert(&mut self, finding: &Finding, grouping: Grouping) {
        self.fingerprints.insert(finding.fingerprint.clone());
        self.unclaimed.entry(finding.outline(grouping)).or_default().push(finding.fingerprint.clone());
    }

    fn excuse(&mut self, finding: &Finding, fingerprint: &str, grouping: Grouping) -> Option<String> {
        if finding.has_fragile_fingerprint(grouping) {
            // Its line may have moved.
            return self.claim(finding, fingerprint, grouping);
        }
        self.fingerprints.get(fingerprint).cloned()
    }

    /// Goes by functions. Each known finding excuses one, so one more still fails.
    fn claim(&mut self, finding: &Finding, fingerprint: &str, grouping: Grouping) -> Option<String> {
        if let Some(known) = self.excused.get(fingerprint) {
            return Some(known.clone());
        }
        let candidates = self.unclaimed.get_mut(&finding.outline(grouping)).filter(|it| !it.is_empty())?;
        let known = candidates.remove(candidates.iter().position(|it| it == fingerprint).unwrap_or(0));
        self.excused.insert(fingerprint.to_owned(), known.clone());
        Some(known)
    }
}

/// How many frames a short stack has. Inlined native ones do not count, since only debug information shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Length {
    native: usize,
    managed: usize,
}

impl Length {
    /// A short stack is its innermost native frames, then its innermost managed one.
    fn if_short(stack: &[Frame]) -> Option<Self> {
        let (native, managed) = stack.split_at(stack.iter().take_while(|frame| !frame.is_managed()).count());
        let calls = |frames: &[Frame]| frames.iter().filter(|frame| !frame.inlined).count();
        let is_short = calls(native) <= SHORT_NATIVE_FRAMES
            && calls(managed) <= 1
            && managed.iter().all(Frame::is_managed)
            && !starts_thread(stack.last()?);
        is_short.then(|| Self { native: calls(native), managed: managed.len() })
    }

    fn cut(self, stack: &mut Vec<Frame>) {
        let (managed, native): (Vec<_>, Vec<_>) = stack.drain(..).partition(Frame::is_managed);
        stack.extend(native.split_inclusive(|frame| !frame.inlined).take(self.native).flatten().cloned());
        stack.extend(managed.into_iter().take(self.managed));
    }
}

/// A frame's module and file, wherever they are installed. The file's folder tells one `__init__.py` from another.
fn file_key(frame: &Frame) -> String {
    let file = frame.file.iter().flat_map(|file| file.rsplit('/').take(if frame.is_managed() { 2 } else { 1 }));
    frame.module.as_deref().map(file_name).into_iter().chain(file).collect::<Vec<_>>().join("/")
}

fn starts_thread(frame: &Frame) -> bool {
    frame.name() == Some("_start") || frame.is_c_library() && frame.name().is_none_or(|name| name.contains("clone"))
}
