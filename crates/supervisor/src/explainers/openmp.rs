//! Two OpenMP runtimes in one process.

use seamsan_report::{Finding, Kind};

use super::clash_words;
use super::facts::{Facts, Library, OpenMpRuntime};

/// The runtime that has failed, and the others.
fn parties(facts: &Facts) -> Option<(&OpenMpRuntime, Vec<&OpenMpRuntime>)> {
    let frame = facts.failing_frame().filter(|_| facts.is_crash())?;
    let (failed, others): (Vec<_>, _) = facts.openmp_runtimes.iter().partition(|it| it.library.holds(frame));
    Some((failed.first()?, others))
}

pub fn explain(facts: &Facts) -> Option<Finding> {
    let (failed, others) = parties(facts)?;
    let is_rival = |other: &&&OpenMpRuntime| facts.is_abort && failed.refuses_company && other.refuses_company;
    let calls_failed = |other: &&&OpenMpRuntime| {
        facts.stack().windows(2).any(|pair| failed.library.holds(&pair[0]) && other.library.holds(&pair[1]))
    };
    let (other, deed) = match others.iter().find(calls_failed) {
        Some(other) => (&other.library, "called into"),
        None => (&others.iter().find(is_rival)?.library, "was already loaded beside"),
    };
    let failed = &failed.library;
    let mut finding =
        facts.explained_as(Kind::LibraryClash, format!("one OpenMP runtime, {other}, {deed} another, {failed}"));
    finding.help.push(
        "install the packages that bring them from one source, so that they share a runtime, or use them in separate \
         processes. KMP_DUPLICATE_LIB_OK only hides the clash."
            .into(),
    );
    let both: [&Library; 2] = [other, failed];
    finding.libraries = both.map(|library| library.path.clone()).into();
    finding.related = both.into_iter().filter(|it| !it.loaded.is_empty()).map(clash_words::loaded).collect();
    Some(finding)
}

pub fn remark(facts: &Facts, finding: &mut Finding) {
    if let Some(other) = parties(facts).and_then(|(_, others)| others.first().copied()) {
        finding.help.push(format!("a second OpenMP runtime is loaded, {}. That need not be the cause.", other.library));
    }
}
