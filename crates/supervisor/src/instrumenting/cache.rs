//! Keeps the copies on disk, by the contents of their modules.
//!
//! A file is the copy, its [`Image`], that one's length, and a checksum. It is only ever replaced whole.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use seamsan_rewriter::Rewritten;
use seamsan_wire::image::Image;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::mapped::Mapped;

/// Room for the copies of a few large environments. Those that were used longest ago go first.
const MAX_BYTES: u64 = 4 << 30;

pub fn name_of(module: &[u8]) -> String {
    format!("{:032x}-{}.copy", xxh3_128(module), seamsan_rewriter::VERSION)
}

/// None if the file is missing or damaged.
pub fn read(path: &Path) -> Option<Image> {
    let file = File::open(path).ok()?;
    let contents = Mapped::new(&file).ok()?;
    let (rest, checksum) = contents.split_last_chunk()?;
    let (rest, length) = rest.split_last_chunk().filter(|_| xxh3_128(rest) == u128::from_le_bytes(*checksum))?;
    let _ = file.set_modified(SystemTime::now());
    seamsan_wire::decode_slice(&rest[rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..])
}

pub fn write(path: &Path, Rewritten { contents, image }: &Rewritten) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    let (image, mut checksum) = (seamsan_wire::encode(image), Xxh3::new());
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    for part in [contents, &image, &(image.len() as u32).to_le_bytes()[..]] {
        checksum.update(part);
        draft.write_all(part)?;
    }
    draft.write_all(&checksum.digest128().to_le_bytes())?;
    draft.persist(path)?;
    make_room(folder);
    Ok(())
}

/// A process that has mapped a file keeps it.
fn make_room(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let copies = entries.filter(|entry| entry.path().extension().is_some_and(|it| it == "copy"));
    let mut copies: Vec<_> = copies.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    copies.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in copies {
        total += metadata.len();
        if total > MAX_BYTES {
            let _ = fs::remove_file(path);
        }
    }
}
