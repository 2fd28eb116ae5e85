//! What a program does with the result of a call, as far as its source shows. The languages are alike enough in this.
//! Where the text is not understood, the answer is [`Usage::Unknown`], which accuses nobody.

use crate::layout::plain;

/// From the most harmless up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Ignored,
    /// It is only told from zero.
    Tested,
    /// It is only told from -1, or from negative numbers.
    Checked,
    /// The caller decides.
    Returned,
    Unknown,
    Used,
}

/// A call's arguments, and the life of a local variable, are followed for so many lines.
const MAX_CALL_LINES: usize = 32;
const MAX_SCOPE_LINES: usize = 2000;
/// What stands before a condition, and what may follow a value in one.
const BEFORE_TEST: [&str; 11] =
    ["if", "elif", "elsif", "elseif", "unless", "while", "assert", "not", "and", "or", "bool"];
const COMPARISONS: [&str; 10] = ["===", "!==", "==", "!=", "<=", ">=", "<", ">", "is not", "is"];
const FAILURES: [&str; 6] = ["0", "-1", "None", "null", "nil", "C_NULL"];
/// What a parenthesis follows without being a call.
const KEYWORDS: [&str; 10] = ["if", "elif", "while", "for", "return", "assert", "not", "and", "or", "in"];
const SCOPES: [&str; 4] = ["def ", "async def ", "function ", "class "];

/// `line` counts from zero, and `callees` are the names by which the function may be called there.
pub fn of_call(lines: &[String], line: usize, callees: &[&str]) -> Usage {
    let Some(first) = lines.get(line).map(|it| code_of(it)) else { return Usage::Unknown };
    let text = lines[line..].iter().take(MAX_CALL_LINES).map(|it| code_of(it)).collect::<Vec<_>>().join("\n");
    let calls: Vec<_> = words(&first).filter(|&(start, word)| is_call(&first, start, word)).collect();
    let is_named = |word: &str| callees.contains(&word);
    let is_like = |word: &str| word.len() > 2 && callees.first().is_some_and(|name| plain(name).contains(&plain(word)));
    let choices: [&dyn Fn(&str) -> bool; 3] = [&is_named, &is_like, &|_| true];
    let chosen = choices.iter().map(|fits| calls.iter().filter(|(_, word)| fits(word)).collect::<Vec<_>>());
    let usage_of = |&(start, word): &(usize, &str)| {
        let Some(end) = closing(&text, start + word.len()) else { return Usage::Unknown };
        let after = text[end..].lines().next().unwrap_or_default();
        let last = line + text[..end].matches('\n').count();
        of_expression(without_receiver(&first[..start]), after, lines, line, last)
    };
    let usages: Vec<_> = chosen.into_iter().find(|it| !it.is_empty()).into_iter().flatten().map(usage_of).collect();
    match usages[..] {
        [usage, ref others @ ..] if others.iter().all(|&other| other == usage) => usage,
        _ => Usage::Unknown,
    }
}

/// The call takes up the lines from `first` to `last`, between these two texts.
fn of_expression(before: &str, after: &str, lines: &[String], first: usize, last: usize) -> Usage {
    let (before, after) = (before.trim(), after.trim());
    let is_last = after.is_empty() || after.starts_with([';', '}']) || after == "end";
    let word = words(before).last().filter(|(start, word)| start + word.len() == before.len()).map(|(_, word)| word);
    let is_lambda = before.ends_with(':') && words(before).any(|(_, word)| word == "lambda");
    if let Some(test) = test_between(before, after) {
        test
    } else if word == Some("return") && is_last || is_lambda || before.ends_with("=>") || before.ends_with("->") {
        Usage::Returned
    } else if !is_last {
        // Ruby's `call if condition`.
        if before.is_empty() && after.starts_with(char::is_alphabetic) { Usage::Unknown } else { Usage::Used }
    } else if before.is_empty() || before.ends_with([':', ';', '{', ')', '|']) || matches!(word, Some("else" | "do")) {
        // Ruby and Julia return the last statement's value.
        let is_final = lines.get(last + 1).is_some_and(|next| next.trim() == "end");
        if is_final { Usage::Returned } else { Usage::Ignored }
    } else if let Some(target) = before.strip_suffix('=').filter(|it| !it.ends_with(|it| "=!<>+-*/|&^%".contains(it))) {
        of_variable(target.trim_end(), lines, first, last)
    } else {
        Usage::Used
    }
}

