//! A file's contents without a copy. Reading a large module would take longer than hashing it.
#![expect(unsafe_code, reason = "no mapping of a file is safe against its being cut short")]

use std::fs::File;
use std::path::Path;

pub struct Mapped(memmap2::Mmap);

impl Mapped {
    pub fn open(path: impl AsRef<Path>) -> std::io::Result<Self> {
        Self::new(&File::open(path)?)
    }

    pub fn new(file: &File) -> std::io::Result<Self> {
        // SAFETY: seamsan replaces its own files whole, and a module that is changed in place crashes its process too.
        unsafe { memmap2::Mmap::map(file) }.map(Self)
    }
}

impl std::ops::Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
