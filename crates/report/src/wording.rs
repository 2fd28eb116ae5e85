//! Phrases that all formats share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::stack::{Fold, Row};
use crate::{Finding, Frame, Kind, Severity, Suppressed, Suppressor};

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

pub fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// A function's name without its types: `std::vector::resize` for `void std::vector<int>::resize(int) const`.
pub fn outline_name(name: &str) -> String {
    // Rust's `module::<impl Type>::method` is `Type::method`.
    if let Some((_, from_type)) = name.split_once("::<impl ") {
        return outline_name(from_type).replacen(">::", "::", 1);
    }
    let mut depth = 0u32;
    let is_outside_brackets = |character: &char| {
        let was_outside = depth == 0;
        depth =
            depth.saturating_add_signed(i32::from("<(".contains(*character)) - i32::from(">)".contains(*character)));
        was_outside && depth == 0
    };
    let plain: String = name.chars().filter(is_outside_brackets).collect();
    let last_word = plain.trim_end_matches(" const").rsplit(' ').next().unwrap_or_default().trim_matches(':');
    // An operator's brackets don't pair up, and some names are all in brackets.
    if last_word.is_empty() || last_word.ends_with("operator") { name } else { last_word }.to_owned()
}

/// `1234567` as "1,234,567".
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// "48 bytes", "9.5 kB", "60 MB".
pub fn size(bytes: u64) -> String {
    let units = [(1_000_000_000, "GB"), (1_000_000, "MB"), (1_000, "kB")];
    match units.into_iter().find(|&(unit, _)| bytes >= unit) {
        None => counted(bytes, "byte"),
        Some((unit, name)) if bytes / unit < 10 => format!("{:.1} {name}", bytes as f64 / unit as f64),
        Some((unit, name)) => format!("{} {name}", grouped(bytes / unit)),
    }
}

/// "1 block", "2 processes".
pub fn counted(number: u64, noun: &str) -> String {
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

impl Frame {
    /// The function's name, or what is known in its place.
    pub(crate) fn label(&self, characters: usize) -> String {
        let name = match (self.name(), &self.nearest) {
            (Some(name), _) => shorten(name, characters),
            (None, Some(nearest)) => format!("?? (near {})", shorten(&outline_name(nearest), characters)),
            (None, None) => "??".to_owned(),
        };
        name + if self.inlined { " (inlined)" } else { "" }
    }
}

impl Fold {
    /// "12 internal frames".
    pub fn caption(self, frames: &[Frame]) -> String {
        let noun = match self {
            Self::Internal => "internal frame",
            Self::Library => "library frame",
            Self::TestRunner => "test runner frame",
        };
        counted(frames.len() as u64, noun)
    }
}

impl Row<'_> {
    /// What stands in place of frames.
    pub fn caption(&self) -> String {
        match *self {
            Row::Frame(_) => String::new(),
            Row::Waiting => "the thread that was waiting for it:".to_owned(),
            Row::Folded(fold, run) => {
                match run.iter().find_map(Frame::name).filter(|_| fold == Fold::Internal).map(outline_name) {
                    Some(name) if run.len() == 1 => format!("... {} ({})", fold.caption(run), shorten(&name, 60)),
                    Some(name) => format!("... {} ({}, ...)", fold.caption(run), shorten(&name, 60)),
                    None => format!("... {}", fold.caption(run)),
                }
            }
        }
    }
}

