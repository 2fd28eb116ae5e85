//! Splits R's source files into words, and finds the pieces that R evaluates by themselves.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use seamsan_wire::ownership::in_package;
use walkdir::{DirEntry, WalkDir};

use super::words::{Piece, Sources, Word};

/// The folder may be a home folder, and R waits for the answer.
const MAX_ENTRIES: usize = 20_000;
const MAX_DEPTH: usize = 5;
const MAX_BYTES: u64 = 16 << 20;

/// The script, and the R files below a folder. Of equal pieces the one in the shallowest file counts, and no copy that
/// `R CMD check` has made.
pub fn read(folder: &Path, script: Option<PathBuf>) -> Sources {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().as_bytes();
        entry.depth() == 0 || !name.starts_with(b".") && name != b"renv" && !in_package(name)
    };
    let entries = WalkDir::new(folder).max_depth(MAX_DEPTH).into_iter().filter_entry(is_own).take(MAX_ENTRIES);
    let is_r = |path: &PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("r"));
    let mut paths: Vec<_> = entries.flatten().map(DirEntry::into_path).filter(is_r).collect();
    paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));
    let (mut sources, mut pieces, mut bytes) = (Sources::default(), HashMap::new(), 0);
    for path in script.into_iter().chain(paths) {
        let Some(size) = path.metadata().ok().filter(|it| it.is_file()).map(|it| it.len()) else { continue };
        let Some(text) = (bytes + size <= MAX_BYTES).then(|| std::fs::read(&path).ok()).flatten() else { continue };
        bytes += size;
        add_file(&mut sources, &mut pieces, &text);
        sources.paths.push(path.as_os_str().as_bytes().into());
    }
    sources.pieces = pieces.into_values().collect();
    sources.pieces.sort_by_key(|piece| piece.sum);
    sources
}

fn add_file(sources: &mut Sources, pieces: &mut HashMap<u64, Piece>, text: &[u8]) {
    let (path, mut sums) = (sources.paths.len() as u32, vec![0u64]);
    let (offset, Split { words, extents }) = (sources.words.len(), split(text));
    words.iter().for_each(|(word, _)| sums.push(word.add_to(sums[sums.len() - 1])));
    for (start, end) in extents {
        let (sum, first_word) = (sums[end].wrapping_sub(sums[start]), (offset + start) as u32);
        match pieces.entry(sum) {
            Entry::Vacant(entry) => {
                _ = entry.insert(Piece { sum, path, first_word, length: Some((end - start) as u32) })
            }
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                known.length = known.length.filter(|_| known.path != path || known.first_word == first_word);
            }
        }
    }
    sources.words.extend(words);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    /// A name, a string or a number.
    Value,
    Function,
    /// `if`, `for` or `while`.
    Condition,
    Else,
    Operator,
    Open(u8),
    Close,
    Separator,
    Newline,
}

/// Its tokens, each with its word and its line.
fn tokens(text: &[u8]) -> Vec<(Token, Option<Word>, u32)> {
    let (mut tokens, mut line, mut rest) = (Vec::new(), 1, text);
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._".contains(byte) || !byte.is_ascii();
    while let Some(&first) = rest.first() {
        let until = |end: u8| rest[1..].iter().position(|&byte| byte == end).map_or(rest.len(), |at| at + 1);
        let (token, word, length) = match first {
            b'#' => (None, None, until(b'\n')),
            b'%' => (Some(Token::Operator), None, until(b'%') + 1),
            b'\n' => (Some(Token::Newline), None, 1),
            b'(' | b'[' | b'{' => (Some(Token::Open(first)), None, 1),
            b')' | b']' | b'}' => (Some(Token::Close), None, 1),
            b',' | b';' => (Some(Token::Separator), None, 1),
            b'\\' => (Some(Token::Function), None, 1),
            _ if first.is_ascii_whitespace() => (None, None, 1),
            _ if let Some((content, length)) = string(rest) => {
                (Some(Token::Value), Word::of_text(content.iter().copied()), length)
            }
            _ if let Some((value, length)) = number(rest) => {
                (Some(Token::Value), value.and_then(Word::of_number), length)
            }
            _ if is_name(&first) => {
                let name = &rest[..rest.iter().take_while(|byte| is_name(byte)).count()];
                let token = match name {
                    b"function" => Token::Function,
                    b"if" | b"for" | b"while" => Token::Condition,
                    b"else" => Token::Else,
                    b"repeat" | b"in" => Token::Operator,
                    _ => Token::Value,
                };
                (Some(token), Word::of_text(name.iter().copied()).filter(|_| name != b"_"), name.len())
            }
            _ => (Some(Token::Operator), None, 1),
        };
        tokens.extend(token.map(|token| (token, word, line)));
        let (taken, later) = rest.split_at(length.min(rest.len()));
        (line, rest) = (line + memchr::memchr_iter(b'\n', taken).count() as u32, later);
    }
    tokens
}

