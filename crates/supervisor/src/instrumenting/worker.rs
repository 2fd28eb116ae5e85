//! Rewrites a module in a process of its own. If that runs out of memory or fails otherwise, the run goes on without it.

use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow};
use seamsan_rewriter::{Code, Options, Variables};
use seamsan_wire::image::Image;

use super::cache;
use crate::mapped::Mapped;
use crate::modules::ModuleFile;
use crate::symbols::variables;

/// The first argument of such a process. The module is its standard input.
const MARK: &str = "--rewrite-module";
const INPUT: &str = "/proc/self/fd/0";

/// Writes the copy to a file of the cache.
pub fn rewrite(module: File, options: Options, copy: &Path) -> Result<Image> {
    let mut command = Command::new("/proc/self/exe");
    let command = command.arg(MARK).arg(cache::spelling(options)).arg(copy).stdin(module).stderr(Stdio::null());
    let said = command.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let problem = if said.is_empty() { "rewriting it failed, perhaps for lack of memory" } else { &said };
    cache::read(copy).ok_or_else(|| anyhow!("{problem}"))
}

pub fn run_if_asked() -> Option<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).take(4).collect();
    let [mark, options, copy] = &arguments[..] else { return None };
    (mark == MARK).then(|| {
        // The kernel is to end this process, and not the program.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        let result = write_copy(cache::parse(&options.to_string_lossy()), Path::new(copy));
        result.inspect_err(|error| print!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    })
}

fn write_copy(options: Options, copy: &Path) -> Result<()> {
    let file = Mapped::open(INPUT)?;
    let code = Code::from_file(&file, options)?;
    let module = ModuleFile::unloaded(Path::new(INPUT)).filter(|_| options.bounds);
    let variables = module.map_or_else(Variables::default, |module| variables::of_module(&module));
    let folder = copy.parent().context("its copy has no folder")?;
    let (draft, image) =
        seamsan_rewriter::rewrite(&code, &variables, options, || tempfile::NamedTempFile::new_in(folder))?;
    cache::finish(draft, &image, copy).context("its copy can't be written, perhaps for lack of room")
}
