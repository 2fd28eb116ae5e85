//! Decides which lost blocks are errors. Most programs lose a few blocks once, which is not worth anyone's time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use seamsan_report::{Finding, Frame, Kind, Leak, Severity};
use seamsan_wire::LostBlocks;
use seamsan_wire::ownership::{Origin, is_system_library};

use super::blame::{self, Judgement};
use super::block_of;
use super::leak_words::leak_help;
use crate::cli::Leaks;
use crate::modules::Modules;
use crate::runtimes;
use crate::symbols::{Detail, Symbolizer};

/// A site that has lost this many blocks keeps losing them.
const KEEPS_LOSING: u64 = 4;
/// A library may lose a handful in one call and never again, as for the entries of a table.
const LIBRARY_KEEPS_LOSING: u64 = 10;

#[derive(Clone, Copy)]
pub struct LeakRules {
    pub which: Leaks,
    /// The process skipped its clean-up.
    pub abrupt: bool,
    pub keeps_notes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Blame {
    /// One-time set-up, or no own code on the stack.
    Nobody,
    /// A library allocated it, under own code.
    Library,
    /// The same, but that library was not installed, so the user has built it and can mend it.
    LocalLibrary,
    /// A runtime allocated it for an own line.
    OwnLine,
    OwnCodeAllocated,
}

struct Group<'a> {
    lost: &'a LostBlocks,
    blame: Blame,
    count: u64,
    leak: Leak,
}

/// The findings have no message yet: merge equal ones, then call [`super::word_leak`].
pub fn from_leaks(lost: &[LostBlocks], rules: LeakRules, symbolizer: &mut Symbolizer) -> Vec<Finding> {
    let mut sites = BTreeMap::<_, Vec<_>>::new();
    for lost in lost {
        let blame = if lost.sample.alloc.once {
            Blame::Nobody
        } else {
            blame(&symbolizer.stack(&lost.sample.alloc.frames, Detail::Ownership), symbolizer.modules)
        };
        let leak = Leak { bytes: lost.bytes, indirect_bytes: lost.indirect_bytes };
        sites.entry(lost.site).or_default().push(Group { lost, blame, count: lost.count, leak });
    }
    let mut findings = Vec::new();
    for groups in sites.into_values() {
        let blamed = || groups.iter().filter(|group| group.blame != Blame::Nobody);
        let blocks = blamed().fold(0u64, |sum, group| sum.saturating_add(group.count));
        let tests = blamed().map(|group| group.lost.epoch).collect::<BTreeSet<_>>().len() as u64;
        for Group { lost, blame, count, leak } in groups {
            let is_error = rules.which == Leaks::All
                || lost.blame.as_ref().is_some_and(|blame| blame.cure.is_some())
                || match blame {
                    Blame::Nobody => false,
                    Blame::Library => blocks >= LIBRARY_KEEPS_LOSING || tests >= KEEPS_LOSING,
                    Blame::LocalLibrary | Blame::OwnLine => blocks >= KEEPS_LOSING,
                    Blame::OwnCodeAllocated => !rules.abrupt || blocks >= KEEPS_LOSING,
                };
            let mut finding = Finding::new(Kind::Leak, String::new());
            let detail = if is_error || rules.keeps_notes { Detail::Full } else { Detail::Ownership };
            finding.stacks.alloc = symbolizer.stack(&lost.sample.alloc.frames, detail);
            finding.severity = if is_error { Severity::Error } else { Severity::Note };
            finding.help.push(leak_help(&lost.sample));
            match lost.blame.as_ref().filter(|_| is_error).and_then(|it| blame::judge(it, &mut finding, symbolizer)) {
                Some(Judgement::Culprit(it)) => finding.help = vec![format!("{}. {}", it.sentence, it.cure)],
                Some(Judgement::Lead(lead)) => finding.help.push(lead),
                None => {}
            }
            findings.push(Finding { count, leak: Some(leak), block: Some(block_of(&lost.sample)), ..finding });
        }
    }
    // Of findings that are merged, the first gives the words.
    findings.sort_by_key(|finding| (finding.stacks.blame.is_empty(), finding.help.len() == 1));
    findings
}

fn blame(stack: &[Frame], modules: &Modules) -> Blame {
    let Some(own) = stack.iter().position(|frame| frame.own) else { return Blame::Nobody };
    let is_setup = |frame: &Frame| runtimes::ALL.iter().any(|runtime| runtime.is_setup(frame));
    let is_loader = |frame: &Frame| module_name(frame).starts_with(b"ld-");
    let is_built_here = |frame: &Frame| {
        frame
            .module
            .as_ref()
            .and_then(|path| modules.at(Path::new(path)))
            .is_some_and(|it| it.origin != Origin::Installed)
    };
    let (called, callers) = stack.split_at(own);
    // A module's initialiser runs once, but a line of the program's that calls into the module need not.
    let mut up_to_own_line = callers.iter().take_while(|frame| !(frame.own && frame.is_managed()));
    if called.iter().any(|frame| is_setup(frame) || is_loader(frame)) || up_to_own_line.any(is_setup) {
        Blame::Nobody
    } else if called.iter().all(|frame| is_wrapper(frame, &stack[own])) {
        Blame::OwnCodeAllocated
    } else if called.iter().all(|frame| frame.internal) {
        Blame::OwnLine
    } else if called.iter().find(|frame| !is_wrapper(frame, &stack[own])).is_some_and(is_built_here) {
        Blame::LocalLibrary
    } else {
        Blame::Library
    }
}

fn module_name(frame: &Frame) -> &[u8] {
    frame.module.as_deref().and_then(|module| Path::new(module).file_name()).unwrap_or_default().as_encoded_bytes()
}

/// `strdup`, a container's allocator and the like allocate for their caller.
fn is_wrapper(frame: &Frame, own: &Frame) -> bool {
    let is_standard_library =
        |file: &str| file.starts_with("/rustc/") || file.contains("/include/c++/") || file.contains("/rustlib/src/");
    // Rust's comes compiled, and not all of it has lines.
    let is_rusts = frame.function.as_deref().is_some_and(|name| name.trim_start_matches('<').starts_with("alloc::"));
    is_system_library(module_name(frame))
        || frame.module == own.module && frame.file.as_deref().map_or(is_rusts, is_standard_library)
        || runtimes::ALL.iter().any(|runtime| runtime.is_wrapper(frame))
}
