//! Runners that start a process for each test, and go by its exit status.

mod ctest;

use std::path::{Path, PathBuf};

use seamsan_report::file_name;
use serde::Deserialize;

use super::family::Process;

/// The name of the test that a process is, if its parent is such a runner.
pub fn name(child: &Process, parent: &Process) -> Option<String> {
    let listed = match Runner::of(&parent.command).filter(|runner| runner.takes_for_test(&child.command))? {
        Runner::CTest => find_listed(child, parent, ctest::tests_around),
        Runner::Meson => find_listed(child, parent, meson_tests_around),
        Runner::Nextest => word_after("--exact", &child.command),
        Runner::Automake => word_after("--test-name", &parent.command),
    };
    let (program, arguments) = child.command.split_first()?;
    Some(listed.unwrap_or_else(|| [&[file_name(program).into()], arguments].concat().join(" ")))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Runner {
    CTest,
    Meson,
    Nextest,
    Automake,
}

impl Runner {
    fn of(command: &[String]) -> Option<Self> {
        // A script comes after its interpreter, and perhaps an option of that.
        const WORDS_TO_SCRIPT: usize = 3;
        let has_word = |word: &str| command.iter().any(|it| it == word);
        command.iter().take(WORDS_TO_SCRIPT).enumerate().find_map(|(place, word)| match file_name(word) {
            "ctest" | "ctest3" if place == 0 => Some(Self::CTest),
            "cargo-nextest" if place == 0 => Some(Self::Nextest),
            "meson" | "meson.py" if has_word("test") => Some(Self::Meson),
            "test-driver" if has_word("--test-name") => Some(Self::Automake),
            _ => None,
        })
    }

    /// Runners also build their tests, and list them.
    fn takes_for_test(self, command: &[String]) -> bool {
        let program = command.first().map_or("", |program| file_name(program));
        match self {
            Self::Nextest => command.iter().any(|word| word == "--exact"),
            _ => !["ninja", "samu", "make", "gmake"].contains(&program),
        }
    }
}

fn word_after(option: &str, command: &[String]) -> Option<String> {
    command.array_windows().find(|[word, _]| word == option).map(|[_, value]| value.clone())
}

/// A test as its build system has written it down.
#[derive(Debug, Deserialize, PartialEq)]
struct Listed {
    name: String,
    #[serde(rename = "cmd")]
    command: Vec<String>,
}

impl Listed {
    /// A script has its interpreter before it, and a program may have been found on the PATH.
    fn is_run_as(&self, command: &[String]) -> bool {
        let Some((program, arguments)) = self.command.split_first() else { return false };
        let started = command.strip_suffix(arguments).and_then(<[_]>::last);
        started.is_some_and(|it| it == program || !program.starts_with('/') && file_name(it) == file_name(program))
    }
}

/// Neither runner tells a test its name, so it is looked up by its command. Tests may differ in nothing else.
fn find_listed(child: &Process, parent: &Process, tests_around: fn(&Path) -> Vec<Listed>) -> Option<String> {
    let places: [Option<PathBuf>; 3] = [child.directory(), child.program(), parent.directory()];
    places.into_iter().flatten().find_map(|place| {
        let mut tests = tests_around(&place);
        tests.retain(|test| test.is_run_as(&child.command));
        <[_; 1]>::try_from(tests).ok().map(|[only]| only.name)
    })
}

fn meson_tests_around(place: &Path) -> Vec<Listed> {
    let list = place.ancestors().find_map(|folder| std::fs::read(folder.join("meson-info/intro-tests.json")).ok());
    list.and_then(|list| serde_json::from_slice(&list).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(Into::into).collect()
    }

    #[test]
    fn a_runner_is_known_by_its_command() {
        let runner = |line| Runner::of(&words(line));
        assert_eq!(runner("/usr/bin/ctest -j 4"), Some(Runner::CTest));
        assert_eq!(runner("/usr/bin/python3 /usr/bin/meson test -C build"), Some(Runner::Meson));
        assert_eq!(runner("/bin/sh ./build-aux/test-driver --test-name ring -- ./ring"), Some(Runner::Automake));
        assert_eq!(runner("/usr/bin/python3 /usr/bin/meson compile"), None);
        assert_eq!(runner("sh -c ctest"), None);
    }

    #[test]
    fn a_listed_test_matches_its_whole_command() {
        let test = Listed { name: "copies".into(), command: words("/build/check.sh copies") };
        assert!(test.is_run_as(&words("/build/check.sh copies")));
        assert!(test.is_run_as(&words("/bin/sh /build/check.sh copies")));
        assert!(!test.is_run_as(&words("/build/check.sh copies twice")));
        assert!(!test.is_run_as(&words("/other/check.sh copies")));
    }
}