fn test_between(before: &str, after: &str) -> Option<Usage> {
    if let Some(rest) = COMPARISONS.iter().find_map(|comparison| after.strip_prefix(comparison)) {
        let operand = rest.trim_start().split(|it: char| !is_in_word(it) && it != '-').next();
        let is_of_sign = operand == Some("-1") || after.starts_with(['<', '>']);
        return FAILURES.contains(&operand?).then_some(if is_of_sign { Usage::Checked } else { Usage::Tested });
    }
    let before = before.trim_end_matches(['(', ' ']);
    let word = before.rsplit(|it| !is_in_word(it)).next().unwrap_or_default();
    let starts = BEFORE_TEST.contains(&word) || ["!", "&&", "||"].iter().any(|it| before.ends_with(it));
    let ends = after.is_empty() || after.starts_with([':', ')', ',']) || after.starts_with(char::is_alphabetic);
    (starts && (ends || after.starts_with("&&") || after.starts_with("||"))).then_some(Usage::Tested)
}

/// The result is assigned to `target`.
fn of_variable(target: &str, lines: &[String], first: usize, last: usize) -> Usage {
    let name = match words(target).last() {
        // Julia's short form of a function.
        _ if target.ends_with(')') => return Usage::Returned,
        Some((start, name)) if start + name.len() == target.len() => name,
        _ => return Usage::Unknown,
    };
    let is_attribute = target[..target.len() - name.len()].ends_with(['.', '@']);
    let depth = indentation(&lines[first]);
    let ends_scope =
        |line: &String| indentation(line) < depth && SCOPES.iter().any(|it| line.trim_start().starts_with(it));
    let scope: Vec<_> = match is_attribute {
        true => lines.iter().enumerate().filter(|&(index, _)| index != first).collect(),
        false => {
            lines.iter().enumerate().skip(last + 1).take(MAX_SCOPE_LINES).take_while(|it| !ends_scope(it.1)).collect()
        }
    };
    // An assignment in another block may be passed by.
    let block_end = scope.iter().find(|(_, line)| !line.trim().is_empty() && indentation(line) < depth).map(|it| it.0);
    let is_in_block = |index, line| indentation(line) == depth && block_end.is_none_or(|end| index < end);
    let mut usage = Usage::Ignored;
    for (index, line) in scope.into_iter().filter(|(_, line)| line.contains(name)) {
        // Text in quotes is kept, since it may be a template.
        let line = without_comment(line);
        for (start, _) in words(line).filter(|&(_, word)| word == name) {
            let (before, after) = (without_receiver(&line[..start]).trim(), line[start + name.len()..].trim());
            let is_final = before.is_empty() && lines.get(index + 1).is_some_and(|next| next.trim() == "end");
            if after.starts_with('=') && !after.starts_with("==") {
                if !is_attribute && before.is_empty() && is_in_block(index, line) {
                    return usage;
                }
            } else if let Some(test) = test_between(before, after) {
                usage = usage.max(test);
            } else if (before.ends_with("return") || is_final) && matches!(after, "" | ";") {
                usage = usage.max(Usage::Returned);
            } else if name != "_" && (is_attribute || !line[..start].ends_with('.')) && !is_in_text(line, start) {
                return Usage::Used;
            }
        }
    }
    usage
}

/// Whether a place is inside quotes, and not in a template's braces.
fn is_in_text(line: &str, place: usize) -> bool {
    let is_in_braces = line[..place].rfind(['{', '}', '$']).is_some_and(|at| !line[at..].starts_with('}'));
    code_of(&line[..place]).matches('"').count() % 2 == 1 && !is_in_braces
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Each with its start.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let starts = text.char_indices().filter(|&(at, it)| is_in_word(it) && !text[..at].ends_with(is_in_word));
    starts.map(|(at, _)| (at, text[at..].split(|it| !is_in_word(it)).next().unwrap_or_default()))
}

fn is_call(line: &str, start: usize, word: &str) -> bool {
    line[start + word.len()..].starts_with('(') && !KEYWORDS.contains(&word)
}

/// The place behind the parenthesis that matches the one at `open`. Julia's `::Type` counts as part of the call.
fn closing(text: &str, open: usize) -> Option<usize> {
    let mut depth = 0;
    for (at, character) in text[open..].char_indices() {
        depth += i32::from(character == '(') - i32::from(character == ')');
        if depth == 0 {
            let rest = &text[open + at + 1..];
            let is_in_type = |it: char| is_in_word(it) || "{}".contains(it);
            let rest = rest.strip_prefix("::").map_or(rest, |it| it.trim_start_matches(is_in_type));
            return Some(text.len() - rest.len());
        }
    }
    None
}

