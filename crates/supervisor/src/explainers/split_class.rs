//! A crash in a method of a C++ class whose other methods were bound to another version of it. One version's code has
//! set the object up, and the other's reads it.

use seamsan_report::{Finding, Kind};

use super::clash_words;
use super::facts::{Binding, Contact, Difference, Facts};

pub fn explain(facts: &Facts) -> Option<Finding> {
    let is_split = |binding: &&Binding| binding.contact == Contact::SameClass && binding.difference >= Difference::Code;
    let binding = facts.bindings.iter().find(is_split).filter(|_| facts.is_crash())?;
    let caller = facts.failing_frame().and_then(|frame| frame.module.as_ref());
    let mut finding = facts.explained_as(Kind::LibraryClash, clash_words::sentence(binding));
    finding.help.insert(0, "one object of that class was handled by the code of both.".into());
    clash_words::complete(&mut finding, binding);
    finding.libraries.extend(caller.cloned());
    Some(finding)
}
