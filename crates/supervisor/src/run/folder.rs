//! The run's private folder, with the socket and the shared state in it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use seamsan_wire::memory::TICK_MILLISECONDS;
use seamsan_wire::{SETTINGS_OFFSET, SOCKET_FILE, STATE_FILE, Settings, counter};
use tempfile::TempDir;

use super::mailbox::Mailbox;

/// A socket's path can't be much longer than this and the names below it.
const MAX_PARENT: usize = 70;

pub struct RunFolder {
    folder: TempDir,
    state: Option<fs::File>,
}

impl RunFolder {
    pub fn create() -> Result<Self> {
        let is_usable = |parent: &std::path::PathBuf| parent.is_absolute() && parent.as_os_str().len() <= MAX_PARENT;
        let parent = Some(std::env::temp_dir()).filter(is_usable).unwrap_or_else(|| "/tmp".into());
        let make_in = |parent: &Path| {
            tempfile::Builder::new().prefix("seamsan-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
        };
        // A container with a read-only root still has this.
        let folder = make_in(&parent).or_else(|error| make_in(Path::new("/dev/shm")).map_err(|_| error));
        let advice = || format!("can't make a folder in {}; set TMPDIR to one that can be written", parent.display());
        Ok(Self { folder: folder.with_context(advice)?, state: None })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes the settings, and starts to listen.
    pub fn open(&mut self, settings: &Settings) -> Result<(UnixListener, Mailbox)> {
        let path = self.path().join(STATE_FILE);
        let contents = [vec![0; SETTINGS_OFFSET], seamsan_wire::encode(settings)].concat();
        let state = fs::write(&path, contents).and_then(|()| fs::File::options().read(true).write(true).open(&path));
        let state = self.state.insert(state.with_context(|| format!("can't write {}", path.display()))?);
        let mailbox = Mailbox(state.try_clone()?);
        Ok((UnixListener::bind(self.path().join(SOCKET_FILE)).context("can't make the run's socket")?, mailbox))
    }

    /// Keeps the run's clock, until the sender is dropped.
    pub fn count_ticks(&self, until: Receiver<()>) {
        let (start, tick) = (Instant::now(), Duration::from_millis(TICK_MILLISECONDS));
        while let (Some(state), Err(RecvTimeoutError::Timeout)) = (&self.state, until.recv_timeout(tick)) {
            let ticks = start.elapsed().as_millis() as u64 / TICK_MILLISECONDS;
            let _ = state.write_all_at(&ticks.to_ne_bytes(), (counter::TICKS * size_of::<u64>()) as u64);
        }
    }

    pub fn counters(&self) -> Result<Vec<u64>> {
        let mut bytes = vec![0; counter::COUNT * 8];
        let state = self.state.as_ref().context("the run has not started")?;
        state.read_exact_at(&mut bytes, 0).context("the run's state file was cut short")?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
    }
}
