//! What a finding is recognised by. All that differs between the baselines of different versions ends here.
//!
//! A stored fingerprint can't be made anew, since it holds the text that its lines had then. So an old finding is
//! migrated to keys that say how it saw the program, and a finding of this run is looked at in each of those ways.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use super::short_stacks::Cut;
use crate::fingerprint::Grouping;
use crate::stack::file_name;
use crate::{Finding, Frame, Kind, Operation, Stacks};

/// Findings with the same one are one finding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    grouping: Grouping,
    pub fingerprint: String,
}

/// Which frames count.
type View = (Grouping, Cut);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Fingerprint(View, String),
    /// For a finding whose source can't be read, so that its lines may have moved.
    Outline(View, String),
    /// The objects of an import share sites that have no lines, where a baseline may have them.
    WithoutLines(String),
}

const BY_LINE: View = (Grouping::Line, Cut::NONE);
const BY_ROUTE: View = (Grouping::Route, Cut::NONE);

/// What the findings without routes say of the version that wrote them.
#[derive(Debug, Default)]
pub struct Legacy {
    /// Where their short stacks end.
    cuts: BTreeSet<Cut>,
    /// Whether each of their files counted as own code, for which the rule may since have changed.
    was_own: HashMap<String, bool>,
}

impl Legacy {
    /// The identity and the keys of a known finding. One that lists no routes was written when each route was a finding
    /// of its own, so it stands for one route only.
    pub fn migrate(&mut self, finding: &Finding) -> (Identity, Vec<Key>) {
        let grouping = if finding.routes.is_empty() { Grouping::Route } else { Grouping::Line };
        let mut views = vec![(grouping, Cut::NONE)];
        if grouping == Grouping::Route {
            for frame in finding.recorded_stacks().into_iter().flat_map(|stack| stack.frames) {
                *self.was_own.entry(file_key(frame)).or_default() |= frame.own;
            }
            if let Some(cut) = Cut::of(finding) {
                self.cuts.insert(cut);
                views.push((grouping, cut));
            }
        }
        let mut keys: Vec<_> = finding.routes.keys().map(|route| Key::Fingerprint(BY_ROUTE, route.clone())).collect();
        for view in views {
            keys.push(Key::Fingerprint(view, finding.fingerprint.clone()));
            keys.push(Key::Outline(view, finding.outline(grouping)));
        }
        keys.extend(outline_without_library_lines(finding).map(Key::WithoutLines));
        (Identity { grouping, fingerprint: finding.fingerprint.clone() }, keys)
    }

    /// Those of a finding of this run, the likeliest first.
    pub fn keys_of<'a>(&'a self, finding: &'a Finding) -> impl Iterator<Item = (Identity, Key)> + 'a {
        let otherwise = std::iter::once_with(|| as_seen_otherwise(finding)).flatten();
        std::iter::once(Cow::Borrowed(finding)).chain(otherwise.map(Cow::Owned)).flat_map(|finding| {
            let by_line = key(&finding, BY_LINE, finding.fingerprint.clone());
            let without_lines = (by_line.0.clone(), Key::WithoutLines(finding.outline(Grouping::Line)));
            // A stored baseline may also lack the lines of a test runner's objects.
            let stripped =
                outline_without_library_lines(&finding).map(|it| (by_line.0.clone(), Key::Outline(BY_LINE, it)));
            [by_line].into_iter().chain(self.keys_by_route(&finding)).chain([without_lines]).chain(stripped)
        })
    }

    fn keys_by_route(&self, finding: &Finding) -> Vec<(Identity, Key)> {
        // The stacks of a merged finding are those of one route, and say nothing of the others.
        if finding.routes.len() > 1 {
            return Vec::new();
        }
        let route = finding.routes.keys().next().unwrap_or(&finding.fingerprint);
        let mut keys = vec![key(finding, BY_ROUTE, route.clone())];
        let former = self.with_former_owners(finding);
        keys.extend(former.iter().map(|former| key(former, BY_ROUTE, former.fingerprint_by(Grouping::Route))));
        for finding in [finding].into_iter().chain(&former) {
            for &cut in &self.cuts {
                let short = cut.applied_to(finding);
                keys.push(key(&short, (Grouping::Route, cut), short.fingerprint_by(Grouping::Route)));
            }
        }
        keys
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
}

/// None for a finding with only one.
pub fn of_merged_routes(finding: &Finding) -> impl Iterator<Item = (Identity, Key)> {
    finding.routes.keys().filter(|_| finding.routes.len() > 1).map(|route| {
        let identity = Identity { grouping: Grouping::Route, fingerprint: route.clone() };
        (identity, Key::Fingerprint(BY_ROUTE, route.clone()))
    })
}

fn key(finding: &Finding, view @ (grouping, _): View, fingerprint: String) -> (Identity, Key) {
    let key = if finding.has_fragile_fingerprint(grouping) {
        Key::Outline(view, finding.outline(grouping))
    } else {
        Key::Fingerprint(view, fingerprint.clone())
    };
    (Identity { grouping, fingerprint }, key)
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

/// None if the stacks of its block have no lines that a shared site would lack.
fn outline_without_library_lines(finding: &Finding) -> Option<String> {
    let mut shared = finding.block.as_ref().is_some_and(|block| !block.guarded).then(|| finding.clone())?;
    for stack in [&mut shared.stacks.alloc, &mut shared.stacks.free] {
        if !stack.iter().any(|frame| frame.own) {
            stack.retain(|frame| !frame.is_managed());
        }
    }
    Some(shared.outline(Grouping::Line)).filter(|outline| *outline != finding.outline(Grouping::Line))
}

/// A frame's module and file, wherever they are installed. The file's folder tells one `__init__.py` from another.
fn file_key(frame: &Frame) -> String {
    let file = frame.file.iter().flat_map(|file| file.rsplit('/').take(if frame.is_managed() { 2 } else { 1 }));
    frame.module.as_deref().map(file_name).into_iter().chain(file).collect::<Vec<_>>().join("/")
}
