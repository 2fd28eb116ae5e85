//! Reads and writes outside a live block.

use seamsan_report::{Access, Finding, Kind, Operation};
use seamsan_wire::{Block, Signal};

use super::instruction::{self, phrase};
use super::{bytes, signed};
use crate::cli::{Checks, GuardSide};

const STALE_POINTER: &str = "keep the block's owner alive for as long as the pointer is used, or stop using the pointer when the block is freed.";

fn kind_of(address: u64, block: &Block) -> Kind {
    match block.free {
        Some(_) => Kind::UseAfterFree,
        None if address < block.address => Kind::BufferUnderflow,
        None => Kind::BufferOverflow,
    }
}

/// `subject` did the access, such as "C code".
fn describe(subject: &str, mut access: Access, block: &Block) -> Finding {
    let offset = access.address.wrapping_sub(block.address) as i64;
    access.offset = Some(offset);
    let (did, what, size) = (phrase(&access), &block.description, bytes(block.size));
    let kind = kind_of(access.address, block);
    let past_end = offset.unsigned_abs().saturating_sub(block.size);
    let (place, help) = match kind {
        Kind::UseAfterFree => (format!(" of {what} that was already freed"), STALE_POINTER.into()),
        Kind::BufferUnderflow => (
            format!(", {} before the start of {what} of {size}", bytes(offset.unsigned_abs())),
            "look for an index that can be negative, such as -1 for \"not found\".".into(),
        ),
        _ if offset.unsigned_abs() < block.size => (
            format!(" from offset {} of {what} of only {size}", signed(offset)),
            "the length does not fit the block. Check its unit, and whether it counts a terminator.".into(),
        ),
        _ if past_end == 0 => (
            format!(" just past the end of {what} of {size}"),
            "look for a loop that runs one step too far, or a size that is one element short.".into(),
        ),
        _ => (
            format!(", {} past the end of {what} of {size}", bytes(past_end)),
            format!(
                "the access is at offset {}. Check the index, and whether the size was given in bytes or in elements.",
                signed(offset)
            ),
        ),
    };
    Finding { access: Some(access), help: vec![help], ..Finding::new(kind, format!("{subject} {did}{place}")) }
}

/// `routine` is the function of the C library that faulted, if one did.
pub fn from_fault(signal: &Signal, block: &Block, subject: &str, routine: Option<String>) -> Finding {
    let access = instruction::access(signal);
    match routine {
        // Its vector instructions say nothing of what the program asked for, and may start before the block.
        Some(routine) => {
            let address = if block.free.is_some() { signal.address.max(block.address) } else { signal.address };
            describe(&routine, Access { address, size: None, ..access }, block)
        }
        None => describe(subject, access, block),
    }
}

pub fn from_range(function: &str, address: u64, length: u64, write: bool, block: &Block) -> Finding {
    let operation = if write { Operation::Write } else { Operation::Read };
    describe(&format!("{function}()"), Access { operation, address, offset: None, size: Some(length) }, block)
}

pub fn from_forgotten(signal: &Signal, subject: &str) -> Finding {
    let access = instruction::access(signal);
    let message =
        format!("{subject} {} of a block that was freed too long ago for its stacks to be kept", phrase(&access));
    Finding { access: Some(access), help: vec![STALE_POINTER.into()], ..Finding::new(Kind::UseAfterFree, message) }
}

pub fn from_poison(block: &Block, subject: &str, checks: &Checks) -> Finding {
    let message = format!("{subject} followed a pointer that it had read from freed memory");
    let cause = match block.free {
        Some(_) => format!("the pointer was read from {} after its free.", block.description),
        None => "the memory has been reused for the block shown. The pointer was read before that, or from a part of this block that was never set.".into(),
    };
    let flag = if checks.thorough { "" } else { " --thorough stops at that read." };
    Finding { help: vec![cause + flag], ..Finding::new(Kind::UseAfterFree, message) }
}

pub fn from_damage(address: u64, block: &Block, checks: &Checks) -> Finding {
    let (kind, offset) = (kind_of(address, block), address.wrapping_sub(block.address) as i64);
    let (what, size) = (&block.description, bytes(block.size));
    let mut flags = Vec::from_iter((!block.guarded && !checks.thorough).then(|| "--thorough".to_owned()));
    let message = match kind {
        Kind::UseAfterFree => format!("something wrote to {what} after it was freed"),
        Kind::BufferUnderflow => {
            flags.extend((checks.guard == GuardSide::After).then(|| "--guard before".into()));
            format!("something wrote before the start of {what} of {size}, at offset {}", signed(offset))
        }
        _ => {
            // With this alignment the block ends right at its guard page.
            let align = 1 << block.size.trailing_zeros().min(4);
            flags.extend((checks.guard == GuardSide::Before).then(|| "--guard after".into()));
            flags.extend((align < checks.align).then(|| format!("--align {align}")));
            format!("something wrote past the end of {what} of {size}, at offset {}", signed(offset))
        }
    };
    let help = (!flags.is_empty())
        .then(|| format!("the write was noticed afterwards. Run again with {} to stop at it.", flags.join(" ")));
    let access = Access { operation: Operation::Write, address, offset: Some(offset), size: None };
    Finding { access: Some(access), help: help.into_iter().collect(), ..Finding::new(kind, message) }
}
