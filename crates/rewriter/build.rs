//! Hashes the source, so that no build uses the cached copies of another.

use std::hash::{DefaultHasher, Hash, Hasher};

fn main() {
    let mut hasher = DefaultHasher::new();
    for source in ["src", "../a64/src", "../wire/src/image.rs"] {
        println!("cargo::rerun-if-changed={source}");
        for entry in walkdir::WalkDir::new(source).sort_by_file_name().into_iter().flatten() {
            std::fs::read(entry.path()).ok().hash(&mut hasher);
        }
    }
    println!("cargo::rustc-env=REWRITER_VERSION={}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
}
