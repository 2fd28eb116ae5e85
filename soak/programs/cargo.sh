# Builds a crate with a build script, runs its test, and runs it.
set -euo pipefail
cargo new --quiet --vcs none words && cd words
mv ../words.rs src/main.rs
echo 'fn main() { println!("cargo::rustc-env=THREADS=4"); }' > build.rs
cargo build --quiet --offline --release --target-dir target
cargo test --quiet --offline --target-dir target >&2
target/release/words
