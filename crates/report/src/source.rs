//! Source files, read to quote their lines.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Frame;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads each file once.
pub(crate) struct Sources {
    directory: PathBuf,
    files: HashMap<String, Vec<String>>,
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
        let lines = lines.or_insert_with(|| read_lines(&self.directory.join(file)).unwrap_or_default());
        (index < lines.len()).then_some((lines, index))
    }

    pub fn line(&mut self, frame: &Frame) -> Option<&str> {
        self.locate(frame).map(|(lines, index)| lines[index].trim())
    }
}

fn read_lines(path: &Path) -> Option<Vec<String>> {
    // Opening a pipe blocks. So can reading a kernel file, which claims to be regular and empty.
    fs::metadata(path).ok().filter(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))?;
    let bytes = fs::read(path).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.lines().map(str::to_owned).collect())
}
