//! Keeps the copies on disk, by the contents of their modules.
//!
//! A file is the copy, its [`Image`], that one's length, and a checksum. It is only ever replaced whole.
//!
//! Hashing a large module and its copy would take longer than loading them. So a stamp, named for the module's file as it
//! is now, says which copy was found sound for it, and what that one's file was like then.

use std::fs::{self, File, FileTimes};
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use seamsan_rewriter::Options;
use seamsan_wire::image::Image;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::mapped::Mapped;
use crate::modules::identity;

/// Room for the copies of a few large environments. Those that were used longest ago go first.
const MAX_BYTES: u64 = 4 << 30;

const STAMPED_BYTES: u64 = 256 << 10;

pub fn name_of(module: &[u8], options: Options) -> String {
    format!("{:032x}-{}-{}.copy", xxh3_128(module), seamsan_rewriter::VERSION, spelling(options))
}

pub fn spelling(Options { checks_each_access, bounds, stack, races }: Options) -> String {
    let words = [(true, "heap"), (checks_each_access, "each"), (bounds, "bounds"), (stack, "stack"), (races, "races")];
    words.into_iter().filter_map(|(is_on, word)| is_on.then_some(word)).collect::<Vec<_>>().join("+")
}

pub fn parse(spelling: &str) -> Options {
    let has = |word| spelling.split('+').any(|part| part == word);
    Options { checks_each_access: has("each"), bounds: has("bounds"), stack: has("stack"), races: has("races") }
}

/// None if the file is missing or damaged.
pub fn read(path: &Path) -> Option<Image> {
    read_if(path, |rest, checksum| xxh3_128(rest) == checksum)
}

fn read_if(path: &Path, is_sound: impl FnOnce(&[u8], u128) -> bool) -> Option<Image> {
    let file = File::open(path).ok()?;
    let contents = Mapped::new(&file).ok()?;
    let (rest, checksum) = contents.split_last_chunk()?;
    let (rest, length) = rest.split_last_chunk().filter(|_| is_sound(rest, u128::from_le_bytes(*checksum)))?;
    let _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
    seamsan_wire::decode_slice(&rest[rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..])
}

pub struct Stamp(PathBuf);

impl Stamp {
    /// None for a module that is quickly hashed.
    pub fn of(module: &File, options: Options, folder: &Path) -> Option<Self> {
        let it = module.metadata().ok().filter(|it| it.len() >= STAMPED_BYTES)?;
        let (version, changed) = (seamsan_rewriter::VERSION, (it.ctime(), it.ctime_nsec()));
        let name = xxh3_128(format!("{version} {options:?} {changed:?} {:?}", identity(it)).as_bytes());
        Some(Self(folder.join(format!("{name:032x}.stamp"))))
    }

    fn text_for(copy: &Path) -> Option<String> {
        let metadata = copy.metadata().ok()?;
        Some(format!("{} {} {:?}", copy.file_name()?.to_str()?, metadata.len(), identity(metadata)))
    }

    pub fn copy(&self) -> Option<(PathBuf, Image)> {
        let text = fs::read_to_string(&self.0).ok()?;
        let path = self.0.with_file_name(text.split(' ').next()?);
        read_if(&path, |_, _| Self::text_for(&path) == Some(text)).map(|image| (path, image))
    }

    /// One that is cut short or names a copy in another folder matches nothing.
    pub fn record(&self, copy: &Path) {
        Self::text_for(copy).map(|text| fs::write(&self.0, text));
    }
}

/// The draft holds a copy.
pub fn finish(mut draft: NamedTempFile, image: &Image, path: &Path) -> Result<()> {
    let (image, mut checksum) = (seamsan_wire::encode(image), Xxh3::new());
    draft.write_all(&image)?;
    draft.write_all(&(image.len() as u32).to_le_bytes())?;
    draft.rewind()?;
    std::io::copy(&mut draft, &mut checksum)?;
    draft.write_all(&checksum.digest128().to_le_bytes())?;
    draft.persist(path)?;
    make_room(path.parent().context("it has no folder")?);
    Ok(())
}

/// A process that has mapped a file keeps it.
fn make_room(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let copies = entries.filter(|entry| entry.path().extension().is_some_and(|it| it == "copy" || it == "stamp"));
    let mut copies: Vec<_> = copies.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    copies.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.accessed().ok()));
    let mut total = 0;
    for (metadata, path) in copies {
        total += metadata.len();
        if total > MAX_BYTES {
            let _ = fs::remove_file(path);
        }
    }
}
