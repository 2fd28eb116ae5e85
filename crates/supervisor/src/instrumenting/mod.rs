//! Gives the run's processes the instrumented copies of their modules, and keeps track of which are in use.

mod cache;
mod choice;
pub mod worker;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, ensure};
use seamsan_report::{Coverage, Instrumented};
use seamsan_rewriter::{Code, Options, Variables};
use seamsan_wire::image::{GeneratedCode, Image};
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
    /// Those for own code. No other has its variables checked.
    options: Options,
    /// Where copies are kept, and where else if that fails.
    folders: Vec<PathBuf>,
    entries: Mutex<BTreeMap<ModuleId, Arc<Entry>>>,
    /// The sums for each compiler's code.
    generated: Mutex<BTreeMap<String, Instrumented>>,
}

#[derive(Default)]
struct Entry {
    is_own: OnceLock<bool>,
    /// Processes that ask meanwhile wait for it.
    copy: OnceLock<Result<(PathBuf, Image), String>>,
    is_used: OnceLock<()>,
    /// Why some process could not use it.
    problem: OnceLock<String>,
}

impl Instrumenter {
    pub fn new(checks: &Checks, folders: Vec<PathBuf>) -> Result<Self> {
        let has_bait = checks.fill.as_ref().is_some_and(|fill| matches!(fill.pattern, Pattern::Bait(_)));
        let options =
            Options { checks_each_access: has_bait, bounds: true, stack: checks.thorough, races: checks.races };
        Ok(Self {
            choice: Choice::new(checks)?,
            options,
            folders,
            entries: Mutex::default(),
            generated: Mutex::default(),
        })
    }

    fn options_for(&self, is_own: bool) -> Options {
        if is_own { self.options } else { Options { bounds: false, stack: false, ..self.options } }
    }

    fn is_own(&self, id: ModuleId, module: &ModuleFile, modules: &Modules, settings: &Settings) -> bool {
        *self.entry(id).is_own.get_or_init(|| choice::is_own(module, modules, settings))
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<ModuleId, Arc<Entry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entry(&self, id: ModuleId) -> Arc<Entry> {
        self.entries().entry(id).or_default().clone()
    }

    pub fn is_chosen(&self, id: ModuleId, modules: &Modules, settings: &Settings) -> bool {
        modules.get(id).is_some_and(|module| self.choice.takes(&module, || self.is_own(id, &module, modules, settings)))
    }

    /// None if there is nothing to check in the module, or it can't be rewritten.
    pub fn copy_of(&self, id: ModuleId, modules: &Modules, settings: &Settings) -> Option<(PathBuf, Image)> {
        let (module, entry) = (modules.get(id)?, self.entry(id));
        let options = self.options_for(self.is_own(id, &module, modules, settings));
        let copy = entry.copy.get_or_init(|| self.make(&module, options).map_err(|error| format!("{error:#}")));
        copy.clone().ok().filter(|(_, image)| image.checked > 0 || !image.frames.is_empty())
    }

    /// It is small, and seldom the same twice, so it is neither cached nor given a process of its own.
    pub fn copy_of_generated(&self, generated: &GeneratedCode) -> Result<Option<(Vec<u8>, Image)>, String> {
        let (options, open) = (self.options_for(false), || Ok(std::io::Cursor::new(Vec::new())));
        let rewrite =
            || seamsan_rewriter::rewrite(&Code::from_compiler(generated)?, &Variables::default(), options, open);
        let rewritten = std::panic::catch_unwind(rewrite).map_err(|_| "rewriting it failed".to_owned())?;
        let (file, image) = rewritten.map_err(|refusal| refusal.to_string())?;
        let (mut all, module) = (
            self.generated.lock().unwrap_or_else(PoisonError::into_inner),
            format!("code from {}", generated.compiler),
        );
        if image.accesses > 0 {
            let sums = all.entry(module.clone()).or_insert(Instrumented { module, ..Instrumented::default() });
            (sums.accesses, sums.checked) = (sums.accesses + image.accesses, sums.checked + image.checked);
        }
        Ok((image.checked > 0).then(|| (file.into_inner(), image)))
    }

    fn make(&self, module: &ModuleFile, options: Options) -> Result<(PathBuf, Image)> {
        let size = module.inspect(|elf| elf.code_size()).unwrap_or(0);
        let is_named = self.choice.names_of(module).next().is_some();
        ensure!(size <= HUGE || is_named, "it has {} MiB of code, so --instrument must name it", size >> 20);
        let file = module.readable_path().and_then(|path| File::open(path).ok()).context(UNREADABLE)?;
        let stamp = self.folders.first().and_then(|folder| cache::Stamp::of(&file, options, folder));
        if let Some(found) = stamp.as_ref().and_then(cache::Stamp::copy) {
            return Ok(found);
        }
        let name = cache::name_of(&Mapped::new(&file).ok().context(UNREADABLE)?, options);
        let paths: Vec<_> = self.folders.iter().map(|folder| folder.join(&name)).collect();
        let mut found =
            paths.iter().find_map(|path| Some((path, cache::read(path)?))).context("it has no place for its copy");
        if found.is_err() && size > SLOW {
            output::say(&format!("instrumenting {}, which later runs will find in the cache", name_of(&module.path)));
        }
        for path in &paths {
            found = found.or_else(|_| Ok((path, worker::rewrite(file.try_clone()?, options, path)?)));
        }
        let (path, image) = found?;
        if let Some(stamp) = stamp {
            stamp.record(path);
        }
        Ok((path.clone(), image))
    }

    /// Takes a process's word on a copy.
    pub fn note(&self, id: ModuleId, problem: Option<String>) {
        match problem {
            Some(problem) => _ = self.entry(id).problem.set(problem),
            None => _ = self.entry(id).is_used.set(()),
        }
    }

    /// Whether a process has run a module's copy.
    pub fn has_instrumented(&self, path: &Path, modules: &Modules) -> bool {
        let is_at_path = |id| modules.get(id).is_some_and(|module| module.path == path);
        self.entries().iter().any(|(&id, entry)| entry.is_used.get().is_some() && is_at_path(id))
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
        coverage.instrumented.extend(self.generated.lock().unwrap_or_else(PoisonError::into_inner).values().cloned());
        let why = "no process loaded such a module, or it is part of the C library, a JVM or Julia";
        let sentences =
            idle_names.into_iter().map(|name| format!("--instrument {} had no effect: {why}", name.display()));
        coverage.unwatched.extend(sentences);
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
