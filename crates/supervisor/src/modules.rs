//! The files that the run's processes have loaded. Each is held open from then on, since it may be deleted or rebuilt
//! before the report.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use seamsan_wire::ownership::{self, Origin};
use seamsan_wire::{ModuleId, Settings};

use crate::elf::Elf;
use crate::mapped::Mapped;
use crate::project::Project;

pub struct ModuleFile {
    pub path: PathBuf,
    pub origin: Origin,
    file: Option<File>,
}

impl ModuleFile {
    /// A library that no process has loaded.
    pub fn unloaded(path: &Path) -> Option<Self> {
        Some(Self { path: path.canonicalize().ok()?, origin: Origin::Installed, file: Some(File::open(path).ok()?) })
    }

    pub fn holds(&self, frame: &seamsan_report::Frame) -> bool {
        frame.module.as_deref().is_some_and(|module| self.path == Path::new(module))
    }

    /// A path that leads to the file that was loaded. Its own is best, since debug files are looked for next to it.
    pub fn readable_path(&self) -> Option<PathBuf> {
        let file = self.file.as_ref()?;
        let is_in_place = self.path.metadata().ok().map(identity) == file.metadata().ok().map(identity);
        Some(if is_in_place { self.path.clone() } else { format!("/proc/self/fd/{}", file.as_raw_fd()).into() })
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Elf) -> T) -> Option<T> {
        let file = Mapped::open(self.readable_path()?).ok()?;
        Elf::parse(&file).map(|elf| look(&elf))
    }
}

pub type Identity = (u64, u64, i64, i64);

pub fn identity(metadata: std::fs::Metadata) -> Identity {
    (metadata.dev(), metadata.ino(), metadata.mtime(), metadata.mtime_nsec())
}

/// Projects often keep a conda or virtual environment, or a JDK, in their folder, under any name.
fn is_in_environment(path: &Path) -> bool {
    let is_environment = |folder: &Path| {
        ["conda-meta", "pyvenv.cfg"].iter().any(|mark| folder.join(mark).exists())
            || folder.join("lib/modules").is_file()
    };
    let is_installed_in =
        |folder: &Path| ["lib", "lib64", "bin", "libexec"].iter().any(|part| path.starts_with(folder.join(part)));
    path.ancestors().any(|folder| is_installed_in(folder) && is_environment(folder))
}

#[derive(Default)]
struct Table {
    files: Vec<Arc<ModuleFile>>,
    ids: HashMap<(PathBuf, Option<Identity>), ModuleId>,
}

#[derive(Default)]
pub struct Modules {
    table: Mutex<Table>,
    project: OnceLock<Project>,
}

impl Modules {
    pub fn project(&self, settings: &Settings) -> &Project {
        self.project.get_or_init(|| Project::around(Path::new(OsStr::from_bytes(&settings.directory)), &settings.own))
    }

    /// Whose code a source file holds.
    pub fn origin_of_source(&self, path: &Path, settings: &Settings) -> Origin {
        ownership::origin(path.as_os_str().as_bytes(), settings, |_| self.project(settings).owns(path))
    }

    /// An installer may have linked the file to its cache, so the project knows it only as it was `named`.
    fn origin_of_module(&self, named: &Path, path: &Path, settings: &Settings) -> Origin {
        let bytes = path.as_os_str().as_bytes();
        let is_in_project = self.project(settings).owns(named);
        let is_claimed = is_in_project || ownership::matching_names(bytes, settings).next().is_some();
        match ownership::origin(bytes, settings, |_| is_in_project) {
            _ if !path.is_absolute() => Origin::Installed,
            Origin::Own | Origin::Local if !is_claimed && is_in_environment(path) => Origin::Installed,
            origin => origin,
        }
    }

    /// Whether any module is own code, or may have been built from it.
    pub fn has_own_code(&self) -> bool {
        let has_lines = |module: &ModuleFile| module.inspect(|elf| elf.has_section(".debug_info")) == Some(true);
        self.all()
            .iter()
            .any(|module| module.origin == Origin::Own || module.origin == Origin::Local && has_lines(module))
    }

    pub fn open(&self, path: &Path, settings: &Settings) -> (ModuleId, Origin) {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file());
        let key = (path.to_owned(), metadata.map(identity));
        let table = &mut *self.table.lock().unwrap_or_else(PoisonError::into_inner);
        let id = *table.ids.entry(key).or_insert_with_key(|(_, identity)| {
            let file = identity.and_then(|_| File::open(path).ok());
            // A library that is not a file, such as the kernel's vDSO, has only a name.
            let real = path.canonicalize().unwrap_or_else(|_| path.file_name().unwrap_or_default().into());
            let origin = self.origin_of_module(path, &real, settings);
            table.files.push(Arc::new(ModuleFile { path: real, origin, file }));
            ModuleId(table.files.len() as u32)
        });
        (id, table.files[id.0 as usize - 1].origin)
    }

    pub fn get(&self, id: ModuleId) -> Option<Arc<ModuleFile>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner).files.get((id.0 as usize).checked_sub(1)?).cloned()
    }

    /// The one that was last loaded from a path.
    pub fn at(&self, path: &Path) -> Option<Arc<ModuleFile>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner).files.iter().rfind(|it| it.path == path).cloned()
    }

    pub fn all(&self) -> Vec<Arc<ModuleFile>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner).files.clone()
    }
}
