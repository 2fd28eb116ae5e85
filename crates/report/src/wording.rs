//! Phrases that all formats share.

use std::collections::{BTreeMap, BTreeSet};

use crate::stack::Row;
use crate::{Finding, Kind, Severity, Suppressed, Suppressor};

/// Spells out every character that could steer a terminal, reorder text or be illegal in XML.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let steers_layout = matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if character == '\t' {
            safe.push(' ');
        } else if character.is_control() || steers_layout || matches!(character, '\u{fffe}' | '\u{ffff}') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

pub(crate) fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// `1234567` as "1,234,567".
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// "1 block", "2 processes".
pub(crate) fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(number))
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Note => "note",
        }
    }
}

impl Row<'_> {
    /// What stands in place of frames.
    pub fn caption(&self) -> String {
        match self {
            Row::Frame(_) => String::new(),
            Row::Waiting => "the thread that was waiting for it:".to_owned(),
            Row::Library(run) => format!("... {}", counted(run.len() as u64, "library frame")),
            Row::Internal(run) => {
                let frames = counted(run.len() as u64, "internal frame");
                match run.iter().find_map(|frame| frame.name()) {
                    Some(name) if run.len() == 1 => format!("... {frames} ({})", shorten(name, 60)),
                    Some(name) => format!("... {frames} ({}, ...)", shorten(name, 60)),
                    None => format!("... {frames}"),
                }
            }
        }
    }
}

impl Finding {
    /// Sentences on how often and where it happened, and on how far it can be trusted.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if !self.tests.is_empty() {
            remarks.push(format!("in {}", test_list(&self.tests.iter().collect())));
        }
        // A leak's sentence has its count, until other processes add to that.
        if self.count > 1 && !self.message.contains(&format!(" {} times", self.count)) {
            remarks.push(match (self.kind, &self.leak) {
                (Kind::Leak, Some(leak)) => {
                    format!("{} lost here, {} in all", counted(self.count, "block"), counted(leak.bytes, "byte"))
                }
                (Kind::Leak, None) => format!("{} lost here", counted(self.count, "block")),
                _ => format!("this happened {}", counted(self.count, "time")),
            });
        }
        if self.possible_consequence {
            remarks.push("the process had gone on after an earlier error, which may have caused this one".to_owned());
        }
        if !self.origins.is_empty() {
            remarks.push(format!("seen on {}", self.origin_list()));
        }
        if let Some(Suppressed { by, rule, source }) = &self.suppressed {
            remarks.push(match by {
                Suppressor::Rule => format!("suppressed by the rule \"{rule}\" ({source})"),
                Suppressor::BuiltIn => format!("known to be by design: {rule} ({source})"),
                Suppressor::Baseline => format!("already in the baseline {source}"),
            });
        }
        remarks
    }

    /// "node1 (ranks 0-3, 7), node2 (rank 8)".
    fn origin_list(&self) -> String {
        let mut hosts: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
        for origin in &self.origins {
            hosts.entry(origin.host.as_deref().unwrap_or("an unnamed host")).or_default().extend(origin.rank);
        }
        let hosts = hosts.iter().map(|(host, ranks)| match ranks.as_slice() {
            [] => (*host).to_owned(),
            [rank] => format!("{host} (rank {rank})"),
            _ => format!("{host} (ranks {})", ranges(ranks)),
        });
        hosts.collect::<Vec<_>>().join(", ")
    }
}

/// "the test a", "the tests a, b, c, d, e and 2 more".
pub(crate) fn test_list(tests: &BTreeSet<&String>) -> String {
    const MAX_NAMED: usize = 5;
    let named = tests.iter().take(MAX_NAMED).map(|test| test.as_str()).collect::<Vec<_>>().join(", ");
    match tests.len() {
        1 => format!("the test {named}"),
        ..=MAX_NAMED => format!("the tests {named}"),
        count => format!("the tests {named} and {} more", count - MAX_NAMED),
    }
}

fn ranges(sorted: &[u32]) -> String {
    let runs = sorted.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}
