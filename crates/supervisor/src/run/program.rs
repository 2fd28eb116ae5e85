//! Whether a program can take the preload library, from its file.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{getegid, geteuid};

use crate::elf::Elf;
use crate::mapped::Mapped;
use crate::runtime::Launcher;
use crate::{FAILURE_STATUS, runtimes};

const SANITIZERS: [(&str, &str); 4] =
    [("asan", "AddressSanitizer"), ("lsan", "LeakSanitizer"), ("tsan", "ThreadSanitizer"), ("msan", "MemorySanitizer")];
/// Those that `pools/allocators` does not divert.
const ALLOCATORS: [&str; 2] = ["tbbmalloc_proxy", "hardened_malloc"];

/// Why a command was not run.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{}: command not found", .0.display())]
    NotFound(PathBuf),
    #[error("can't run {}", .0.display())]
    NotRunnable(PathBuf, #[source] io::Error),
    #[error("can't check {}: {}", .0.display(), .1)]
    Unwatchable(PathBuf, String),
}

impl Refusal {
    pub fn to_spawn(program: &OsStr, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound if !Path::new(program).exists() || !program.as_bytes().contains(&b'/') => {
                Self::NotFound(program.into())
            }
            _ => Self::NotRunnable(program.into(), error),
        }
    }

    pub fn status(&self) -> u8 {
        match self {
            Self::NotFound(_) => 127,
            Self::NotRunnable(_, error) if error.kind() == io::ErrorKind::NotFound => 127,
            Self::NotRunnable(..) => 126,
            Self::Unwatchable(..) => FAILURE_STATUS,
        }
    }
}

/// A command that can't be found passes, since starting it gives the exact cause.
pub fn check_command(program: &OsStr) -> Result<(), Refusal> {
    let Ok(path) = which::which(program) else { return Ok(()) };
    let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let mut preloaded =
        preloaded.as_bytes().split(|byte| b": ".contains(byte)).map(|path| Path::new(OsStr::from_bytes(path)));
    let rival = preloaded.find_map(|path| rival_library(path.file_name()?.as_bytes()));
    match rival.map(|name| format!("LD_PRELOAD holds {name}, which replaces malloc")).or_else(|| obstacle(&path)) {
        Some(reason) => Err(Refusal::Unwatchable(program.into(), reason)),
        None => Ok(()),
    }
}

/// The build tool that a program is, if a runtime knows it.
pub fn launcher(path: &Path) -> Option<&'static Launcher> {
    let file = path.is_file().then(|| Mapped::open(path).ok())??;
    Elf::parse(&file).and_then(|elf| launcher_in(&elf))
}

fn launcher_in(elf: &Elf) -> Option<&'static Launcher> {
    runtimes::ALL.iter().find_map(|runtime| runtime.launcher(elf))
}

fn rival_library(file_name: &[u8]) -> Option<&'static str> {
    let stem = file_name.strip_prefix(b"lib")?;
    let stem = stem.strip_prefix(b"clang_rt.").unwrap_or(stem);
    let mut rivals = SANITIZERS.into_iter().chain(ALLOCATORS.map(|name| (name, name)));
    rivals.find(|(prefix, _)| stem.starts_with(prefix.as_bytes())).map(|(_, name)| name)
}

/// Why the program can't be watched, if anything in its file says so.
pub fn obstacle(path: &Path) -> Option<String> {
    obstacle_at_depth(path, 0)
}

fn obstacle_at_depth(path: &Path, depth: u32) -> Option<String> {
    // The kernel follows only so many scripts.
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file() && depth < 5)?;
    let (file, mut head) = (File::open(path).ok(), Vec::new());
    file.as_ref().and_then(|file| file.take(256).read_to_end(&mut head).ok());
    if let Some(line) = head.strip_prefix(b"#!") {
        let interpreter = Path::new(OsStr::from_bytes(line.trim_ascii_start().split(u8::is_ascii_whitespace).next()?));
        let reason = obstacle_at_depth(interpreter, depth + 1)?;
        return Some(format!("it is run by {}, and {reason}", interpreter.display()));
    }
    let changes_user = metadata.mode() & 0o4000 != 0 && metadata.uid() != geteuid().as_raw();
    let changes_group = metadata.mode() & 0o2010 == 0o2010 && metadata.gid() != getegid().as_raw();
    if changes_user || changes_group {
        return Some("it is setuid or setgid, and the loader preloads nothing into such a program".into());
    }
    if head.starts_with(b"\x7fELF\x01") {
        return Some("it is a 32-bit program".into());
    }
    let is_loader = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-linux") || name == "ld.so");
    Elf::parse(&Mapped::new(&file?).ok()?).filter(|_| !is_loader).and_then(|elf| obstacle_in_elf(&elf))
}

fn obstacle_in_elf(elf: &Elf) -> Option<String> {
    if !elf.is_for_this_processor() {
        return Some(format!("it is not an {} program", crate::arch::NAME));
    }
    match elf.interpreter() {
        None if launcher_in(elf).is_some() => return None,
        None => return Some("it is linked statically, so its malloc can't be replaced".into()),
        Some(loader) if memchr::memmem::find(loader, b"musl").is_some() => {
            return Some("it uses musl and not glibc".into());
        }
        Some(_) => {}
    }
    let mut has_own_malloc = false;
    for symbol in elf.dynamic_symbols() {
        let is_its_start = |prefix: &str| {
            symbol.name.strip_prefix(b"__").and_then(|name| name.strip_suffix(b"_init")) == Some(prefix.as_bytes())
        };
        if let Some((_, name)) = SANITIZERS.into_iter().find(|(prefix, _)| is_its_start(prefix)) {
            return Some(format!("it was built with {name}; build it without"));
        }
        has_own_malloc |= symbol.is_defined && symbol.name == b"malloc";
    }
    match elf.needed().into_iter().find_map(rival_library) {
        Some(name) => Some(format!("it is linked to {name}, which replaces malloc")),
        None if !has_own_malloc => None,
        None => Some(match static_sanitizer(elf) {
            Some(name) => format!("it was built with {name}; build it without"),
            None => "it has its own malloc linked in".into(),
        }),
    }
}

/// A sanitizer that is linked statically exports nothing of its own, but holds the name of its options' variable.
fn static_sanitizer(elf: &Elf) -> Option<&'static str> {
    let has_variable =
        |prefix: &str| elf.section_contains(".rodata", format!("{}_OPTIONS", prefix.to_uppercase()).as_bytes());
    SANITIZERS.into_iter().find(|(prefix, _)| has_variable(prefix)).map(|(_, name)| name)
}
