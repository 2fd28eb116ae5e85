//! The words for lost blocks.

use seamsan_report::Finding;
use seamsan_wire::Block;

use super::bytes;

pub fn leak_help(block: &Block) -> String {
    format!("give each to {} when you are done with it. --leaks off skips this check.", block.releaser)
}

pub fn word_leak(finding: &mut Finding) {
    let (Some(block), Some(leak)) = (&finding.block, &finding.leak) else { return };
    let (what, size) = (&block.description, bytes(leak.bytes));
    let held = if leak.indirect_bytes > 0 {
        format!(", with {} more behind that", bytes(leak.indirect_bytes))
    } else {
        String::new()
    };
    finding.message = match finding.count {
        1 => format!("{what} of {size} was never freed, and nothing points to it{held}"),
        count => format!("{what} was lost {count} times, {size} in all{held}"),
    };
}
