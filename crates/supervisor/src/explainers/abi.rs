//! A module that was built for another version of the library that it runs on. The module is to blame, not its host.

use seamsan_report::{Finding, Kind};

use super::facts::{AbiMismatch, Facts, with_package};

fn sentence(AbiMismatch { module, host, built_for, packages, .. }: &AbiMismatch) -> String {
    let host = packages[1].clone().unwrap_or_else(|| with_package(host, &None));
    format!("{} was built for {built_for}, and runs on {host}", with_package(module, &packages[0]))
}

pub fn explain(facts: &Facts) -> Option<Finding> {
    let mismatch = facts.abi_mismatch.as_ref()?;
    let mut finding = facts.explained_as(Kind::LibraryClash, sentence(mismatch));
    finding.help.insert(0, mismatch.deed.clone()?);
    finding.help.push(mismatch.cure.clone());
    finding.libraries = [mismatch.module.clone(), mismatch.host.clone()].into();
    Some(finding)
}

pub fn remark(facts: &Facts, finding: &mut Finding) {
    finding.help.extend(facts.abi_mismatch.as_ref().map(|it| format!("{}, which may be the cause.", sentence(it))));
}
