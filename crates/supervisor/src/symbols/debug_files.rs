//! Finds the file that holds a module's DWARF, in the places where GDB looks.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use object::Object;

use crate::elf::{Cache, Elf};
use crate::modules::ModuleFile;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub fn find(module: &ModuleFile) -> Option<PathBuf> {
    module.inspect(|elf| {
        if elf.has_section(".debug_info") {
            return module.readable_path();
        }
        let build_id = elf.file.build_id().ok().flatten();
        let linked = || {
            let (name, _) = elf.file.gnu_debuglink().ok()??;
            let folder = module.path.parent()?;
            let folders =
                [folder.into(), folder.join(".debug"), Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").ok()?)];
            folders.into_iter().map(|folder| folder.join(OsStr::from_bytes(name))).find(|path| matches(path, build_id))
        };
        build_id.and_then(installed).or_else(linked).or_else(|| download(build_id?))
    })?
}

/// The file into which `dwz` has moved what several debug files share.
pub fn supplement(elf: &Elf, path: &Path) -> Option<PathBuf> {
    let (name, build_id) = elf.file.gnu_debugaltlink().ok()??;
    let named = path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
    Some(named).filter(|path| path.is_file()).or_else(|| installed(build_id)).or_else(|| download(build_id))
}

/// A debug file from another build would give wrong lines.
fn matches(path: &Path, build_id: Option<&[u8]>) -> bool {
    let Some(cache) = path.is_file().then(|| File::open(path).ok()).flatten().map(Cache::new) else { return false };
    Elf::parse(&cache)
        .is_some_and(|elf| elf.has_section(".debug_info") && elf.file.build_id().ok().flatten() == build_id)
}

fn installed(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let path = PathBuf::from(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{}.debug", hex::encode(rest)));
    path.is_file().then_some(path)
}

/// Asks the debuginfod servers that the user has named, and shares GDB's cache of their answers.
fn download(build_id: &[u8]) -> Option<PathBuf> {
    let servers = std::env::var("DEBUGINFOD_URLS").ok()?;
    let cache = std::env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from);
    let folder = cache.or_else(|| Some(dirs::cache_dir()?.join("debuginfod_client")))?.join(hex::encode(build_id));
    let path = folder.join("debuginfo");
    if matches(&path, Some(build_id)) {
        return Some(path);
    }
    let limits = ureq::Agent::config_builder()
        .timeout_connect(Some(Duration::from_secs(5)))
        .timeout_global(Some(Duration::from_secs(90)));
    let agent = limits.build().new_agent();
    servers.split_whitespace().find_map(|server| {
        let url = format!("{}/buildid/{}/debuginfo", server.trim_end_matches('/'), hex::encode(build_id));
        let mut response = agent.get(url).call().ok()?;
        fs::create_dir_all(&folder).ok()?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder).ok()?;
        std::io::copy(&mut response.body_mut().as_reader(), &mut draft).ok()?;
        matches(draft.path(), Some(build_id)).then(|| draft.persist(&path).ok())?.map(|_| path.clone())
    })
}
