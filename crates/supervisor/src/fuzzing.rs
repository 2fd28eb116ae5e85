//! What the property tests of the parsers share. `PROPTEST_CASES` makes them run for longer.

use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A panic fails a case, which is then shrunk and shown.
pub fn check<S: Strategy>(cases: u32, inputs: S, test: impl Fn(S::Value)) {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { cases };
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&inputs, |input| {
        test(input);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[derive(Clone, Debug)]
pub enum Damage {
    Overwrite(Index, Vec<u8>),
    /// The largest number, as the wire writes it, in place of one byte.
    Widen(Index),
    Cut(Index),
}

pub fn damage() -> impl Strategy<Value = Vec<Damage>> {
    let byte = prop_oneof![any::<u8>(), 0..8u8, select(&[0x7F, 0x80, 0xFF])];
    let bytes = (byte, select(&[1, 1, 1, 2, 4, 8])).prop_map(|(byte, count)| vec![byte; count]);
    let one = prop_oneof![
        12 => (any::<Index>(), bytes).prop_map(|(at, bytes)| Damage::Overwrite(at, bytes)),
        2 => any::<Index>().prop_map(Damage::Widen),
        1 => any::<Index>().prop_map(Damage::Cut),
    ];
    proptest::collection::vec(one, 1..4)
}

pub fn damaged(original: &[u8], damage: &[Damage]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for damage in damage {
        let length = bytes.len();
        match damage {
            Damage::Overwrite(at, new) => {
                bytes[at.index(length)..].iter_mut().zip(new).for_each(|(old, new)| *old = *new)
            }
            Damage::Widen(at) => {
                drop(bytes.splice(at.index(length)..=at.index(length), [0xFF; 9].into_iter().chain([1])))
            }
            Damage::Cut(at) => bytes.truncate(at.index(length) + 1),
        }
    }
    bytes
}

/// A small ELF file with debug information, in which `outer` holds an inlined call.
pub fn compile(folder: &Path, flags: &[&str]) -> Vec<u8> {
    let (source, output) = (folder.join("sample.c"), folder.join("sample"));
    let text =
        "#include <stdlib.h>\nstatic void inner(int *p) { free(p); }\nint outer(int *p) { inner(p); return 1; }\n";
    std::fs::write(&source, text).unwrap();
    let mut compiler = Command::new("cc");
    assert!(
        compiler
            .args(["-g", "-O2", "-fPIC"])
            .args(flags)
            .arg(source)
            .arg("-o")
            .arg(&output)
            .status()
            .unwrap()
            .success()
    );
    std::fs::read(output).unwrap()
}
