//! Finds a class's source by its base name and its `package` line, which works for any layout of folders.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use walkdir::{DirEntry, WalkDir};

const EXTENSIONS: [&str; 5] = ["java", "kt", "kts", "scala", "groovy"];
const SKIPPED_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
const SYSTEM_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// The program waits for the search, which may have been started in a home folder.
const MAX_ENTRIES: usize = 500_000;
const MAX_HEADER_BYTES: u64 = 64 << 10;

type ByName = HashMap<OsString, Vec<PathBuf>>;

static INDEXES: Mutex<BTreeMap<PathBuf, ByName>> = Mutex::new(BTreeMap::new());

/// `package` is written with slashes. Of several matches, a build's copies come last.
pub fn find(folder: &[u8], package: &[u8], file: &[u8]) -> Option<Vec<u8>> {
    let mut indexes = INDEXES.lock().ok()?;
    let by_name = indexes.entry(OsStr::from_bytes(folder).into()).or_insert_with_key(|folder| index(folder));
    let package = String::from_utf8_lossy(package).replace('/', ".");
    let matches =
        by_name.get(OsStr::from_bytes(file))?.iter().filter(|path| package_of(path).as_ref() == Some(&package));
    let build_folders =
        |path: &Path| path.iter().filter(|part| ["target", "build", "out"].map(OsStr::new).contains(part)).count();
    let best = matches.min_by_key(|path| (build_folders(path), path.components().count(), *path))?;
    Some(best.clone().into_os_string().into_vec())
}

fn index(folder: &Path) -> ByName {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_skipped = name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name);
        entry.depth() == 0 || !is_skipped && !SYSTEM_FOLDERS.map(Path::new).contains(&entry.path())
    };
    let mut by_name = ByName::new();
    for entry in WalkDir::new(folder).into_iter().filter_entry(is_wanted).flatten().take(MAX_ENTRIES) {
        let is_source =
            entry.path().extension().is_some_and(|extension| EXTENSIONS.map(OsStr::new).contains(&extension));
        if is_source && entry.path().is_file() {
            by_name.entry(entry.file_name().into()).or_default().push(entry.into_path());
        }
    }
    by_name
}

fn package_of(path: &Path) -> Option<String> {
    let lines = BufReader::new(File::open(path).ok()?.take(MAX_HEADER_BYTES)).split(b'\n').map_while(Result::ok);
    let header: String = lines.map(|line| String::from_utf8_lossy(&line).into_owned() + "\n").collect();
    Some(declared_package(&header))
}

/// Empty for the unnamed package.
fn declared_package(source: &str) -> String {
    let mut rest = source.trim_start_matches('\u{feff}');
    loop {
        rest = rest.trim_start();
        let end = match rest.as_bytes() {
            [b'/', b'*', ..] => "*/",
            // Kotlin puts a file's annotations first.
            [b'/', b'/', ..] | [b'@', ..] | [b'#', b'!', ..] => "\n",
            _ => break,
        };
        rest = rest.split_once(end).map_or("", |(_, after)| after);
    }
    let Some(name) = rest.strip_prefix("package").filter(|name| name.starts_with(char::is_whitespace)) else {
        return String::new();
    };
    let name = name.trim_start().chars().filter(|&letter| letter != '`');
    name.take_while(|&letter| letter.is_alphanumeric() || "._$".contains(letter)).collect()
}

#[cfg(test)]
mod tests {
    use super::declared_package;

    #[test]
    fn a_package_is_read_past_comments_and_annotations() {
        assert_eq!(declared_package("/* a\npackage wrong;\n*/ // b\npackage a.b_c;\nclass A {}"), "a.b_c");
        assert_eq!(declared_package("\u{feff}@file:JvmName(\"X\")\r\npackage a.`in`\r\n"), "a.in");
        assert_eq!(declared_package("import a.B;\nclass A {\npackage x;"), "");
        assert_eq!(declared_package("/* never closed"), "");
    }
}
