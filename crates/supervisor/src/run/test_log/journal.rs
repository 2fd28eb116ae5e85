//! The supervisor's end of [`seamsan_wire::journal`].

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use seamsan_wire::TestEvent;
use seamsan_wire::journal::{HAS_ERRORS, RING, RING_SIZE, WRITTEN};
use tempfile::NamedTempFile;

pub struct Journal {
    file: NamedTempFile,
    read: u64,
}

impl Journal {
    pub fn create(folder: &Path) -> std::io::Result<Self> {
        let mut file = tempfile::Builder::new().prefix("tests-").tempfile_in(folder)?;
        // A hole would be a bus error in the process once the disk is full.
        file.write_all(&vec![0; RING + RING_SIZE])?;
        Ok(Self { file, read: 0 })
    }

    pub fn file_name(&self) -> String {
        self.file.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn set_has_errors(&self, has_errors: bool) {
        let _ = self.file.as_file().write_all_at(&u64::from(has_errors).to_ne_bytes(), HAS_ERRORS as u64);
    }

    pub fn new_events(&mut self) -> Vec<TestEvent> {
        let bytes = self.new_bytes().unwrap_or_default();
        let mut rest = &bytes[..];
        let mut fill = |buffer: &mut [u8]| std::io::Read::read_exact(&mut rest, buffer).is_ok();
        std::iter::from_fn(|| seamsan_wire::decode(&mut fill).ok()).collect()
    }

    fn new_bytes(&mut self) -> Option<Vec<u8>> {
        let (file, mut written) = (self.file.as_file(), [0; 8]);
        file.read_exact_at(&mut written, WRITTEN as u64).ok()?;
        let length = u64::from_ne_bytes(written).checked_sub(self.read).filter(|&new| new <= RING_SIZE as u64)?;
        let (mut bytes, start) = (vec![0; length as usize], self.read as usize % RING_SIZE);
        let (to_the_end, wrapped) = bytes.split_at_mut((RING_SIZE - start).min(length as usize));
        file.read_exact_at(to_the_end, (RING + start) as u64).ok()?;
        file.read_exact_at(wrapped, RING as u64).ok()?;
        self.read += length;
        Some(bytes)
    }
}
