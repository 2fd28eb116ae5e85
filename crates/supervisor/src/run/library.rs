//! Puts the embedded preload library where the loader can read it.

use std::fs::{DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use xxhash_rust::xxh3::xxh3_64;

use crate::mapped::Mapped;

pub const FILE_NAME: &str = "libseamsan.so";
const ELSEWHERE: &str = "set XDG_CACHE_HOME to a folder that can be written and is not mounted noexec";

/// The user's cache is best, because children that outlive the run still load the library when they start programs.
pub fn unpack(library: &[u8], run_folder: &Path) -> Result<PathBuf> {
    match cached_folder(library).map(|folder| unpack_in(library, &folder)) {
        Some(Ok(path)) => Ok(path),
        _ => unpack_in(library, run_folder)
            .with_context(|| format!("can't unpack seamsan's library in {}; {ELSEWHERE}", run_folder.display())),
    }
}

fn cached_folder(library: &[u8]) -> Option<PathBuf> {
    dirs::cache_dir().map(|cache| cache.join("seamsan").join(format!("{:016x}", xxh3_64(library))))
}

/// For `seamsan env`. In a folder that the user has named, everyone can read it.
pub fn install(library: &[u8], folder: Option<&Path>) -> Result<PathBuf> {
    let Some(folder) = folder else {
        let unpacked =
            cached_folder(library).context("there is no cache").and_then(|folder| unpack_in(library, &folder));
        return unpacked.context("can't unpack seamsan's library; name a folder for it with --library-dir");
    };
    let install = || {
        std::fs::create_dir_all(folder)?;
        let path = write_to(library, &folder.canonicalize()?)?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        anyhow::Ok(path)
    };
    install().with_context(|| format!("can't unpack seamsan's library in {}", folder.display()))
}

fn unpack_in(library: &[u8], folder: &Path) -> Result<PathBuf> {
    make_private(folder)?;
    write_to(library, folder)
}

fn write_to(library: &[u8], folder: &Path) -> Result<PathBuf> {
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)),
        "LD_PRELOAD can't hold a space or a colon"
    );
    ensure!(!statvfs(folder)?.flags().contains(FsFlags::ST_NOEXEC), "its file system is mounted noexec");
    let path = folder.join(FILE_NAME);
    if !Mapped::open(&path).is_ok_and(|contents| *contents == *library) {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(library)?;
        draft.persist(&path)?;
    }
    Ok(path)
}

fn make_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = folder.metadata()?;
    let is_private = metadata.uid() == nix::unistd::geteuid().as_raw() && metadata.mode() & 0o077 == 0;
    ensure!(is_private, "the folder is not private");
    Ok(())
}

/// Where instrumented copies can be kept, the best first. They are code that will run, so nobody else may write there.
pub fn folders_for_copies(run_folder: &Path) -> Vec<PathBuf> {
    let cached = dirs::cache_dir().map(|cache| cache.join("seamsan/copies"));
    cached.filter(|folder| make_private(folder).is_ok()).into_iter().chain([run_folder.into()]).collect()
}