impl Finding {
    /// Sentences on how often and where it happened, and on how far it can be trusted.
    pub(crate) fn remarks(&self, directory: &Path) -> Vec<String> {
        let mut remarks = Vec::from_iter(self.reached_from(directory));
        if !self.tests.is_empty() {
            remarks.push(format!("in {}", test_list(&self.tests.iter().collect())));
        }
        if self.count > 1
            && self.growth.is_none()
            && !self.message.contains(&format!(" {}", counted(self.count, "time")))
        {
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
        if !self.labels.is_empty() {
            remarks.push(format!("labelled {}", some_of(&Vec::from_iter(&self.labels))));
        }
        if !self.commands.is_empty() {
            let commands: Vec<_> = self.commands.iter().map(|command| format!("`{}`", command_line(command))).collect();
            remarks.push(format!("found by running {}", some_of(&commands)));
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

    /// The managed lines that lead to it, if there are several.
    pub(crate) fn reached_from(&self, directory: &Path) -> Option<String> {
        let callers: BTreeMap<_, _> = self.routes.values().flatten().map(|it| ((&it.file, it.line), it)).collect();
        let lines: Vec<_> = callers.values().map(|frame| frame.short_location(directory)).collect();
        (lines.len() > 1).then(|| format!("reached from {}: {}", counted(lines.len() as u64, "line"), some_of(&lines)))
    }

    /// Brings the message of a leak or of growth up to date with its totals.
    pub fn word_totals(&mut self) {
        if let Some(sentence) = self.leak_sentence().or_else(|| self.growth_sentence()) {
            self.message = sentence;
        }
    }

    fn growth_sentence(&self) -> Option<String> {
        let (block, growth) = self.block.as_ref().zip(self.growth.as_ref())?;
        let rate = match growth.bytes_per_second {
            rate @ 10_000.. => format!("{} a second", size(rate)),
            rate => format!("{} an hour", size(rate.max(1) * 3600)),
        };
        let (total, blocks) = (size(growth.bytes), counted(self.count, "block"));
        Some(format!("memory keeps growing by {rate}: {total} in {blocks}, each {}", block.description))
    }

    pub fn leak_sentence(&self) -> Option<String> {
        let block = self.block.as_ref().filter(|block| self.kind == Kind::Leak && !block.description.is_empty());
        let (block, leak) = block.zip(self.leak.as_ref())?;
        let (what, size) = (&block.description, counted(leak.bytes, "byte"));
        let held = match leak.indirect_bytes {
            0 => String::new(),
            more => format!(", with {} more behind that", counted(more, "byte")),
        };
        if let Some(culprit) = self.stacks.blame.iter().find(|frame| frame.is_users()).or(self.stacks.blame.first()) {
            let culprit = culprit.name().map_or_else(|| "native code".into(), outline_name);
            return Some(match self.count {
                1 => format!("{culprit} never dropped its reference to {what} of {size}{held}"),
                count => format!(
                    "{culprit} never dropped its reference to {what} {}, {size} in all{held}",
                    counted(count, "time")
                ),
            });
        }
        Some(match self.count {
            1 => format!("{what} of {size} was never freed, and nothing points to it{held}"),
            count => format!("{what} was lost {}, {size} in all{held}", counted(count, "time")),
        })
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
        let workers: BTreeSet<_> = self.origins.iter().filter_map(|origin| origin.worker.as_ref()).collect();
        let in_workers = (!workers.is_empty()).then(|| format!("in {}", some_of(&Vec::from_iter(workers))));
        hosts.chain(in_workers).collect::<Vec<_>>().join(", ")
    }
}

/// "the test a", "the tests a, b".
pub(crate) fn test_list(tests: &BTreeSet<&String>) -> String {
    format!("the test{} {}", if tests.len() == 1 { "" } else { "s" }, some_of(&Vec::from_iter(tests)))
}

/// "a, b, c, d, e and 2 more".
pub(crate) fn some_of(items: &[impl ToString]) -> String {
    const MAX_NAMED: usize = 5;
    let named = items.iter().take(MAX_NAMED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {} more", grouped(more as u64)),
    }
}

/// A command's words, short enough for a sentence. A class path or a script can fill pages.
pub(crate) fn command_line(words: &[String]) -> String {
    const MAX_WORD_CHARACTERS: usize = 200;
    let word = |word: &String| match shorten(word, MAX_WORD_CHARACTERS) {
        word if word.is_empty() || word.contains(char::is_whitespace) => format!("'{word}'"),
        word => word,
    };
    words.iter().map(word).collect::<Vec<_>>().join(" ")
}

fn ranges(sorted: &[u32]) -> String {
    let runs = sorted.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}
