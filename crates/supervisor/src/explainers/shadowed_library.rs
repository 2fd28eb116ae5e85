//! Two libraries with one SONAME. The loader takes the first for both, and the second never loads.

use seamsan_report::{Finding, Kind, Severity};

use super::clash_words;
use super::facts::{Difference, Facts, Shadow};

fn sentence(Shadow { user, taken, passed_over, .. }: &Shadow) -> String {
    format!("{user} got {} in place of {}, a different library of the same name", taken.path, passed_over.path)
}

fn complete(finding: &mut Finding, Shadow { user, taken, passed_over, .. }: &Shadow) {
    finding.help.push(format!(
        "a process has one library of each name. Import or load {} first, if the other user can do with its version. \
         For good, give each bundled library a name of its own, as auditwheel does.",
        user.name()
    ));
    finding.libraries = [user, taken, passed_over].map(|library| library.path.clone()).into();
    finding.related = [taken, user].into_iter().filter(|it| !it.loaded.is_empty()).map(clash_words::loaded).collect();
}

/// Nothing proves harm.
pub fn note(shadow: &Shadow) -> Finding {
    let mut finding = Finding { severity: Severity::Note, ..Finding::new(Kind::LibraryClash, sentence(shadow)) };
    complete(&mut finding, shadow);
    finding
}

/// Versions of one library are meant to differ in their code, so only their types are evidence.
pub fn explain(facts: &Facts) -> Option<Finding> {
    facts.shadows.iter().find_map(|shadow| {
        let (function, difference) = shadow.call.as_ref().filter(|(_, difference)| *difference > Difference::Code)?;
        let mut finding = facts.explained_as(Kind::LibraryClash, sentence(shadow));
        let contrast = clash_words::contrast(difference, &shadow.passed_over.path, &shadow.taken.path)?;
        finding.help.push(format!("it called {}: {contrast}", clash_words::name(function)));
        complete(&mut finding, shadow);
        Some(finding)
    })
}

pub fn remark(facts: &Facts, finding: &mut Finding) {
    finding.help.extend(facts.shadows.first().map(|it| format!("{}, and this failed in a call to it.", sentence(it))));
}
