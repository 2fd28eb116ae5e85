//! Reads what installers record of each distribution in a `site-packages`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use seamsan_wire::{Bytes, ownership};

use super::{Project, folders_in, normalized, text_of};

/// Where tools put the archives that they build of a project. One elsewhere may be a copy of somebody else's package.
const BUILD_OUTPUTS: [&str; 3] = [".tox", "dist", "target/wheels"];

pub fn own_files(project: &Project, site_packages: &Path) -> BTreeSet<Bytes> {
    let own = folders_in(site_packages, "dist-info").into_iter().filter(|folder| is_own(project, folder));
    let records: Vec<_> = own.map(|folder| text_of(&folder.join("RECORD"))).collect();
    // A row is a path, a hash and a size.
    let files = records.iter().flat_map(|record| record.lines()).filter_map(|row| row.rsplitn(3, ',').nth(2));
    // auditwheel copies other people's libraries into NAME.libs.
    files.filter(|file| !file.contains(".libs/")).map(|file| file.trim_matches('"').into()).collect()
}

fn is_own(project: &Project, dist_info: &Path) -> bool {
    let name = dist_info.file_name().and_then(|name| name.to_str()?.split('-').next()).unwrap_or_default();
    let name = normalized(name);
    if project.claims.contains(&name) {
        project.met_claims.lock().unwrap_or_else(PoisonError::into_inner).insert(name);
        return true;
    }
    project.names.contains(&name)
        || has_claimed_package(project, dist_info)
        || source_of(dist_info).is_some_and(|source| is_from(project, &source))
}

/// A package's extension may lie beside it, as `_yaml` does beside `yaml`.
fn has_claimed_package(project: &Project, dist_info: &Path) -> bool {
    let is_claimed =
        |row: &str| row.split_once("/__init__.py,").is_some_and(|(it, _)| project.claims.contains(&normalized(it)));
    !project.claims.is_empty() && text_of(&dist_info.join("RECORD")).lines().any(is_claimed)
}

fn is_from(project: &Project, source: &Path) -> bool {
    let below_root = project.root.as_ref().and_then(|root| source.strip_prefix(root).ok());
    if source.is_dir() {
        // One of several packages in the project, unless a package manager has checked it out there.
        let is_part = below_root.is_some_and(|rest| !ownership::in_package(rest.as_os_str().as_bytes()));
        is_part || project.directory.starts_with(source)
    } else {
        below_root.is_some_and(|rest| BUILD_OUTPUTS.iter().any(|folder| rest.starts_with(folder)))
    }
}

/// The local folder or archive from which a distribution was installed.
fn source_of(dist_info: &Path) -> Option<PathBuf> {
    let record: serde_json::Value = serde_json::from_str(&text_of(&dist_info.join("direct_url.json"))).ok()?;
    let path: Vec<u8> =
        percent_encoding::percent_decode_str(record["url"].as_str()?.strip_prefix("file://")?).collect();
    let path = Path::new(OsStr::from_bytes(&path));
    Some(path.canonicalize().unwrap_or_else(|_| path.into()))
}
