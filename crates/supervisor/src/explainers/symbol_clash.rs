//! A failure that passes through a symbol which was bound to another module's copy. Duplicate symbols are normal, so
//! the two copies must differ in a way that matters.

use seamsan_report::{Finding, Frame, Kind, file_name};

use super::clash_words;
use super::facts::{Binding, Contact, Difference, Facts};

pub fn explain(facts: &Facts) -> Option<Finding> {
    let binding = facts.bindings.iter().find(|binding| is_cause(binding, facts))?;
    let mut finding = facts.explained_as(Kind::LibraryClash, clash_words::sentence(binding));
    clash_words::complete(&mut finding, binding);
    Some(finding)
}

fn is_cause(binding: &Binding, facts: &Facts) -> bool {
    match (binding.contact, &binding.difference) {
        (Contact::Through | Contact::Shared, Difference::Size { .. } | Difference::Types { .. }) => true,
        // A template's copies differ with every compiler, and a program may mean to replace a library's function.
        (Contact::Through, Difference::Code) => {
            facts.is_crash() && !binding.is_weak && !binding.bound.library.is_executable
        }
        // Two copies of a library that register the same things in one table, as protobuf and LLVM do.
        (Contact::Through, _) => facts.is_abort && !binding.is_weak && facts.stack().iter().any(is_loader),
        (Contact::Shared, _) => is_destroyed_by_both(binding, facts),
        _ => false,
    }
}

fn is_loader(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| file_name(module).starts_with("ld-"))
}

/// Each module runs the destructor of the one variable that they share.
fn is_destroyed_by_both(binding: &Binding, facts: &Facts) -> bool {
    let stacks = &facts.failure.stacks;
    let is_at_exit = |stack: &[Frame]| {
        stack
            .iter()
            .any(|frame| frame.is_c_library() && matches!(frame.name(), Some("exit" | "__cxa_finalize" | "__GI_exit")))
    };
    let is_between = [&binding.user, &binding.bound.library]
        .iter()
        .all(|it| stacks.access.iter().chain(&stacks.free).any(|frame| it.holds(frame)));
    !binding.is_weak && is_between && is_at_exit(&stacks.access) && is_at_exit(&stacks.free)
}

pub fn remark(facts: &Facts, finding: &mut Finding) {
    let is_suspect = |it: &&Binding| it.contact == Contact::Through && it.difference == Difference::Code;
    if let Some(binding) = facts.bindings.iter().find(is_suspect) {
        let sentence = clash_words::sentence(binding);
        finding.help.push(format!("{sentence}, and the two have different code. That is often harmless, or meant."));
    }
}
