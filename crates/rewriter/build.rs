//! Hashes the source, so that no build uses the cached copies of another.

use std::hash::{DefaultHasher, Hash, Hasher};

fn main() {
    println!("cargo::rerun-if-changed=src");
    let mut hasher = DefaultHasher::new();
    for entry in walkdir::WalkDir::new("src").sort_by_file_name().into_iter().flatten() {
        std::fs::read(entry.path()).ok().hash(&mut hasher);
    }
    println!("cargo::rustc-env=REWRITER_VERSION={}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
}
