//! seamsan's own rules.
//!
//! ```text
//! suppress use-after-free: the reader keeps a stale row
//!   access: parse_row in libreader.so*
//!   access: load in app/tables.py:31
//! ```

use super::{Glob, Line, Lines, Mistake, lsan, split_line_number, valgrind};
use crate::fingerprint::{Grouping, without_serial_numbers};
use crate::stack::{Role, file_name};
use crate::wording::printable;
use crate::{Finding, Frame, Kind};

#[derive(Debug)]
pub(super) struct Pattern {
    /// Empty for any kind.
    kinds: Vec<Kind>,
    /// Each with its stack, or with none for any stack.
    frames: Vec<(Option<Role>, FramePattern)>,
}

#[derive(Debug)]
struct FramePattern {
    function: Glob,
    place: Option<Glob>,
    line: Option<u32>,
}

pub(super) fn starts_rule(line: Line) -> bool {
    line.text.split(|it: char| it.is_whitespace() || it == ':').next() == Some("suppress")
}

pub(super) fn parse(first: Line, lines: &mut Lines) -> Result<(String, Pattern), Mistake> {
    let (kinds, reason) = first.text["suppress".len()..]
        .split_once(':')
        .filter(|(kinds, reason)| !kinds.trim().is_empty() && !reason.trim().is_empty())
        .ok_or_else(|| first.expected("`suppress KIND: REASON`"))?;
    let kinds = match kinds.trim() {
        "any" => Vec::new(),
        list => list.split(',').map(|name| parse_kind(name.trim(), first)).collect::<Result<_, _>>()?,
    };

    let mut frames = Vec::new();
    let continues = |&line: &Line| !starts_rule(line) && !lsan::starts_rule(line) && !valgrind::starts_rule(line);
    while let Some(line) = lines.next_if(continues) {
        let (role, frame) = parse_frame(line)?;
        if kinds == [Kind::Leak] && role.is_some_and(|role| !matches!(role, Role::Alloc | Role::Blame)) {
            return Err(line.mistake("a leak has only an `alloc` stack, and perhaps a `blame` stack"));
        }
        frames.push((role, frame));
    }
    if frames.is_empty() {
        return Err(first.mistake("this rule names no frame; add a line such as `any: FUNCTION in FILE`"));
    }
    Ok((reason.trim().to_owned(), Pattern { kinds, frames }))
}

fn parse_kind(name: &str, line: Line) -> Result<Kind, Mistake> {
    Kind::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
        Line { text: name, ..line }.expected(&format!("{} or any", Kind::ALL.map(Kind::name).join(", ")))
    })
}

fn parse_frame(line: Line) -> Result<(Option<Role>, FramePattern), Mistake> {
    let no_stack = || line.expected("`access:`, `detected:`, `free:`, `alloc:`, `other:`, `blame:` or `any:`");
    let (stack, frame) = line.text.split_once(':').ok_or_else(no_stack)?;
    let role = match stack.trim() {
        "any" => None,
        name => Some(Role::ALL.into_iter().find(|role| role.name() == name).ok_or_else(no_stack)?),
    };

    let frame = single_spaced(frame);
    if frame.contains(" # ") {
        return Err(line.mistake("a comment needs a line of its own"));
    }
    if frame.is_empty() || frame.starts_with("in ") || frame.ends_with(" in") {
        return Err(line.expected("`FUNCTION`, `FUNCTION in PLACE` or `* in PLACE` after the stack"));
    }
    let (function, place) = frame.split_once(" in ").map_or((frame.as_str(), None), |(it, place)| (it, Some(place)));
    let place = place.map(|place| split_line_number(place.trim_start_matches("./")));
    let pattern = FramePattern {
        function: Glob::new(function),
        place: place.map(|(path, _)| Glob::new(path)),
        line: place.and_then(|(_, line)| line),
    };
    Ok((role, pattern))
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Pattern {
    pub fn matches(&self, finding: &Finding) -> bool {
        (self.kinds.is_empty() || self.kinds.contains(&finding.kind))
            && Role::ALL.into_iter().all(|role| self.appears_in(Some(role), finding.stack(role)))
            && Role::ALL.into_iter().any(|role| self.appears_in(None, finding.stack(role)))
    }

    /// The lines for one stack match frames in their order, with any others between them.
    fn appears_in(&self, role: Option<Role>, stack: &[Frame]) -> bool {
        let mut rest = stack.iter();
        self.frames.iter().filter(|(it, _)| *it == role).all(|(_, pattern)| rest.any(|frame| pattern.matches(frame)))
    }
}

impl FramePattern {
    fn matches(&self, frame: &Frame) -> bool {
        let mut names = [frame.name().unwrap_or_default()].into_iter().chain(frame.symbol.as_deref());
        let mut paths = frame.file.iter().chain(&frame.module);
        self.line.is_none_or(|line| frame.line == Some(line))
            && names.any(|name| self.function.matches(&single_spaced(name)))
            && self.place.as_ref().is_none_or(|place| paths.any(|path| matches_tail(place, &single_spaced(path))))
    }
}

/// Matches the whole path, or what follows any of its slashes.
fn matches_tail(pattern: &Glob, path: &str) -> bool {
    pattern.matches(path) || path.match_indices('/').any(|(slash, _)| pattern.matches(path[slash + 1..].trim()))
}

/// A rule that suppresses this finding, ready to paste. It has no line numbers or folders, so it outlives edits.
pub fn rule_for(finding: &Finding) -> String {
    let (finding, mut frames) = (&*finding.as_compiled(), String::new());
    for (role, chosen) in finding.telling_frames(Grouping::Line) {
        for frame in chosen {
            frames += &format!("  {}: {}\n", role.name(), frame_pattern(frame));
        }
    }
    if frames.is_empty() {
        return format!("# This {} has no stack for a rule to match.\n", finding.kind.name());
    }
    let reason = Some(finding.message.trim()).filter(|message| !message.is_empty()).unwrap_or("known");
    format!("suppress {}: {}\n{frames}", finding.kind.name(), printable(reason))
}

fn frame_pattern(frame: &Frame) -> String {
    let name = frame.name().map(|name| literal(&without_serial_numbers(name)));
    let file = frame.file.as_deref().filter(|_| frame.own || frame.is_managed()).map(|file| literal(file_name(file)));
    // A module is the last resort, since its name may hold a version or be a temporary one.
    let module = frame.module.as_deref().map(|module| match file_name(module).split_once(".so.") {
        Some((stem, _)) => literal(&format!("{stem}.so*")),
        None => literal(file_name(module)),
    });
    match (name, file, module) {
        (Some(name), Some(file), _) => format!("{name} in {file}"),
        (Some(name), None, _) => name,
        (None, Some(place), _) | (None, None, Some(place)) => format!("* in {place}"),
        (None, None, None) => "*".to_owned(),
    }
}

/// A pattern that matches `text`, with `*` for whatever a rule would read as syntax or a terminal as a command.
fn literal(text: &str) -> String {
    let is_plain = |character: char| printable(character.encode_utf8(&mut [0; 4])).chars().eq([character]);
    let word = |word: &str| match word {
        "in" | "#" => "*".to_owned(),
        _ => word.chars().map(|character| if is_plain(character) { character } else { '*' }).collect(),
    };
    let pattern = text.split_whitespace().map(word).collect::<Vec<_>>().join(" ");
    if pattern.is_empty() || split_line_number(&pattern).1.is_some() { pattern + "*" } else { pattern }
}
