//! Whose code a path holds. The process asks in order to choose blocks to guard, the supervisor to judge leaks.

use serde::{Deserialize, Serialize};

use crate::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// Under the working directory, named by `--own`, of the project's installed package, or a notebook's cell.
    Own,
    /// Neither own nor installed: perhaps built from own source into another folder.
    Local,
    /// Part of the system or of an installed package.
    #[default]
    Installed,
}

const SYSTEM_FOLDERS: [&str; 10] =
    ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix/store", "/gnu/store", "/snap", "/opt/conda", "/rustc"];

/// Folders in which package managers put other people's code, wherever they are.
const PACKAGE_FOLDERS: [&str; 23] = [
    "site-packages",
    "dist-packages",
    "node_modules",
    ".venv",
    ".tox",
    ".nox",
    ".pixi",
    ".conda",
    ".pyenv",
    ".cargo",
    ".rustup",
    ".m2",
    ".gradle",
    ".sdkman",
    ".julia",
    "renv",
    ".gem",
    ".rbenv",
    "gems",
    "_deps",
    "vcpkg_installed",
    ".conan2",
    // The plug-in is on the stack of every test, and may be loaded from a checkout.
    "pytest_seamsan",
];

/// The one rule for own code, for an absolute path that holds no `..`. `is_in_project` says whether a file that lies
/// elsewhere is part of the project's own package.
pub fn origin(path: &[u8], settings: &Settings, is_in_project: impl Fn(&[u8]) -> bool) -> Origin {
    match origin_by_place(path, settings) {
        Origin::Local | Origin::Installed if is_in_project(path) => Origin::Own,
        origin => origin,
    }
}

fn origin_by_place(path: &[u8], settings: &Settings) -> Origin {
    if matching_names(path, settings).next().is_some() || is_notebook_cell(path) {
        return Origin::Own;
    }
    let in_system = |path: &[u8]| SYSTEM_FOLDERS.iter().any(|folder| below(path, folder.as_bytes()).is_some());
    match below(path, &settings.directory) {
        // A project may lie in /usr/src, but running in / or /usr does not make the system's files one's own.
        Some(_) if in_system(path) && components(&settings.directory).count() < 2 => Origin::Installed,
        Some(rest) if in_package(rest) => Origin::Installed,
        // Nor does running in / or the home folder make everything one's own that was unpacked there.
        Some(_) if settings.directory == b"/" && below(path, b"/opt").is_some() => Origin::Local,
        Some(rest) if components(rest).any(|part| matches!(part, b".local" | b".cache")) => Origin::Local,
        Some(_) => Origin::Own,
        None if in_system(path) || in_package(path) => Origin::Installed,
        None => Origin::Local,
    }
}

/// Whether a file name is that of the loader, or of the C or C++ library.
pub fn is_system_library(file_name: &[u8]) -> bool {
    const NAMES: [&str; 8] = ["libc", "ld", "libpthread", "libdl", "libstdc++", "libgcc_s", "libc++", "libc++abi"];
    let stem = file_name.split(|byte| b".-".contains(byte)).next().unwrap_or_default();
    NAMES.iter().any(|name| name.as_bytes() == stem)
}

/// The indexes of the `--own` names that cover a path.
pub fn matching_names<'a>(path: &'a [u8], settings: &'a Settings) -> impl Iterator<Item = usize> + 'a {
    settings.own.iter().enumerate().filter(move |(_, name)| is_named(path, name)).map(|(index, _)| index)
}

/// Whether a name or an absolute path, as `--own` takes them, covers a path.
pub fn is_named(path: &[u8], name: &[u8]) -> bool {
    if name.starts_with(b"/") {
        return path == name || below(path, name).is_some();
    }
    let has_stem = |part: &[u8]| part.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest[0] == b'.');
    let file = components(path).last().unwrap_or_default();
    components(path).any(|part| part == name) || has_stem(file) || file.strip_prefix(b"lib").is_some_and(has_stem)
}

/// ipykernel names a cell's code /tmp/ipykernel_PID/HASH.py.
fn is_notebook_cell(path: &[u8]) -> bool {
    let is_number = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let mut parts = path.rsplit(|&byte| byte == b'/');
    parts.next().and_then(|file| file.strip_suffix(b".py")).is_some_and(is_number)
        && parts.next().and_then(|folder| folder.strip_prefix(b"ipykernel_")).is_some_and(is_number)
}

