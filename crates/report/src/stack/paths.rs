//! Paths as a reader wants them.

use std::path::Path;

use crate::Frame;

/// What follows one of these in a path begins with the name of an installed package.
const PACKAGE_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/node_modules/"];
/// The same for what is never own code, with the number of further folders that only name a version or a server.
const LIBRARY_FOLDERS: [(&str, usize); 8] = [
    ("/lib/python3.", 1),
    ("/registry/src/", 1),
    ("/rustlib/src/rust/library/", 0),
    ("/rustc/", 2),
    ("/share/julia/", 0),
    ("/.julia/packages/", 0),
    ("/include/c++/", 1),
    ("/include/", 0),
];
/// A library's longer path most likely names a folder on the machine that built it.
const MAX_LIBRARY_PATH: usize = 48;

impl Frame {
    pub(crate) fn short_location(&self, directory: &Path) -> String {
        self.location(directory, false)
    }

    /// `file:line`, or failing that `module+offset`. Unless it is to be `whole`, a path starts at its package.
    pub(crate) fn location(&self, directory: &Path, whole: bool) -> String {
        let Some(path) = self.file.as_ref().or(self.module.as_ref()) else { return "<unknown>".to_owned() };
        let path = if whole { relative(path, directory) } else { self.shortened(path, directory) };
        match (&self.file, self.line, self.offset) {
            (Some(_), Some(line), _) => format!("{path}:{line}"),
            (None, _, Some(offset)) => format!("{path}+{offset:#x}"),
            _ => path.to_owned(),
        }
    }

    fn shortened<'a>(&self, path: &'a str, directory: &Path) -> &'a str {
        let after = |folder: &str, skipped: usize| path.rsplit_once(folder)?.1.splitn(skipped + 1, '/').nth(skipped);
        let near = relative(path, directory);
        let in_package = PACKAGE_FOLDERS.iter().find_map(|folder| after(folder, 0));
        let in_library = || LIBRARY_FOLDERS.iter().find_map(|&(folder, skipped)| after(folder, skipped));
        match in_package {
            Some(rest) if rest.len() < near.len() => rest,
            _ if self.own => near,
            _ if self.file.is_none() => file_name(path),
            _ if !path.starts_with('/') && self.is_managed() => path,
            _ => in_library().or_else(|| self.as_built(path)).unwrap_or_else(|| tail(near)),
        }
    }

    /// A wheel's source files lay in a folder that has its package's name.
    fn as_built<'a>(&self, file: &'a str) -> Option<&'a str> {
        let (_, installed) = PACKAGE_FOLDERS.iter().find_map(|folder| self.module.as_ref()?.rsplit_once(folder))?;
        let package = installed.split_once('/')?.0;
        Some(&file[file.rfind(&format!("/{package}/"))? + 1..])
    }
}

/// As many of a path's last parts as fit.
fn tail(path: &str) -> &str {
    let mut tails = [path].into_iter().chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]));
    tails.find(|tail| tail.len() <= MAX_LIBRARY_PATH).unwrap_or(file_name(path))
}

/// The path without `directory`, if it lies under it.
pub(crate) fn relative<'a>(path: &'a str, directory: &Path) -> &'a str {
    let rest = Path::new(path).strip_prefix(directory).ok().and_then(Path::to_str);
    rest.filter(|rest| !rest.is_empty()).unwrap_or(path)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
