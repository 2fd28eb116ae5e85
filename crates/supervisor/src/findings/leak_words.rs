//! The words for lost blocks.

use seamsan_report::Finding;
use seamsan_wire::Block;

pub fn leak_help(block: &Block) -> String {
    format!("give each to {} when you are done with it. --leaks off skips this check.", block.releaser)
}

pub fn word_leak(finding: &mut Finding) {
    finding.word_leak();
}