/// The content and the length of the string or quoted name at the start of a text.
fn string(text: &[u8]) -> Option<(&[u8], usize)> {
    match *text {
        [b'r' | b'R', quote @ (b'"' | b'\''), ..] => {
            let dashes = text[2..].iter().take_while(|&&byte| byte == b'-').count();
            let close = b")]}"[b"([{".iter().position(|open| Some(open) == text.get(2 + dashes))?];
            let (content, end) = (&text[3 + dashes..], [&[close], &text[2..2 + dashes], &[quote]].concat());
            let length = memchr::memmem::find(content, &end).unwrap_or(content.len());
            Some((&content[..length], 3 + dashes + length + end.len()))
        }
        [quote @ (b'"' | b'\'' | b'`'), ..] => {
            let mut is_escaped = false;
            let goes_on = |&&byte: &&u8| {
                let is_end = byte == quote && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                !is_end
            };
            let length = text[1..].iter().take_while(goes_on).count();
            Some((&text[1..=length], length + 2))
        }
        _ => None,
    }
}

/// The value and the length of the number at the start of a text. An imaginary one has no value.
fn number(text: &[u8]) -> Option<(Option<f64>, usize)> {
    text.strip_prefix(b".").unwrap_or(text).first().filter(|byte| byte.is_ascii_digit())?;
    let is_hexadecimal = text.starts_with(b"0x") || text.starts_with(b"0X");
    let is_part = |&(at, byte): &(usize, &u8)| {
        byte.is_ascii_alphanumeric()
            || *byte == b'.'
            || b"+-".contains(byte) && b"eE".contains(&text[at - 1]) && !is_hexadecimal
    };
    let length = text.iter().enumerate().take_while(is_part).count();
    let digits = str::from_utf8(&text[..length]).ok()?.trim_end_matches('L');
    let value = if is_hexadecimal {
        u64::from_str_radix(&digits[2..], 16).ok().map(|it| it as f64)
    } else {
        digits.parse().ok()
    };
    Some((value, length))
}

struct Split {
    words: Vec<(Word, u32)>,
    /// Where each piece starts and ends among them.
    extents: Vec<(usize, usize)>,
}

/// What lies between two brackets, or at the top level.
struct Level {
    bracket: u8,
    start: usize,
    /// The bracket is that of a condition or of parameters, so more must follow.
    is_head: bool,
    /// The pieces that end with the current expression.
    open: Vec<usize>,
}

fn split(text: &[u8]) -> Split {
    const TOP: u8 = 0;
    let (tokens, mut words, mut extents) =
        (tokens(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)), Vec::new(), Vec::new());
    let mut levels = vec![Level { bracket: TOP, start: 0, is_head: false, open: Vec::new() }];
    let (mut previous, mut is_complete) = (Token::Newline, false);
    for (index, &(token, word, line)) in tokens.iter().chain([&(Token::Separator, None, 0)]).enumerate() {
        let (depth, here) = (levels.len(), words.len());
        let level = levels.last_mut().expect("the top level stays");
        let precedes_else =
            || tokens[index..].iter().find(|it| it.0 != Token::Newline).is_some_and(|it| it.0 == Token::Else);
        let ends_line =
            token == Token::Newline && is_complete && matches!(level.bracket, TOP | b'{') && !precedes_else();
        if ends_line || matches!(token, Token::Separator | Token::Close) {
            extents.extend(level.open.drain(..).map(|start| (start, here)));
            is_complete = false;
        } else if token == Token::Function || level.bracket == TOP && level.open.is_empty() && token != Token::Newline {
            level.open.push(here);
        }
        match token {
            Token::Newline => continue,
            Token::Open(bracket) => {
                let is_head = matches!(previous, Token::Function | Token::Condition);
                levels.push(Level { bracket, start: here, is_head, open: Vec::new() });
                is_complete = false;
            }
            Token::Close if let Some(level) = levels.pop_if(|_| depth > 1) => {
                extents.extend((level.bracket == b'{').then_some((level.start, here)));
                is_complete = !level.is_head;
            }
            _ => is_complete = token == Token::Value,
        }
        words.extend(word.map(|word| (word, line)));
        previous = token;
    }
    Split { words, extents }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The first and last lines of each piece's words.
    fn lines_of(text: &str) -> Vec<(u32, u32)> {
        let Split { words, extents } = split(text.as_bytes());
        let mut lines: Vec<_> = extents.into_iter().map(|(start, end)| (words[start].1, words[end - 1].1)).collect();
        lines.sort_unstable();
        lines
    }

    #[test]
    fn a_piece_goes_on_while_its_expression_is_incomplete() {
        assert_eq!(lines_of("a +\n b # )\nif (c)\n 'x\n)' |> d()\ne"), [(1, 2), (3, 5), (6, 6)]);
        assert_eq!(lines_of("f(\\(x)\n x,\n r\"-(\")-\", y)"), [(1, 2), (1, 3)]);
        assert_eq!(lines_of("{\n g <- function(x) if (x) 1\n else 2\n h\n}"), [(2, 3), (2, 4), (2, 4)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_has_pieces_within_its_words(text in r#"[-+a-rx0-9(){}\[\]"'`%#\\,;. \nLé]{0,60}"#) {
            let Split { words, extents } = split(text.as_bytes());
            prop_assert!(extents.iter().all(|&(start, end)| start <= end && end <= words.len()));
        }
    }
}
