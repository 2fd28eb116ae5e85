//! What a program said as it aborted. A test runner or a service may have swallowed its output.

use seamsan_report::{Finding, shorten};

use super::facts::{Facts, LastWords};

/// With these, runtimes begin the message that their traceback follows.
const FATAL_MARKS: [&str; 5] = ["Fatal Python error", "panicked at", "FATAL ERROR", "[BUG]", "fatal error"];
const MAX_LINES: usize = 2;
const MAX_CHARACTERS: usize = 400;

pub fn remark(facts: &Facts, finding: &mut Finding) {
    let LastWords { abort_message, exception, error_output } = &facts.last_words;
    let quote = |text: &str| shorten(text.trim(), MAX_CHARACTERS);
    let words = match exception {
        _ if !abort_message.is_empty() => format!("its last words: {}", quote(abort_message)),
        Some((kind, what)) if what.is_empty() => format!("it ended over a C++ exception, of the type {kind}."),
        Some((kind, what)) => format!("it ended over a C++ exception, {kind}: {}", quote(what)),
        None if error_output.trim().is_empty() => return,
        None => format!("its last output: {}", quote(&gist(error_output))),
    };
    finding.help.insert(0, words);
}

fn gist(output: &str) -> String {
    let lines: Vec<_> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let fatal = lines.iter().position(|line| FATAL_MARKS.iter().any(|mark| line.contains(mark)));
    let first = fatal.unwrap_or(lines.len().saturating_sub(MAX_LINES));
    lines[first..].iter().take(MAX_LINES).copied().collect::<Vec<_>>().join(" ")
}
