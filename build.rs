//! Builds the preload library with a second Cargo, so that the command can embed it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    for input in ["Cargo.toml", "crates", "pools", "runtimes"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed=SEAMSAN_TRACE");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let target = env::var("TARGET").expect("Cargo sets TARGET");
    let is_supported = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str());
    assert!(is_supported, "seamsan runs on x86-64 and AArch64 Linux with glibc");
    // Lints, tests and wheels each have an OUT_DIR of their own, and can share this build.
    let folder = env::var_os("SEAMSAN_PRELOAD_TARGET_DIR").map_or_else(|| out.join("preload"), PathBuf::from);
    let mut cargo = Command::new(env::var_os("CARGO").expect("Cargo sets CARGO"));
    cargo
        .args(["build", "--release", "--locked", "--manifest-path", "crates/preload/Cargo.toml", "--target", &target])
        .arg("--target-dir")
        .arg(&folder)
        // The library walks through its own frames. Flags meant for the command, such as for coverage, don't fit it.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-unwind-tables=yes")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    // A portable wheel is linked by Zig, which lacks `-z initfirst`. The library needs only glibc's oldest symbols.
    let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
    if env::var("HOST").is_ok_and(|host| host == target) {
        cargo.env_remove(linker);
    } else {
        cargo.env(linker, target.replace("-unknown", "") + "-gcc");
    }
    let status = cargo.status().expect("Cargo can be run");
    assert!(status.success(), "the preload library did not build");
    let library = folder.join(target).join("release/libseamsan_preload.so");
    fs::copy(library, out.join("libseamsan.so")).expect("the preload library was built");
}
