//! `ctest -T memcheck` starts its checker as it would Valgrind: with `--log-file` first, and no action.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::elf::Elf;
use crate::mapped::Mapped;

const LOG_OPTION: &str = "--log-file=";
/// Those that CTest gives by default, and that projects add. seamsan has no use for them.
const IGNORED: [&str; 14] = [
    "-q",
    "--quiet",
    "-v",
    "--verbose",
    "--tool",
    "--leak-check",
    "--show-reachable",
    "--show-leak-kinds",
    "--errors-for-leak-kinds",
    "--num-callers",
    "--error-exitcode",
    "--error-limit",
    "--track-origins",
    "--trace-children",
];

/// Makes such a command line one for `seamsan run`, and leaves any other as it is.
pub fn translate(words: Vec<OsString>) -> Vec<OsString> {
    let [program, log, rest @ ..] = &words[..] else { return words };
    if !log.as_encoded_bytes().starts_with(LOG_OPTION.as_bytes()) {
        return words;
    }
    let rest = rest.strip_prefix(&["run".into()]).unwrap_or(rest);
    let is_option = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-") && *word != "--";
    let (options, rest) = rest.split_at(rest.iter().take_while(is_option).count());
    let options = options.iter().filter_map(|option| match option.to_string_lossy().as_ref() {
        "--leak-check=no" => Some("--leaks=off".into()),
        text => (!IGNORED.contains(&text.split_once('=').map_or(text, |(name, _)| name))).then(|| option.clone()),
    });
    // A test's defects are counted, so it must not end at its first.
    let start = [program.clone(), "run".into(), "--keep-going".into(), log.clone()];
    let own = rest.iter().find(|word| *word != "--").and_then(|test| own_build(log, test.as_ref()));
    start.into_iter().chain(own).chain(options).chain(rest.iter().cloned()).collect()
}

/// A test runs in any folder of its build, all of which is own code. The log lies in that build's `Testing/Temporary`.
fn own_build(log: &OsStr, test: &Path) -> Option<OsString> {
    let folder = Path::new(log.to_str()?.strip_prefix(LOG_OPTION)?).parent()?;
    let build = folder.ancestors().nth(2).filter(|_| folder.ends_with("Testing/Temporary"))?;
    // A script may load nothing from there, which `--own` would take for a mistake.
    let is_program = Elf::parse(&Mapped::open(test).ok()?).is_some();
    let is_inside = test.canonicalize().ok()?.starts_with(build.canonicalize().ok()?);
    (is_program && is_inside).then(|| format!("--own={}", build.display()).into())
}

#[cfg(test)]
mod tests {
    fn translated(line: &str) -> String {
        super::translate(line.split(' ').map(Into::into).collect()).join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn valgrinds_options_go_and_the_tests_own_stay() {
        assert_eq!(
            translated("seamsan --log-file=1.log -q --tool=memcheck --leak-check=no --suppressions=s ./test -q"),
            "seamsan run --keep-going --log-file=1.log --leaks=off --suppressions=s ./test -q"
        );
        assert_eq!(
            translated("seamsan --log-file=1.log run --thorough -- ./test"),
            "seamsan run --keep-going --log-file=1.log --thorough -- ./test"
        );
    }

    #[test]
    fn another_command_line_is_left_alone() {
        assert_eq!(translated("seamsan run --log-file=1.log -q"), "seamsan run --log-file=1.log -q");
    }
}
