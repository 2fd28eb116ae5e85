//! What the source of an access says, where the machine code alone can't tell.

use seamsan_report::{Frame, Sources};

/// Compilers write these out in place.
const COPIES: [&str; 4] = ["memcpy(", "memmove(", "memset(", "strcpy("];

/// The frames of the instruction itself: the inlined ones, and the function that holds them.
pub fn at_instruction(stack: &[Frame]) -> &[Frame] {
    &stack[..stack.iter().position(|frame| !frame.inlined).map_or(stack.len(), |last| last + 1)]
}

/// Without its comment.
pub fn text_of(frame: &Frame) -> Option<String> {
    let line = Sources::new("").locate(frame).map(|(lines, index)| lines[index].clone())?;
    let marks: &[&str] = if frame.language == "fortran" {
        &["!"]
    } else if frame.is_managed() {
        &["#"]
    } else {
        &["//", "/*"]
    };
    Some(line[..marks.iter().filter_map(|mark| line.find(mark)).min().unwrap_or(line.len())].to_owned())
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The names that an index follows, or that a copy is given first, each once and in lower case. In Fortran they include those of functions.
pub fn subscripted(text: &str, language: &str) -> Vec<String> {
    let before_brackets =
        text.match_indices(if language == "fortran" { '(' } else { '[' }).map(|(at, _)| text[..at].trim_end());
    let names = before_brackets.filter_map(|before| before.rsplit(|character| !is_in_name(character)).next());
    let after_copies = COPIES.iter().flat_map(|call| text.split(call).skip(1));
    let names =
        names.chain(after_copies.filter_map(|rest| rest.trim_start().split(|character| !is_in_name(character)).next()));
    let mut names: Vec<_> = names.filter(|name| !name.is_empty()).map(str::to_lowercase).collect();
    names.sort();
    names.dedup();
    names
}

/// Whether a statement plainly stores something: by an operator, and not through a macro or a built-in function.
pub fn assigns(text: &str) -> bool {
    let without_comparisons = ["<<=", ">>="].iter().fold(text.to_owned(), |text, shift| text.replace(shift, "="));
    let rest =
        ["==", "!=", "<=", ">="].iter().fold(without_comparisons, |text, comparison| text.replace(comparison, ""));
    rest.contains('=') || rest.contains("++") || rest.contains("--")
}

/// Whether a statement or a name hints at an access that is meant to be shared.
pub fn speaks_of_atomics(text: &str) -> bool {
    const HINTS: [&str; 10] =
        ["atomic", "__sync", "relaxed", "acquire", "release", "_once", "volatile", "load", "store", "asm"];
    let text = text.to_lowercase();
    HINTS.iter().any(|hint| text.contains(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subscripts_are_found_by_their_language() {
        assert_eq!(subscripted("out[i] = limits [f(x)] + out[2][3];", "c"), ["limits", "out"]);
        assert_eq!(subscripted("memcpy(value, packet + 2, length);", "c"), ["value"]);
        assert_eq!(subscripted("Pressure(k) = (a + b)", "fortran"), ["pressure"]);
    }

    #[test]
    fn only_an_operator_assigns() {
        assert!(["a = b;", "a->n++;", "bits <<= 1;"].into_iter().all(assigns));
        assert!(!["if (a <= b && c != d) SET(x, 1);", "put(&a, b == 2);"].into_iter().any(assigns));
    }
}