/// Drops `self.library.` from the end, and what only says how the call is made: a cast, `await` or `@ccall`.
fn without_receiver(before: &str) -> &str {
    let mut rest = before.trim_end_matches(|it| is_in_word(it) || ".@$".contains(it)).trim_end();
    for word in ["await", "@ccall"] {
        rest = rest.strip_suffix(word).unwrap_or(rest).trim_end();
    }
    let cast = rest.strip_suffix(')').map(|it| it.trim_end_matches(is_in_word)).and_then(|it| it.strip_suffix('('));
    cast.filter(|it| it.trim_end().ends_with(['=', '(', ',']) || it.ends_with("return ")).unwrap_or(rest)
}

fn without_comment(line: &str) -> &str {
    let starts = [" #", " //"].map(|mark| line.find(mark).filter(|&at| !is_in_text(line, at)));
    let is_comment = ["#", "//", "*"].iter().any(|mark| line.trim_start().starts_with(mark));
    if is_comment { "" } else { &line[..starts.into_iter().flatten().min().unwrap_or(line.len())] }
}

/// A line without its comment, and with each quoted text emptied but for a template's braces.
fn code_of(line: &str) -> String {
    let (mut code, mut quote, mut braces) = (String::new(), None, 0);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, '#') => break,
            (None, '/') if characters.peek() == Some(&'/') && code.trim_end().ends_with([';', '{']) => break,
            (None, '"' | '\'' | '`') => quote = Some(character),
            (Some(_), '\\') => _ = characters.next(),
            (Some(_), '{') => braces += 1,
            (Some(_), '}') if braces > 0 => braces -= 1,
            (Some(open), _) if open == character && braces == 0 => quote = None,
            (Some(_), _) if braces == 0 => continue,
            _ => {
                code.push(character);
                continue;
            }
        }
        // A template's braces make an operand of what they hold.
        code.push(if "\"'`".contains(character) { '"' } else { '+' });
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(source: &str) -> Usage {
        of_call(&source.lines().map(String::from).collect::<Vec<_>>(), 0, &["till_add", "call", "ccall"])
    }

    #[track_caller]
    fn assert_all(expected: Usage, sources: &[&str]) {
        sources.iter().for_each(|source| assert_eq!(usage(source), expected, "{source}"));
    }

    #[test]
    fn a_statement_or_a_dead_variable_is_ignored() {
        assert_all(
            Usage::Ignored,
            &[
                "lib.till_add(int(cents))  # print(it)",
                "for it in all: self.lib.till_add(it)",
                "if (open) till.till_add(1); // why",
                "lib.till_add(\n  f(')'),\n)",
                "add(round(cents))",
                "_ = lib.till_add(1)\nfor _ in range(3): pass",
                "total = lib.till_add(1)\nprint('the total', other.total)\ntotal = 2\nprint(total)",
                "    rc = lib.till_add(1)\ndef other():\n    print(rc)",
                "double unused = (double) handle.call(1);",
                "@ccall lib.till_add(1::Cint)::Cint",
            ],
        );
    }

    #[test]
    fn a_condition_is_a_test() {
        assert_all(
            Usage::Tested,
            &[
                "if not lib.till_add(1):",
                "assert lib.till_add(1), 'failed'",
                "it = lib.till_add(1)\nif it == 0:\n    fail()",
            ],
        );
        assert_all(Usage::Checked, &["if (lib.till_add(1) < 0) fail();", "if lib.till_add(1) == -1:"]);
    }

    #[test]
    fn a_returned_result_is_left_to_the_caller() {
        assert_all(
            Usage::Returned,
            &[
                "return function(*arguments)",
                "add = lambda it: lib.till_add(it)",
                "  function.call(1)\nend",
                "add(it) = ccall((:till_add, lib), Cint, (Cint,), it)",
                "it = lib.till_add(1)\nif it < 0: fail()\nreturn it",
            ],
        );
    }

    #[test]
    fn an_operand_or_an_argument_is_used() {
        assert_all(
            Usage::Used,
            &[
                "print(lib.till_add(1))",
                "print(add(1))",
                "print(f'{lib.till_add(1):.2f}')",
                "total += lib.till_add(1)",
                "assert lib.till_add(1) == 12",
                "long total = till.till_add(1); // why\nSystem.out.println(total + \" in all\");",
                "total = function.call(1)\nputs \"#{total} in all\"",
                "total = lib.till_add(1)\nprint(f'{total} in all')",
                "    total = lib.till_add(1)\nelse:\n    total = 0\nprint(total)",
                "self.total = lib.till_add(1)\ndef show(self): print(self.total)",
            ],
        );
    }

    #[test]
    fn what_is_not_understood_is_unknown() {
        assert_all(
            Usage::Unknown,
            &["print(f(1))", "puts function.call 1", "lib.till_add(", "", "é[0] = lib.till_add(1)"],
        );
    }
}
