//! Gives the run's processes the instrumented copies of their modules, and keeps track of which are in use.

mod cache;
mod choice;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, ensure};
use seamsan_report::{Coverage, Instrumented};
use seamsan_rewriter::Grain;
use seamsan_wire::image::Image;
use seamsan_wire::{ModuleId, Pattern, Settings};

use crate::cli::Checks;
use crate::mapped::Mapped;
use crate::modules::{ModuleFile, Modules};
use crate::output;
use choice::Choice;

/// A module with more code is taken only by its name. Its copy costs each process a second, and 300 MiB.
const HUGE: u64 = 48 << 20;
/// With this much code, the rewriting takes long enough to be announced.
const SLOW: u64 = 4 << 20;

const UNREADABLE: &str = "its file can't be read";

pub struct Instrumenter {
    choice: Choice,
    grain: Grain,
    /// Where copies are kept, and where else if that fails.
    folders: Vec<PathBuf>,
    entries: Mutex<BTreeMap<ModuleId, Arc<Entry>>>,
}

#[derive(Default)]
struct Entry {
    is_chosen: OnceLock<bool>,
    /// Processes that ask meanwhile wait for it.
    copy: OnceLock<Result<(PathBuf, Image), String>>,
    is_used: OnceLock<()>,
    /// Why some process could not use it.
    problem: OnceLock<String>,
}

impl Instrumenter {
    pub fn new(checks: &Checks, folders: Vec<PathBuf>) -> Result<Self> {
        let has_bait = checks.fill.as_ref().is_some_and(|fill| matches!(fill.pattern, Pattern::Bait(_)));
        let grain = if has_bait { Grain::Each } else { Grain::Shared };
        Ok(Self { choice: Choice::new(checks)?, grain, folders, entries: Mutex::default() })
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<ModuleId, Arc<Entry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entry(&self, id: ModuleId) -> Arc<Entry> {
        self.entries().entry(id).or_default().clone()
    }

    pub fn is_chosen(&self, id: ModuleId, modules: &Modules, settings: &Settings) -> bool {
        let takes = || modules.get(id).is_some_and(|module| self.choice.takes(&module, modules, settings));
        *self.entry(id).is_chosen.get_or_init(takes)
    }

    /// None if there is nothing to check in the module, or it can't be rewritten.
    pub fn copy_of(&self, id: ModuleId, modules: &Modules) -> Option<(PathBuf, Image)> {
        let (module, entry) = (modules.get(id)?, self.entry(id));
        let copy = entry.copy.get_or_init(|| self.make(&module).map_err(|error| format!("{error:#}")));
        copy.clone().ok().filter(|(_, image)| image.checked > 0)
    }

    fn make(&self, module: &ModuleFile) -> Result<(PathBuf, Image)> {
        let size = module.inspect(|elf| elf.code_size()).unwrap_or(0);
        let is_named = self.choice.names_of(module).next().is_some();
        ensure!(size <= HUGE || is_named, "it has {} MiB of code, so --instrument must name it", size >> 20);
        let file = module.readable_path().and_then(|path| File::open(path).ok()).context(UNREADABLE)?;
        let stamp = self.folders.first().and_then(|folder| cache::Stamp::of(&file, self.grain, folder));
        if let Some(found) = stamp.as_ref().and_then(cache::Stamp::copy) {
            return Ok(found);
        }
        let (path, image) = self.find_or_rewrite(module, &Mapped::new(&file).ok().context(UNREADABLE)?, size)?;
        stamp.inspect(|stamp| stamp.record(&path));
        Ok((path, image))
    }

    fn find_or_rewrite(&self, module: &ModuleFile, file: &[u8], size: u64) -> Result<(PathBuf, Image)> {
        let name = cache::name_of(file, self.grain);
        let mut paths = self.folders.iter().map(|folder| folder.join(&name));
        if let Some(found) = paths.clone().find_map(|path| cache::read(&path).map(|image| (path, image))) {
            return Ok(found);
        }
        if size > SLOW {
            output::say(&format!("instrumenting {}, which later runs will find in the cache", name_of(&module.path)));
        }
        let rewritten = seamsan_rewriter::rewrite(file, self.grain)?;
        let path = paths.find(|path| cache::write(path, &rewritten).is_ok());
        Ok((path.context("its copy can't be written, perhaps for lack of room")?, rewritten.image))
    }

    /// Takes a process's word on a copy.
    pub fn note(&self, id: ModuleId, problem: Option<String>) {
        match problem {
            Some(problem) => _ = self.entry(id).problem.set(problem),
            None => _ = self.entry(id).is_used.set(()),
        }
    }

    pub fn add_to(&self, coverage: &mut Coverage, modules: &Modules) {
        let mut idle_names: Vec<_> = self.choice.names().collect();
        for (module, entry) in self.entries().iter().filter_map(|(&id, entry)| Some((modules.get(id)?, entry))) {
            let copy = entry.copy.get().map(Result::as_ref);
            if let Some(problem) = entry.problem.get().or(copy.and_then(Result::err)) {
                coverage.unwatched.push(format!("{} was not instrumented: {problem}", name_of(&module.path)));
            }
            let is_complete = |image: &Image| entry.is_used.get().is_some() || image.checked == 0;
            if let Some(Ok((_, image))) = copy.filter(|it| it.is_ok_and(|(_, it)| it.accesses > 0 && is_complete(it))) {
                let (module, &Image { accesses, checked, .. }) = (module.path.to_string_lossy().into_owned(), image);
                coverage.instrumented.insert(Instrumented { module, accesses, checked });
            }
            if copy.is_some() || entry.problem.get().is_some() {
                idle_names.retain(|&name| self.choice.names_of(&module).all(|covering| covering != name));
            }
        }
        let why = "no process loaded such a module, or it is part of the C library, a JVM or Julia";
        let sentences =
            idle_names.into_iter().map(|name| format!("--instrument {} had no effect: {why}", name.display()));
        coverage.unwatched.extend(sentences);
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
