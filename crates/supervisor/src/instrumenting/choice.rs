//! Which modules `--instrument` and its default take.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use seamsan_wire::Settings;
use seamsan_wire::ownership::{self, Origin};

use crate::cli::Checks;
use crate::elf::Elf;
use crate::modules::{ModuleFile, Modules};

pub struct Choice {
    takes_own: bool,
    takes_all: bool,
    /// Each as it was given, and as it is matched.
    names: Vec<(OsString, OsString)>,
}

impl Choice {
    pub fn new(checks: &Checks) -> Result<Self> {
        let names = checks.instrumented().iter().filter(|&name| name != Checks::ALL_MODULES);
        let resolve = |name: &OsString| {
            let path = name.as_bytes().contains(&b'/').then(|| Path::new(name).canonicalize()).transpose();
            let path = path.with_context(|| format!("can't find --instrument {}", name.display()))?;
            Ok((name.clone(), path.map_or_else(|| name.clone(), Into::into)))
        };
        Ok(Self {
            takes_own: checks.instruments_own(),
            takes_all: checks.instruments_all(),
            names: names.map(resolve).collect::<Result<_>>()?,
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &OsStr> {
        self.names.iter().map(|(given, _)| given.as_os_str())
    }

    pub fn names_of<'a>(&'a self, module: &'a ModuleFile) -> impl Iterator<Item = &'a OsStr> {
        let covers = |name: &OsString| ownership::is_named(module.path.as_os_str().as_bytes(), name.as_bytes());
        self.names.iter().filter(move |(_, name)| covers(name)).map(|(given, _)| given.as_os_str())
    }

    pub fn takes(&self, module: &ModuleFile, is_own: impl FnOnce() -> bool) -> bool {
        module.path.is_absolute()
            && (self.takes_all || self.names_of(module).next().is_some() || self.takes_own && is_own())
    }
}

pub fn is_own(module: &ModuleFile, modules: &Modules, settings: &Settings) -> bool {
    let is_own_source = |path: &Path| modules.origin_of_source(&path.join("file"), settings) == Origin::Own;
    let is_built_from_own = || module.inspect(|elf| names_source(elf, is_own_source)) == Some(true);
    module.origin == Origin::Own || module.origin == Origin::Local && is_built_from_own()
}

/// Whether the debug information has such a folder or file among its strings.
fn names_source(elf: &Elf, is_wanted: impl Fn(&Path) -> bool) -> bool {
    [".debug_line_str", ".debug_str"].into_iter().filter_map(|name| elf.section(name)).any(|strings| {
        let mut paths = strings.split(|&byte| byte == 0).filter(|text| text.starts_with(b"/"));
        paths.any(|path| is_wanted(Path::new(OsStr::from_bytes(path))))
    })
}
