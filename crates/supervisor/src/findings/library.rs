//! Names the installed library that a stack runs in, with its version, so that the user knows where to report a bug.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use seamsan_report::{Finding, Frame, Module, Report, file_name};

use crate::modules::Modules;

const DPKG: &str = "/var/lib/dpkg";

/// Finding a name takes a search through the lists of all installed files.
static PACKAGES: Mutex<BTreeMap<String, Option<String>>> = Mutex::new(BTreeMap::new());

/// The library in which the stack starts, if it does not start in own or managed code.
pub fn innermost(stack: &[Frame]) -> Option<String> {
    modules(stack).next().map(name)
}

/// The library that own or managed code has called. It answers for what it allocates through further libraries.
pub fn outermost(stack: &[Frame]) -> Option<String> {
    modules(stack).last().map(name)
}

fn modules(stack: &[Frame]) -> impl Iterator<Item = &str> {
    let is_own = |module: &&str| stack.iter().any(|frame| frame.own && frame.module.as_deref() == Some(module));
    let native = stack.iter().filter(|frame| !frame.internal).take_while(|frame| !frame.own && !frame.is_managed());
    native.filter_map(|frame| frame.module.as_deref()).filter(move |module| !is_own(module))
}

/// "scipy 1.15.0", or else the name of the file.
fn name(module: &str) -> String {
    package(module).unwrap_or_else(|| file_name(module).to_owned())
}

/// The name and version of the package that has installed a file.
pub fn package(module: &str) -> Option<String> {
    let mut packages = PACKAGES.lock().unwrap_or_else(PoisonError::into_inner);
    let path = Path::new(module);
    let find = || python_package(path).or_else(|| conda_package(path)).or_else(|| debian_package(module));
    packages.entry(module.to_owned()).or_insert_with(find).clone()
}

/// Whether a library is the system's or conda's, and was not bundled by a package.
pub fn is_distributed(library: &Path) -> bool {
    let is_in_wheel = library.ancestors().any(|it| it.ends_with("site-packages") || it.ends_with("dist-packages"));
    let is_prefix = |folder: &Path| folder.join("conda-meta").is_dir();
    !is_in_wheel
        && (["/usr/lib", "/lib"].iter().any(|it| library.starts_with(it)) || library.ancestors().any(is_prefix))
}

/// Those that a report to another project would name. A clean run has none, and so looks for no package.
pub fn modules_of_errors(report: &Report, modules: &Modules) -> BTreeSet<Module> {
    let paths: BTreeSet<_> = report.errors().flat_map(Finding::modules).collect();
    let describe = |path: &str| Module {
        path: path.into(),
        package: package(path),
        build_id: modules.at(Path::new(path)).and_then(|module| module.inspect(|elf| elf.build_id())?),
    };
    paths.into_iter().map(describe).collect()
}

/// The entries of a folder that have this extension, each with the rest of its name.
fn entries(folder: &Path, extension: &str) -> impl Iterator<Item = (String, PathBuf)> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter_map(move |path| Some((path.file_name()?.to_str()?.strip_suffix(extension)?.to_owned(), path)))
}

fn holds(list: &Path, text: &str) -> bool {
    list.is_file() && fs::read_to_string(list).is_ok_and(|list| list.contains(text))
}

/// `NAME-VERSION.dist-info/RECORD` lists a package's files.
fn python_package(module: &Path) -> Option<String> {
    module.ancestors().skip(1).find_map(|folder| {
        let row = format!("{},", module.strip_prefix(folder).ok()?.to_str()?);
        let is_packages = folder.ends_with("site-packages") || folder.ends_with("dist-packages");
        let mut packages = is_packages.then(|| entries(folder, ".dist-info"))?;
        let (package, _) = packages.find(|(_, path)| holds(&path.join("RECORD"), &row))?;
        let (name, version) = package.split_once('-')?;
        Some(format!("{} {version}", name.replace('_', "-")))
    })
}

/// So does `conda-meta/NAME-VERSION-BUILD.json`.
fn conda_package(module: &Path) -> Option<String> {
    let prefix = module.ancestors().find(|folder| folder.join("conda-meta").is_dir())?;
    let file = format!("\"{}\"", module.strip_prefix(prefix).ok()?.to_str()?);
    let (package, _) = entries(&prefix.join("conda-meta"), ".json").find(|(_, path)| holds(path, &file))?;
    let (name, version) = package.rsplit_once('-')?.0.rsplit_once('-')?;
    Some(format!("{name} {version}"))
}

/// And `info/NAME:ARCHITECTURE.list`, in which `/lib` may stand for `/usr/lib`.
fn debian_package(module: &str) -> Option<String> {
    let row = format!("{}\n", module.strip_prefix("/usr").or(module.starts_with("/lib").then_some(module))?);
    let (package, _) = entries(&Path::new(DPKG).join("info"), ".list").find(|(_, path)| holds(path, &row))?;
    let name = package.split(':').next()?;
    let status = fs::read_to_string(Path::new(DPKG).join("status")).ok()?;
    let record = status.split("\n\n").find(|record| record.starts_with(&format!("Package: {name}\n")))?;
    Some(format!("{name} {}", record.lines().find_map(|line| line.strip_prefix("Version: "))?))
}
