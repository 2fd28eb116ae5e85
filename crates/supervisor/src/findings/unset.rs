//! Uses of bytes that were never set.

use seamsan_report::{Access, Finding, Kind, Operation, grouped};
use seamsan_wire::Block;

use super::draft::{Draft, Event};
use super::{block_of, bytes};
use crate::cli::Checks;
use crate::symbols::{Detail, Symbolizer};

pub enum Use {
    Followed,
    Freed,
    /// An instruction read them.
    Read,
    /// What the program does, such as "output", depends on the byte at this offset.
    Decided {
        what: &'static str,
        offset: u64,
    },
}

pub fn draft(how: Use) -> Draft {
    let cause = "set it on every path before it is read, or take the block zeroed, as from calloc.";
    Draft { cause: Some(cause.into()), ..Draft::new(Kind::UninitialisedRead, Event::Unset(how)) }
}

pub fn from_read(address: u64, length: u64, block: &Block) -> Draft {
    let mut draft = draft(if length == 0 { Use::Freed } else { Use::Read });
    let offset = Some(address.wrapping_sub(block.address) as i64);
    draft.finding.access =
        (length != 0).then_some(Access { operation: Operation::Read, address, offset, size: Some(length) });
    draft
}

/// A site whose blocks were filled, with its stack and nothing else.
pub fn from_filled(block: &Block, symbolizer: &mut Symbolizer) -> Finding {
    let mut finding = Finding::new(Kind::UninitialisedRead, String::new());
    (finding.stacks.alloc, finding.block) =
        (symbolizer.stack(&block.alloc.frames, Detail::Full), Some(block_of(block)));
    finding
}

/// Words what a hunt has found out about such a site.
pub fn word_dependence(finding: Finding, what: &'static str, offset: u64, checks: &Checks) -> Finding {
    Draft { finding, ..draft(Use::Decided { what, offset }) }.finish(checks)
}

pub fn sentence(draft: &Draft, how: &Use) -> Option<String> {
    let (actor, block) = (&draft.actor, draft.finding.block.as_ref()?);
    let block = format!("{} of {}", block.description, bytes(block.size));
    Some(match *how {
        Use::Followed => format!("{actor} followed a pointer that was never set, from {block}"),
        Use::Freed => format!("{actor} freed a pointer that was never set, from {block}"),
        Use::Read => format!("{actor} read a part of {block} that was never set"),
        Use::Decided { what, offset } => {
            format!(
                "the program's {what} depends on the byte at offset {} of {block}, which was never set",
                grouped(offset)
            )
        }
    })
}
