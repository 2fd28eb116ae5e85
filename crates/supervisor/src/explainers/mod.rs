//! Says why a process failed. Each explainer is a function of the [`Facts`], and needs no process and no file.

mod abi;
mod clash_words;
pub mod facts;
mod gathering;
mod last_words;
mod openmp;
mod other_threads;
mod shadowed_library;
mod shutdown;
mod silent_clash;
mod split_class;
mod symbol_clash;
#[cfg(test)]
mod tests;
mod twins;
mod unload;

use std::collections::BTreeSet;

use seamsan_report::{Finding, Kind};
use seamsan_wire::scene::Linkage;
use seamsan_wire::{Cause, Incident};

use crate::symbols::Symbolizer;
use facts::Facts;
use gathering::Gatherer;
use twins::Twins;

/// The first whose evidence holds replaces the failure. Those that need the most of it come first.
const EXPLAINERS: [fn(&Facts) -> Option<Finding>; 7] = [
    unload::explain,
    shutdown::explain,
    openmp::explain,
    abi::explain,
    symbol_clash::explain,
    shadowed_library::explain,
    split_class::explain,
];

/// What is known of a failure that stays unexplained.
const REMARKS: [fn(&Facts, &mut Finding); 6] = [
    last_words::remark,
    symbol_clash::remark,
    shadowed_library::remark,
    openmp::remark,
    abi::remark,
    other_threads::remark,
];

fn diagnose(facts: &Facts) -> Finding {
    if let Some(stated) = crate::runtimes::ALL.iter().find_map(|runtime| runtime.diagnose(facts)) {
        return stated;
    }
    if let Some(mut explained) = EXPLAINERS.iter().find_map(|explain| explain(facts)) {
        last_words::remark(facts, &mut explained);
        return explained;
    }
    let mut failure = facts.failure.clone();
    REMARKS.iter().for_each(|remark| remark(facts, &mut failure));
    failure
}

#[derive(Default)]
pub struct Explainers {
    twins: Twins,
    /// The libraries of each clash that has explained a failure. One bug is one error.
    explained: BTreeSet<BTreeSet<String>>,
}

impl Explainers {
    /// `failure` is what the incident looks like by itself.
    pub fn explain(&mut self, failure: Finding, incident: &Incident, symbolizer: &mut Symbolizer) -> Finding {
        if matches!(incident.cause, Cause::Call { .. } | Cause::Damage { .. } | Cause::Variable { .. } | Cause::Race(_))
        {
            return failure;
        }
        let facts = Gatherer { twins: &mut self.twins, symbolizer }.of_failure(failure, incident);
        facts.record_if_asked();
        let finding = diagnose(&facts);
        if finding.kind == Kind::LibraryClash {
            self.explained.insert(finding.libraries.clone());
        }
        finding
    }

    /// For modules that have not failed.
    pub fn check(&mut self, linkage: &Linkage, symbolizer: &mut Symbolizer) -> Vec<Finding> {
        let mut gatherer = Gatherer { twins: &mut self.twins, symbolizer };
        let mut findings = silent_clash::findings(&gatherer.harmful_bindings(linkage));
        findings.extend(gatherer.shadows(linkage).iter().map(shadowed_library::note));
        findings.retain(|finding| !self.explained.contains(&finding.libraries));
        findings
    }
}
