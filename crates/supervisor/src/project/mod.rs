//! The Python project in which the command runs. Its package is own code wherever it is installed. tox and its like
//! install it during the run, so each `site-packages` is looked at when a process first uses it.

mod installed;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use seamsan_wire::{Bytes, ownership};

/// Words in the build requirements, or in setup.py, of a project with an extension module.
const NATIVE_BUILDERS: [&str; 7] =
    ["maturin", "scikit-build", "meson-python", "setuptools-rust", "cython", "pybind11", "nanobind"];
const NATIVE_SETUP_ARGUMENTS: [&str; 3] = ["ext_modules", "rust_extensions", "cffi_modules"];

/// Paths below a `site-packages`.
pub type Files = Arc<BTreeSet<Bytes>>;

#[derive(Default)]
pub struct Project {
    directory: PathBuf,
    /// The folder with pyproject.toml or setup.py.
    root: Option<PathBuf>,
    /// As [`normalized`] gives them.
    names: Vec<String>,
    /// The names that `--own` has given, which may be those of distributions or of their packages.
    claims: Vec<String>,
    /// Those of them that a distribution has answered to.
    met_claims: Mutex<BTreeSet<String>>,
    pub builds_native_code: bool,
    /// By folder and the time at which that last changed.
    installed: Mutex<HashMap<(PathBuf, Option<SystemTime>), Files>>,
}

impl Project {
    /// Outside a repository, the folders above are somebody else's. A file that can't be read names no project.
    pub fn around(directory: &Path, claims: &[Bytes]) -> Self {
        let levels = directory.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let is_root = |folder: &&Path| ["pyproject.toml", "setup.py"].iter().any(|name| folder.join(name).is_file());
        let claims = claims.iter().filter_map(|name| str::from_utf8(name).ok()).map(normalized).collect();
        let mut project = Self { directory: directory.into(), claims, ..Self::default() };
        if let Some(root) = directory.ancestors().take(levels + 1).find(is_root) {
            project.read(root);
        }
        project
    }

    fn read(&mut self, root: &Path) {
        let table = toml::Value::Table(text_of(&root.join("pyproject.toml")).parse().unwrap_or_default());
        let at = |keys: &str| keys.split('.').try_fold(&table, |value, key| value.get(key));
        let declared = ["project.name", "tool.poetry.name"].into_iter().filter_map(|keys| at(keys)?.as_str());
        // setup.py may compute the name. A build leaves it behind.
        let built = [root.into(), root.join("src")].map(|folder| folders_in(&folder, "egg-info")).concat();
        self.names =
            declared.chain(built.iter().filter_map(|path| path.file_stem()?.to_str())).map(normalized).collect();

        let requirements = at("build-system.requires").map(|list| normalized(&list.to_string())).unwrap_or_default();
        let setup = text_of(&root.join("setup.py"));
        let builds_a_program = at("tool.maturin.bindings").and_then(toml::Value::as_str) == Some("bin");
        self.builds_native_code = at("tool.setuptools.ext-modules").is_some()
            || NATIVE_SETUP_ARGUMENTS.iter().any(|argument| setup.contains(argument))
            || NATIVE_BUILDERS.iter().any(|builder| requirements.contains(&normalized(builder))) && !builds_a_program;
        self.root = Some(root.into());
    }

    /// Whether a file is of the project's package: installed, or in the project's folder, as after an editable install.
    pub fn owns(&self, path: &Path) -> bool {
        if let Some((folder, file)) = ownership::split_at_site_packages(path.as_os_str().as_bytes()) {
            return self.files_in(Path::new(OsStr::from_bytes(folder))).contains(file);
        }
        let below_root = self.root.as_ref().and_then(|root| path.strip_prefix(root).ok());
        below_root.is_some_and(|rest| {
            let stems = rest.iter().filter_map(|part| part.to_str()?.split('.').next());
            !ownership::in_package(rest.as_os_str().as_bytes())
                && (rest.starts_with("src") || stems.map(normalized).any(|stem| self.names.contains(&stem)))
        })
    }

    /// Whether a name that `--own` has given is that of a distribution which a process could use.
    pub fn has_met(&self, claim: &str) -> bool {
        self.met_claims.lock().unwrap_or_else(PoisonError::into_inner).contains(&normalized(claim))
    }

    pub fn files_in(&self, site_packages: &Path) -> Files {
        let key = (site_packages.into(), site_packages.metadata().and_then(|metadata| metadata.modified()).ok());
        let mut installed = self.installed.lock().unwrap_or_else(PoisonError::into_inner);
        installed.entry(key).or_insert_with(|| installed::own_files(self, site_packages).into()).clone()
    }
}

/// Packaging tools ignore case, and the differences between `-`, `_` and `.`.
fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}

fn text_of(path: &Path) -> String {
    let bytes = path.is_file().then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

fn folders_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension() == Some(extension.as_ref())).collect()
}
