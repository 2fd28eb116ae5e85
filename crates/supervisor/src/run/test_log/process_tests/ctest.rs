//! Reads the tests from the files that CMake writes for CTest. To ask CTest for them would overwrite its logs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Listed;

const FILE_NAME: &str = "CTestTestfile.cmake";

/// All tests of the build that a file or folder lies in.
pub fn tests_around(place: &Path) -> Vec<Listed> {
    let files = place.ancestors().map(|folder| folder.join(FILE_NAME));
    let mut pending: Vec<PathBuf> = files.filter(|file| file.is_file()).collect();
    let (mut tests, mut seen) = (Vec::new(), HashSet::new());
    while let Some(file) = pending.pop() {
        let Some(file) = file.canonicalize().ok().filter(|it| it.is_file() && seen.insert(it.clone())) else {
            continue;
        };
        let folder = file.parent().unwrap_or(&file);
        for (command, arguments) in commands(&std::fs::read_to_string(&file).unwrap_or_default()) {
            match (command.as_str(), arguments.split_first()) {
                ("add_test", Some((name, rest))) => tests.push(Listed { name: name.clone(), command: rest.into() }),
                ("subdirs", _) => pending.extend(arguments.iter().map(|it| folder.join(it).join(FILE_NAME))),
                ("include", Some((included, _))) => pending.push(folder.join(included)),
                _ => {}
            }
        }
    }
    tests
}

/// Each command that starts a line, with its arguments. Conditions and variables are not evaluated.
fn commands(mut text: &str) -> Vec<(String, Vec<String>)> {
    let mut commands = Vec::new();
    while !text.is_empty() {
        let line = text.lines().next().unwrap_or_default();
        let is_name = |name: &str| name.trim().chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if let Some((name, _)) = line.split_once('(').filter(|(name, _)| is_name(name)) {
            text = &text[name.len() + 1..];
            commands.push((name.trim().to_lowercase(), std::iter::from_fn(|| take_argument(&mut text)).collect()));
        }
        text = text.split_once('\n').map_or("", |(_, rest)| rest);
    }
    commands
}

/// None at the end of the command.
fn take_argument(text: &mut &str) -> Option<String> {
    *text = text.trim_start();
    let bracket = text.strip_prefix('[').and_then(|it| it.split_once('['));
    if let Some((signs, rest)) = bracket.filter(|(signs, _)| signs.chars().all(|it| it == '=')) {
        let (argument, rest) = rest.split_once(&format!("]{signs}]"))?;
        *text = rest;
        return Some(argument.into());
    }
    let is_quoted = text.starts_with('"');
    let (mut argument, mut letters) = (String::new(), text[usize::from(is_quoted)..].chars());
    loop {
        let unread = letters.as_str();
        match letters.next()? {
            '"' if is_quoted => *text = letters.as_str(),
            letter if !is_quoted && (letter == ')' || letter.is_whitespace()) => *text = unread,
            letter => {
                argument.push(if letter == '\\' { letters.next()? } else { letter });
                continue;
            }
        }
        return (is_quoted || !argument.is_empty()).then_some(argument);
    }
}

#[cfg(test)]
mod tests {
    use super::commands;

    #[test]
    fn arguments_are_bare_quoted_or_in_brackets() {
        let text =
            "# add_test(no)\nADD_TEST([=[a [b]]=] \"/x y/t\" \"\" \"say \\\"(hi)\\\"\"\n  last)\nsubdirs(\"in\")\n";
        let arguments = ["a [b]", "/x y/t", "", "say \"(hi)\"", "last"].map(String::from);
        assert_eq!(commands(text), [("add_test".into(), arguments.into()), ("subdirs".into(), vec!["in".into()])]);
    }

    #[test]
    fn a_file_that_is_cut_short_gives_what_it_has() {
        for text in ["add_test(a \"b", "add_test(a [=[b", "add_test(a \"b\\"] {
            assert_eq!(commands(text), [("add_test".into(), vec!["a".into()])]);
        }
    }
}
