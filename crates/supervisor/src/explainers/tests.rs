//! The facts in `recorded/` are those of real failures, cut down to their innermost frames.

use seamsan_report::Kind;

use super::diagnose;
use super::facts::{Contact, Difference, Facts};

macro_rules! recorded {
    ($name:literal) => {
        serde_json::from_str::<Facts>(include_str!(concat!("recorded/", $name, ".json"))).unwrap()
    };
}

#[track_caller]
fn assert_says(facts: &Facts, kind: Kind, words: &str) {
    let finding = diagnose(facts);
    let text = format!("{}\n{}", finding.message, finding.help.join("\n"));
    assert!(finding.kind == kind && text.contains(words), "{:?}: {text}", finding.kind);
}

#[test]
fn a_copy_on_the_stack_is_the_cause_only_if_it_differs() {
    let mut facts = recorded!("other_copy");
    assert_says(&facts, Kind::LibraryClash, "Load libfirst.so with RTLD_LOCAL");
    facts.bindings[0].difference = Difference::Code;
    assert_says(&facts, Kind::LibraryClash, "different code");
    facts.bindings[0].is_weak = true;
    assert_says(&facts, Kind::Crash, "often harmless");
    facts.bindings[0].is_weak = false;
    for harmless in [Difference::None, Difference::Build] {
        facts.bindings[0].difference = harmless;
        assert_eq!(diagnose(&facts), facts.failure);
    }
}

#[test]
fn a_class_that_two_libraries_share_explains_a_wild_jump() {
    let mut facts = recorded!("split_class");
    assert_says(&facts, Kind::LibraryClash, "std::random_device");
    facts.bindings.iter_mut().for_each(|binding| binding.contact = Contact::None);
    assert_eq!(diagnose(&facts).kind, Kind::Crash);
}

#[test]
fn only_runtimes_that_refuse_company_explain_an_abort() {
    let mut facts = recorded!("two_openmp_runtimes");
    assert_says(&facts, Kind::LibraryClash, "was already loaded beside");
    facts.openmp_runtimes[0].refuses_company = false;
    assert_says(&facts, Kind::Crash, "need not be the cause");
}

#[test]
fn a_module_for_another_numpy_is_only_a_lead_without_its_deed() {
    let mut facts = recorded!("newer_numpy");
    assert_says(&facts, Kind::LibraryClash, "(pandas 3.0.4) was built for a newer NumPy");
    facts.abi_mismatch.as_mut().unwrap().deed = None;
    assert_says(&facts, Kind::Crash, "may be the cause");
}

#[test]
fn a_call_after_shutdown_must_come_from_outside_the_runtime() {
    let mut facts = recorded!("after_shutdown");
    assert_says(&facts, Kind::InvalidCall, "PyGILState_Ensure() was called after Python had shut down");
    let stack = &mut facts.failure.stacks.access;
    let caller = stack.iter().position(|frame| frame.own).unwrap();
    stack.insert(caller + 1, stack[caller - 1].clone());
    assert_eq!(diagnose(&facts).kind, Kind::Crash);
}

#[test]
fn the_want_of_the_gil_explains_only_a_null_pointer_in_a_function_that_needs_it() {
    let mut facts = recorded!("after_shutdown");
    (facts.ended_runtime, facts.unlocked_runtime) = (None, Some("Python".into()));
    assert_eq!(diagnose(&facts).kind, Kind::Crash, "PyGILState_Ensure needs none");
    facts.called = Some("PyList_New".into());
    assert_says(&facts, Kind::InvalidCall, "PyList_New() was called without the GIL");
    facts.failure.access.as_mut().unwrap().address = 1 << 40;
    assert_eq!(diagnose(&facts).kind, Kind::Crash);
}

#[test]
fn a_jump_into_an_unloaded_library_names_its_function() {
    let facts = recorded!("unloaded");
    assert_says(&facts, Kind::UseAfterFree, "count_words() was called after libplugin.so had been unloaded");
    assert!(!diagnose(&facts).stacks.free.is_empty());
}
