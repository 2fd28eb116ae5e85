//! Rules that turn a finding into a note.
//!
//! The first line of a rule tells its format, so one file may hold rules of all three.

mod lsan;
mod native;
mod routines;
mod valgrind;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::iter::Peekable;
use std::path::Path;

pub use native::rule_for;

use crate::wording::{printable, shorten};
use crate::{Finding, Severity, Suppressed, Suppressor};

const MAX_FILE_MEBIBYTES: u64 = 16;

/// A pattern in which only `*` is special.
type Glob = wildmatch::WildMatchPattern<'*', '\0'>;

#[derive(Debug, thiserror::Error)]
pub enum SuppressionError {
    #[error("cannot read the suppressions in {}: {cause}", printable(file))]
    Io { file: String, cause: io::Error },
    #[error("{}:{line}: {}", printable(file), printable(cause))]
    Syntax { file: String, line: usize, cause: String },
}

/// The user's rules.
#[derive(Debug, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
}

/// Displays as `file:line: name`, safe to print.
#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub file: String,
    pub line: usize,
    matcher: Matcher,
    used: bool,
}

#[derive(Debug)]
enum Matcher {
    Native(native::Pattern),
    Lsan(lsan::Pattern),
    Valgrind(valgrind::Pattern),
}

/// A trimmed line that is neither blank nor a comment.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

type Lines<'a> = Peekable<std::vec::IntoIter<Line<'a>>>;

struct Mistake {
    line: usize,
    cause: String,
}

impl Line<'_> {
    fn mistake(self, cause: impl Into<String>) -> Mistake {
        Mistake { line: self.number, cause: cause.into() }
    }

    fn expected(self, what: &str) -> Mistake {
        self.mistake(format!("expected {what}, found `{}`", shorten(self.text, 60)))
    }
}

impl Suppressions {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add_file(&mut self, path: &Path) -> Result<(), SuppressionError> {
        let file = path.to_string_lossy();
        let bytes = read_limited(path).map_err(|cause| SuppressionError::Io { file: file.to_string(), cause })?;
        self.add_text(&file, &encoding_rs::UTF_8.decode(&bytes).0)
    }

    /// Adds all the rules in `text`, or none. `file` names it in messages.
    pub fn add_text(&mut self, file: &str, text: &str) -> Result<(), SuppressionError> {
        let located = |Mistake { line, cause }| SuppressionError::Syntax { file: file.to_owned(), line, cause };
        self.rules.extend(parse(file, text).map_err(located)?);
        Ok(())
    }

    /// Turns the finding into a note if a rule matches, and returns whether one did.
    pub fn apply(&mut self, finding: &mut Finding) -> bool {
        let mut first = None;
        for rule in self.rules.iter_mut().filter(|rule| rule.matches(finding)) {
            rule.used = true;
            let source = format!("{}:{}", rule.file, rule.line);
            first.get_or_insert(Suppressed { by: Suppressor::Rule, rule: rule.name.clone(), source });
        }
        let Some(suppressed) = first else { return false };
        finding.severity = Severity::Note;
        finding.suppressed = Some(suppressed);
        true
    }

    /// The user's rules that have matched nothing so far.
    pub fn unused(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| !rule.used)
    }
}

impl Rule {
    fn matches(&self, finding: &Finding) -> bool {
        match &self.matcher {
            Matcher::Native(pattern) => pattern.matches(finding),
            Matcher::Lsan(pattern) => pattern.matches(finding),
            Matcher::Valgrind(pattern) => pattern.matches(finding),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}: {}", printable(&self.file), self.line, printable(&self.name))
    }
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("the file is larger than the limit of {MAX_FILE_MEBIBYTES} MiB")));
    }
    Ok(bytes)
}

fn parse(file: &str, text: &str) -> Result<Vec<Rule>, Mistake> {
    // Joining files with `cat` leaves byte order marks in the middle.
    let trimmed = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
    let lines = trimmed.zip(1..).map(|(text, number)| Line { number, text });
    // Otherwise a first comment would swallow the whole file.
    if let Some(line) = lines.clone().find(|line| line.text.contains('\r')) {
        return Err(line.mistake("lines must end with LF or CRLF, not with CR alone"));
    }
    let lines: Vec<Line> = lines.filter(|line| !line.text.is_empty() && !line.text.starts_with('#')).collect();
    let mut lines = lines.into_iter().peekable();

    let mut rules = Vec::new();
    while let Some(first) = lines.next() {
        let (name, matcher) = if native::starts_rule(first) {
            native::parse(first, &mut lines).map(|(name, pattern)| (name, Matcher::Native(pattern)))?
        } else if lsan::starts_rule(first) {
            (first.text.to_owned(), Matcher::Lsan(lsan::parse(first)?))
        } else if valgrind::starts_rule(first) {
            let Some((name, pattern)) = valgrind::parse(first, &mut lines)? else { continue };
            (name, Matcher::Valgrind(pattern))
        } else {
            return Err(first.expected("`suppress KIND: REASON`, LeakSanitizer's `leak:PATTERN` or Valgrind's `{`"));
        };
        rules.push(Rule { name, file: file.to_owned(), line: first.number, matcher, used: false });
    }
    Ok(rules)
}

/// Splits `path:12` into the path and the line.
fn split_line_number(place: &str) -> (&str, Option<u32>) {
    let numbered = place.rsplit_once(':').and_then(|(path, line)| Some((path.trim(), Some(line.trim().parse().ok()?))));
    numbered.unwrap_or((place, None))
}
