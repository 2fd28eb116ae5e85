//! Frames that the user did not write and need not read, though they are not internal to a runtime.
//!
//! These only change what is shown. The `own` and `internal` flags go into fingerprints, which users have stored.

use super::file_name;
use crate::Frame;

const RUNNER_FILES: [&str; 7] =
    ["/_pytest/", "/pluggy/", "/pytest/__main__.py", "/xdist/", "/execnet/", "/pytest_seamsan/", "/unittest/"];
/// These lie among own files when a virtual environment does.
const RUNNER_SCRIPTS: [&str; 2] = ["/bin/pytest", "/bin/py.test"];
const RUNNER_PACKAGES: [&str; 7] = [
    "org.junit.",
    "junit.framework.",
    "org.testng.",
    "org.apache.maven.surefire.",
    "org.gradle.",
    "worker.org.gradle.",
    "com.intellij.rt.",
];
/// What a runner calls a test through.
const REFLECTION: [&str; 2] = ["java.lang.reflect.", "sun.reflect."];

/// Code that compilers copy into every module that uses it.
const STANDARD_NAMES: [&str; 10] = [
    "test::run_test",
    "test::__rust_",
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "__rustc::",
    "__rust_",
    "__rdl_",
    "__gnu_cxx::",
];
const STANDARD_FILES: [&str; 5] = ["/rustc/", "/include/c++/", "/include/python3", "/Include/", "/rustlib/src/"];

impl Frame {
    pub(crate) fn is_test_runner(&self) -> bool {
        let file = self.file.as_deref().unwrap_or_default();
        match self.own {
            _ if !self.is_managed() => false,
            _ if RUNNER_SCRIPTS.iter().any(|script| file.ends_with(script)) => true,
            true => false,
            false => RUNNER_FILES.iter().any(|part| file.contains(part)) || self.is_in(&RUNNER_PACKAGES),
        }
    }

    pub(super) fn is_reflection(&self) -> bool {
        self.is_in(&REFLECTION)
    }

    pub(super) fn starts_rust(&self) -> bool {
        self.is_in(&["std::rt::lang_start"])
    }

    /// A template or inline function of a language's own library, in whichever module it has landed.
    pub fn is_standard_library(&self) -> bool {
        if self.is_managed() {
            return false;
        }
        match self.file.as_deref() {
            Some(file) if self.own && file.starts_with('/') => file.contains("/include/python3"),
            Some(file) if STANDARD_FILES.iter().any(|part| file.contains(part)) => true,
            // A C++ template's name may begin with its return type, and Rust's with `<`.
            _ => self.name().and_then(|name| name.split('(').next()).is_some_and(|name| {
                let path = name.trim_start_matches('<').split('<').next().unwrap_or_default();
                let path = path.split(" as ").last().and_then(|path| path.rsplit(' ').next()).unwrap_or_default();
                let is_own_type = name.starts_with('<') && name.split(" as ").next().is_some_and(is_foreign_path);
                !is_own_type && STANDARD_NAMES.iter().any(|prefix| path.starts_with(prefix))
            }),
        }
    }

    pub fn is_c_library(&self) -> bool {
        self.module
            .as_deref()
            .is_some_and(|module| ["libc.so", "libc-2."].iter().any(|it| file_name(module).starts_with(it)))
    }

    /// An own frame that the user has written.
    pub fn is_users(&self) -> bool {
        self.own && !self.is_standard_library() && !self.is_test_runner()
    }

    fn is_in(&self, packages: &[&str]) -> bool {
        self.name().is_some_and(|name| packages.iter().any(|package| name.starts_with(package)))
    }
}

/// The name under which programs call a function of glibc: `strlen` for `__strlen_avx2`, `strdup` for `__GI___strdup`.
pub fn public_name(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name).trim_start_matches("__GI_").trim_start_matches('_');
    let name = name.trim_start_matches("libc_").trim_start_matches("IO_").trim_end_matches("_chk");
    if is_string_routine(name) { name.split('_').next().unwrap_or(name) } else { name }
}

/// glibc has several versions of each of these, for different processors.
pub fn is_string_routine(name: &str) -> bool {
    ["str", "stp", "mem", "wcs", "wmem"].iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the type in Rust's `<TYPE as TRAIT>::method` comes from a crate outside the standard library.
fn is_foreign_path(name: &str) -> bool {
    let path = name.trim_start_matches(['<', '&']).trim_start_matches("mut ");
    path.contains("::") && !STANDARD_NAMES.iter().any(|prefix| path.starts_with(prefix))
}
