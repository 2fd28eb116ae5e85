//! The words for lost blocks.

use seamsan_report::{Finding, Frame, Kind, public_name};
use seamsan_wire::Block;

use super::draft::{Draft, Event};
use super::library;
use crate::cli::Checks;

/// Functions of the C library whose results do not go to `free`.
const RELEASERS: [(&str, &str); 8] = [
    ("getaddrinfo", "freeaddrinfo"),
    ("getifaddrs", "freeifaddrs"),
    ("opendir", "closedir"),
    ("fdopendir", "closedir"),
    ("regcomp", "regfree"),
    ("glob", "globfree"),
    ("iconv_open", "iconv_close"),
    ("newlocale", "freelocale"),
];

pub fn leak_help(block: &Block) -> String {
    give_to(&block.releaser)
}

fn give_to(releaser: &str) -> String {
    format!("give each to {releaser} when you are done with it.")
}

pub fn word_leak(mut finding: Finding, checks: &Checks) -> Finding {
    if !finding.stacks.blame.is_empty() {
        finding.word_totals();
        return finding;
    }
    // Naming a library takes time, which no correct run should pay.
    let mut given = std::mem::take(&mut finding.help).into_iter();
    let cause = finding.is_error().then(|| indirect_help(&finding.stacks.alloc)).flatten().or(given.next());
    let mut finding = Draft { finding, cause, ..Draft::new(Kind::Leak, Event::Leak) }.finish(checks);
    finding.help.extend(given);
    finding
}

/// For a block that own code has not taken from the heap itself.
fn indirect_help(alloc: &[Frame]) -> Option<String> {
    if let Some(library) = library::outermost(alloc) {
        return Some(format!(
            "{library} allocated this. If it handed the block to you, release it as its documentation says. If not, report the leak there."
        ));
    }
    let (called, callers) = alloc.split_at(alloc.iter().position(Frame::is_users)?);
    let is_in_container = called.iter().any(Frame::is_standard_library);
    match callers[0].language.as_str() {
        "rust" if is_in_container => {
            Some("look for an into_raw without its from_raw, a mem::forget, or a cycle of Rc or Arc.".into())
        }
        "c++" if is_in_container => Some(
            "the container or smart pointer that owned this was never destroyed, or gave it up with release().".into(),
        ),
        _ => {
            let callee = public_name(callers.iter().find(|frame| !frame.inlined)?.callee.as_deref()?);
            RELEASERS.iter().find(|(name, _)| *name == callee).map(|(_, releaser)| give_to(releaser))
        }
    }
}
