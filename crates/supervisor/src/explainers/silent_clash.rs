//! Symbols that were bound to a copy of another size or type, in a process that has not failed.

use std::collections::BTreeMap;

use seamsan_report::{Finding, Kind, Severity, counted};

use super::clash_words;
use super::facts::{Binding, Difference};

/// One for each pair of modules.
pub fn findings(bindings: &[Binding]) -> Vec<Finding> {
    let mut pairs = BTreeMap::<_, Vec<_>>::new();
    for binding in bindings {
        pairs.entry((&binding.user.path, &binding.bound.library.path)).or_default().push(binding);
    }
    let finding = |mut same: Vec<&Binding>| {
        same.sort_by_key(|binding| !is_certain(binding));
        of_pair(same[0], same.len() - 1)
    };
    pairs.into_values().map(finding).collect()
}

/// Released libraries do share a variable that is larger than one of them thinks, as Fortran's common blocks are. And
/// two that one package has side by side, as the narrow and the wide ncurses, do end up in programs that work.
fn is_certain(binding: &Binding) -> bool {
    let (expected, bound) = (&binding.expected.library, &binding.bound.library);
    if expected.package.is_some() && expected.package == bound.package {
        return false;
    }
    let is_released = binding.user.is_installed && binding.bound.library.is_installed;
    !matches!(binding.difference, Difference::Size { expected, bound } if bound > expected && is_released)
}

fn of_pair(binding: &Binding, others: usize) -> Finding {
    let mut finding = Finding::new(Kind::LibraryClash, clash_words::sentence(binding));
    finding.stacks.access = match binding.user.loaded.as_slice() {
        [] => vec![binding.expected.place.clone()],
        loaded => loaded.into(),
    };
    clash_words::complete(&mut finding, binding);
    if others > 0 {
        finding.help.insert(1, format!("the same holds for {}.", counted(others as u64, "more symbol")));
    }
    if !is_certain(binding) {
        finding.severity = Severity::Note;
    }
    finding
}
