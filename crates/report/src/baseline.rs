//! A stored report whose errors no longer fail a run.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::{Finding, LoadError, Report, Severity, Suppressed, Suppressor};

#[derive(Debug)]
pub struct Baseline {
    source: String,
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
        let mut unclaimed: HashMap<String, Vec<String>> = HashMap::new();
        for finding in report.findings.iter().filter(is_known) {
            unclaimed.entry(finding.outline()).or_default().push(finding.fingerprint.clone());
        }
        let fingerprints = unclaimed.values().flatten().cloned().collect();
        Self { source: source.to_owned(), fingerprints, unclaimed, excused: HashMap::new() }
    }

    /// Turns a known error into a note, and returns whether it did.
    pub fn apply(&mut self, finding: &mut Finding) -> bool {
        if !finding.is_error() {
            return false;
        }
        if finding.fingerprint.is_empty() {
            finding.set_fingerprint();
        }
        let Some(known) = self.excuse(finding) else { return false };
        finding.severity = Severity::Note;
        finding.suppressed = Some(Suppressed { by: Suppressor::Baseline, rule: known, source: self.source.clone() });
        true
    }

    fn excuse(&mut self, finding: &Finding) -> Option<String> {
        if let Some(known) = self.excused.get(&finding.fingerprint) {
            return Some(known.clone());
        }
        let known = if finding.has_fragile_fingerprint() {
            // Its line may have moved, so go by functions. Each known finding excuses one, so one more still fails.
            let candidates = self.unclaimed.get_mut(&finding.outline()).filter(|it| !it.is_empty())?;
            candidates.remove(candidates.iter().position(|it| *it == finding.fingerprint).unwrap_or(0))
        } else {
            self.fingerprints.get(&finding.fingerprint)?.clone()
        };
        self.excused.insert(finding.fingerprint.clone(), known.clone());
        Some(known)
    }
}
