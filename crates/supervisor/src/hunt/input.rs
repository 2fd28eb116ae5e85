//! Gives every run of a hunt the same standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

pub enum Input {
    /// A terminal or another device, which each run reads for itself.
    Shared,
    File {
        file: File,
        start: u64,
    },
    /// A pipe may never end, so it is read only as far as some run has got.
    Pipe(Arc<Mutex<Vec<u8>>>),
}

impl Input {
    pub fn new() -> Self {
        let Ok(mut file) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else { return Self::Shared };
        let is_device = file.is_terminal() || file.metadata().is_ok_and(|it| it.file_type().is_char_device());
        match file.stream_position() {
            _ if is_device => Self::Shared,
            Ok(start) => Self::File { file, start },
            Err(_) => Self::Pipe(Arc::default()),
        }
    }

    /// None if the run is to have seamsan's own.
    pub fn rewind(&mut self) -> Result<Option<Stdio>> {
        match self {
            Self::Shared => Ok(None),
            Self::File { file, start } => {
                file.seek(SeekFrom::Start(*start)).map(|_| None).context("can't rewind standard input")
            }
            Self::Pipe(recording) => {
                let (reader, writer) = io::pipe().context("can't make a pipe for standard input")?;
                let recording = recording.clone();
                std::thread::spawn(move || replay(&recording, writer));
                Ok(Some(reader.into()))
            }
        }
    }
}

/// Ends with the input or with the run.
fn replay(recording: &Mutex<Vec<u8>>, mut run: io::PipeWriter) -> io::Result<()> {
    const CHUNK: usize = 64 << 10;
    let recorded = || recording.lock().unwrap_or_else(PoisonError::into_inner);
    let mut sent = 0;
    loop {
        if recorded().len() == sent {
            // An earlier run's thread may be waiting for input, and what it gets is for this run too.
            let mut input = io::stdin().lock();
            if recorded().len() == sent {
                let mut chunk = vec![0; CHUNK];
                let length = input.read(&mut chunk)?;
                recorded().extend(&chunk[..length]);
            }
        }
        let chunk: Vec<u8> = recorded()[sent..].iter().take(CHUNK).copied().collect();
        if chunk.is_empty() {
            return Ok(());
        }
        run.write_all(&chunk)?;
        sent += chunk.len();
    }
}
