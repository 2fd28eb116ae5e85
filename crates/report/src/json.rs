//! Writing reports as JSON and reading them back.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::error::Category;

use crate::wording::{printable, shorten};
use crate::{Report, SCHEMA};

const MAX_MEBIBYTES: usize = 256;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;

/// Why some bytes are not a report.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("the report is cut short at line {line}; its run may have been killed, or may still be writing it")]
    Truncated { line: usize },
    #[error("this is not valid JSON: {0}")]
    Garbled(String),
    #[error("this is not a seamsan report: {0}")]
    NotAReport(String),
    #[error("this is {0}")]
    OtherFile(&'static str),
    #[error("the report has schema {0}, and this seamsan reads up to schema {SCHEMA}; upgrade seamsan")]
    NewerSchema(u32),
    #[error("the report is larger than the limit of {MAX_MEBIBYTES} MiB")]
    TooLarge,
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        // The message may quote the file.
        let cause = printable(&shorten(&error.to_string(), 300));
        match error.classify() {
            Category::Eof => Self::Truncated { line: error.line() },
            Category::Data => Self::NotAReport(cause),
            Category::Syntax | Category::Io => Self::Garbled(cause),
        }
    }
}

/// Why a stored report could not be read.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", shown(path))]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", shown(path))]
    Json { path: PathBuf, cause: JsonError },
    #[error("{} holds no .json reports", shown(path))]
    EmptyFolder { path: PathBuf },
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

impl Report {
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only string keys") + "\n"
    }

    pub fn from_json(bytes: impl AsRef<[u8]>) -> Result<Self, JsonError> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object with a schema and findings")]
        struct Header {
            schema: u32,
        }

        let bytes = bytes.as_ref();
        if let Some(explanation) = other_file(bytes) {
            return Err(JsonError::OtherFile(explanation));
        }
        if bytes.len() > MAX_BYTES {
            return Err(JsonError::TooLarge);
        }
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        // The version comes first, since a newer report need not fit this model.
        match serde_json::from_str::<Header>(&text)?.schema {
            0 => Err(JsonError::NotAReport("there is no schema 0".to_owned())),
            newer if newer > SCHEMA => Err(JsonError::NewerSchema(newer)),
            _ => Ok(serde_json::from_str(&text)?),
        }
    }

    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| LoadError::Io { path: path.to_owned(), cause })?;
        Self::from_json(bytes).map_err(|cause| LoadError::Json { path: path.to_owned(), cause })
    }

    /// Merges the given files and the `.json` files directly in the given folders, holding one at a time.
    pub fn load_and_merge(paths: &[PathBuf]) -> Result<Self, LoadError> {
        let mut files = Vec::new();
        for path in paths {
            if path.is_dir() {
                files.extend(reports_in(path)?);
            } else {
                files.push(path.clone());
            }
        }
        let mut failure = None;
        let merged = Self::merge(files.iter().map_while(|file| Self::load(file).map_err(|it| failure = Some(it)).ok()));
        failure.map_or(Ok(merged), Err)
    }
}

/// What people take for a report, with what to do instead.
fn other_file(bytes: &[u8]) -> Option<&'static str> {
    const ELF_CORE: u8 = 4;
    const COMPRESSED: [&[u8]; 4] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"\xfd7zXZ"];
    let head = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(4096)]).0;
    let has = |text| !head.trim_start().starts_with('{') && head.contains(text);
    Some(match bytes {
        [0x7f, b'E', b'L', b'F', ..] if bytes.get(16) == Some(&ELF_CORE) => {
            "a core file, which holds no record of the heap's history. Run the program that crashed again, with \
             `seamsan run -- COMMAND`, or with `seamsan hunt -- COMMAND` if it does not always crash"
        }
        [0x7f, b'E', b'L', b'F', ..] => "a program or a library. To check a program, use `seamsan run -- COMMAND`",
        _ if COMPRESSED.iter().any(|magic| bytes.starts_with(magic)) => {
            "a compressed file. Unpack it if it is a report. If it is a core file, run the program that crashed again, \
             with `seamsan run -- COMMAND`"
        }
        _ if head.starts_with('#') && has("Java Runtime Environment") => {
            "a JVM's crash log (hs_err), which holds no record of the heap's history. Run the program again, with \
             `seamsan run -- java ...`, or with `seamsan hunt -- java ...` if it does not always crash"
        }
        _ if has("Memcheck, a memory error detector") || has("Sanitizer: ") => {
            "another checker's log. Run the program without that checker, with `seamsan run -- COMMAND`"
        }
        _ if has("<valgrindoutput>")
            || has("<!DOCTYPE html>")
            || head.contains(r#""$schema""#) && head.contains("sarif") =>
        {
            "a report in a format that seamsan does not read. Save one with `seamsan run --json FILE -- COMMAND`"
        }
        _ => return None,
    })
}

fn reports_in(folder: &Path) -> Result<Vec<PathBuf>, LoadError> {
    let mut files: Vec<PathBuf> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|cause| LoadError::Io { path: folder.to_owned(), cause })?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json") && file.is_file());
    files.sort();
    if files.is_empty() { Err(LoadError::EmptyFolder { path: folder.to_owned() }) } else { Ok(files) }
}

/// The JSON Schema of a report.
pub fn json_schema() -> String {
    format!("{:#}\n", schemars::schema_for!(Report).as_value())
}