/// The folder of Python packages that a path leads into, and the rest of the path.
pub fn split_at_site_packages(path: &[u8]) -> Option<(&[u8], &[u8])> {
    const LENGTH: usize = "/site-packages/".len();
    let at = path.windows(LENGTH).rposition(|part| matches!(part, b"/site-packages/" | b"/dist-packages/"))?;
    Some((&path[..at + LENGTH - 1], &path[at + LENGTH..]))
}

/// Whether a path leads through a folder of other people's code.
pub fn in_package(path: &[u8]) -> bool {
    let is_runtime_library =
        |part: &[u8]| part.starts_with(b"python3.") || matches!(part, b"julia" | b"jvm" | b"R" | b"ruby");
    components(path).any(|part| PACKAGE_FOLDERS.iter().any(|folder| folder.as_bytes() == part))
        || components(path).zip(components(path).skip(1)).any(|(parent, part)| {
            matches!(parent, b"lib" | b"lib64" | b"share" | b"include") && is_runtime_library(part)
                || (parent, part) == (b"pkg", b"mod")
        })
}

fn below<'a>(path: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    path.strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?.strip_prefix(b"/")
}

fn components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|part| !part.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(path: &str, directory: &str, own: &[&str]) -> Origin {
        let own = own.iter().map(|name| name.as_bytes().to_vec()).collect();
        origin(path.as_bytes(), &Settings { directory: directory.into(), own, ..Settings::default() }, |_| false)
    }

    #[test]
    fn the_working_directory_is_own_but_for_installed_packages() {
        assert_eq!(classify("/app/main.py", "/app", &[]), Origin::Own);
        assert_eq!(classify("/application/main.py", "/app", &[]), Origin::Local);
        assert_eq!(classify("/app/env/lib/python3.12/site-packages/a.py", "/app", &[]), Origin::Installed);
        assert_eq!(classify("/app/env/lib/python3.12/json/decoder.py", "/app", &[]), Origin::Installed);
    }

    #[test]
    fn system_folders_are_own_only_inside_a_project() {
        assert_eq!(classify("/usr/lib/libz.so", "/", &[]), Origin::Installed);
        assert_eq!(classify("/main.py", "/", &[]), Origin::Own);
        assert_eq!(classify("/usr/src/app/main.py", "/usr/src/app", &[]), Origin::Own);
    }

    #[test]
    fn what_was_unpacked_under_the_root_or_the_home_folder_is_not_own() {
        assert_eq!(classify("/opt/tool/lib/libtool.so", "/", &[]), Origin::Local);
        assert_eq!(classify("/home/me/.local/lib/libtool.so", "/", &[]), Origin::Local);
        assert_eq!(classify("/home/me/.local/lib/libtool.so", "/home/me", &[]), Origin::Local);
        assert_eq!(classify("/home/me/app/main.py", "/home/me", &[]), Origin::Own);
        assert_eq!(classify("/opt/app/main.py", "/opt/app", &[]), Origin::Own);
        assert_eq!(classify("/home/me/.cache/app/main.py", "/home/me/.cache/app", &[]), Origin::Own);
    }

    #[test]
    fn a_notebook_cell_is_own() {
        assert_eq!(classify("/tmp/ipykernel_12/345.py", "/app", &[]), Origin::Own);
        assert_eq!(classify("/env/site-packages/ipykernel_launcher/1.py", "/app", &[]), Origin::Installed);
    }

    #[test]
    fn a_name_covers_a_package_a_library_or_a_folder() {
        for (path, name) in [
            ("/env/site-packages/fast/_core.so", "fast"),
            ("/env/site-packages/fast.cpython-312-x86_64-linux-gnu.so", "fast"),
            ("/usr/lib/libfast.so.1", "fast"),
            ("/usr/lib/libfast.so.1", "libfast.so"),
            ("/opt/fast/a.c", "/opt/fast"),
        ] {
            assert_eq!(classify(path, "/app", &[name]), Origin::Own, "{path}");
        }
        assert_eq!(classify("/usr/lib/libfaster.so", "/app", &["fast"]), Origin::Installed);
    }
}
