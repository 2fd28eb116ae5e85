//! Source files, read to quote their lines.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use crate::Frame;

const MAX_FILE_BYTES: u64 = 16 << 20;

type Lines = Arc<[String]>;
/// A file's length and time of change.
type Version = (u64, SystemTime);

/// Thousands of findings may lie in one file, which is read again only when it has changed.
static READ: Mutex<BTreeMap<PathBuf, (Version, Lines)>> = Mutex::new(BTreeMap::new());

/// Each file as it was when it was first asked for.
pub struct Sources {
    directory: PathBuf,
    files: HashMap<String, Lines>,
}

impl Sources {
    /// Relative paths are taken to lie under `directory`.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), files: HashMap::new() }
    }

    /// All lines of the frame's file, and the index of the frame's own among them.
    pub fn locate(&mut self, frame: &Frame) -> Option<(&[String], usize)> {
        let file = frame.file.as_ref()?;
        let index = frame.line?.checked_sub(1)? as usize;
        let lines = self.files.entry(file.clone());
        let lines = lines.or_insert_with(|| lines_of(&self.directory.join(file)).unwrap_or_default());
        (index < lines.len()).then_some((lines, index))
    }

    pub fn line(&mut self, frame: &Frame) -> Option<&str> {
        self.locate(frame).map(|(lines, index)| lines[index].trim())
    }
}

fn lines_of(path: &Path) -> Option<Lines> {
    // Opening a pipe blocks. So can reading a kernel file, which claims to be regular and empty.
    let file = fs::metadata(path).ok().filter(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))?;
    let version = (file.len(), file.modified().ok()?);
    let mut read = READ.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, lines)) = read.get(path).filter(|(known, _)| *known == version) {
        return Some(lines.clone());
    }
    let lines: Lines = encoding_rs::UTF_8.decode(&fs::read(path).ok()?).0.lines().map(str::to_owned).collect();
    read.insert(path.to_owned(), (version, lines.clone()));
    Some(lines)
}
