//! A test framework that is linked into a stripped program can't be followed.

use super::family::Process;
use crate::elf::Elf;
use crate::mapped::Mapped;

/// Each with a text that it has. The parts are apart, or seamsan's own file would hold it.
const FRAMEWORKS: [(&str, [&str; 2]); 2] = [
    ("GoogleTest", ["This program contains tests written using", "Google Test"]),
    ("Rust's test harness", ["test did not panic as", "expected"]),
];

pub fn advice(process: &Process) -> Option<String> {
    let file = Mapped::open(process.program()?).ok()?;
    let elf = Elf::parse(&file).filter(|elf| !elf.has_section(".symtab"))?;
    let (name, _) = FRAMEWORKS.iter().find(|(_, parts)| elf.section_contains(".rodata", parts.join(" ").as_bytes()))?;
    Some(format!(
        "this program is stripped, so {name} could not be followed. With symbols, an error fails only its test."
    ))
}
