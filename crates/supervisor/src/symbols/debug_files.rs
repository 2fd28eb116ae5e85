//! Finds the file that holds a module's DWARF, in the places where GDB looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use object::Object;

use crate::elf::Elf;
use crate::mapped::Mapped;
use crate::modules::ModuleFile;
use crate::output;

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
    let Some(Ok(file)) = path.is_file().then(|| Mapped::open(path)) else { return false };
    Elf::parse(&file)
        .is_some_and(|elf| elf.has_section(".debug_info") && elf.file.build_id().ok().flatten() == build_id)
}

fn installed(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let path = PathBuf::from(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{}.debug", hex::encode(rest)));
    path.is_file().then_some(path)
}

/// Asks the debuginfod servers that the user has named. elfutils' client has their cache, proxies and certificates.
fn download(build_id: &[u8]) -> Option<PathBuf> {
    static SAY_IT_IS_MISSING: Once = Once::new();
    std::env::var_os("DEBUGINFOD_URLS").filter(|servers| !servers.is_empty())?;
    let Ok(found) = Command::new("debuginfod-find").args(["debuginfo", &hex::encode(build_id)]).output() else {
        SAY_IT_IS_MISSING.call_once(|| output::say("install debuginfod-find to get lines from DEBUGINFOD_URLS"));
        return None;
    };
    Some(PathBuf::from(OsStr::from_bytes(found.stdout.trim_ascii_end()))).filter(|path| matches(path, Some(build_id)))
}
