//! Reads and writes outside a live block.

use seamsan_report::{Access, BlockKind, Kind, Operation};
use seamsan_wire::{Block, Signal};

use super::draft::{Draft, Event, Freer};
use super::{bytes, signed};
use crate::arch::fault;
use crate::cli::Checks;

const STALE_POINTER: &str = "keep the block's owner alive for as long as the pointer is used, or stop using the pointer when the block is freed.";

/// Where an access lies, seen from its block.
enum Reach {
    Freed,
    Returned,
    Before(u64),
    /// It starts inside, and is too long.
    Across,
    Past(u64),
}

fn reach(kind: Kind, offset: i64, size: u64) -> Reach {
    match kind {
        Kind::UseAfterFree => Reach::Freed,
        Kind::UseAfterReturn => Reach::Returned,
        Kind::BufferUnderflow => Reach::Before(offset.unsigned_abs()),
        _ => offset.unsigned_abs().checked_sub(size).map_or(Reach::Across, Reach::Past),
    }
}

fn draft(event: Event, access: Access, block: &Block) -> (Draft, i64) {
    let kind = match block.free {
        Some(_) if block.kind == seamsan_wire::BlockKind::Frame => Kind::UseAfterReturn,
        Some(_) => Kind::UseAfterFree,
        None if access.address < block.address => Kind::BufferUnderflow,
        None => Kind::BufferOverflow,
    };
    let (mut draft, offset) = (Draft::new(kind, event), access.address.wrapping_sub(block.address) as i64);
    draft.finding.access = Some(Access { offset: Some(offset), ..access });
    (draft, offset)
}

fn seen(access: Access, block: &Block) -> Draft {
    let length = access.size.unwrap_or_default() as i64;
    let (draft, offset) = draft(Event::Access, access, block);
    let cause = match reach(draft.finding.kind, offset, block.size) {
        Reach::Freed => STALE_POINTER.into(),
        Reach::Returned => "a local ends with its function. Return a copy, or an array that owns its data.".into(),
        Reach::Before(_) => "look for an index that can be negative, such as -1 for \"not found\".".into(),
        Reach::Across if length < 0 => format!(
            "the length is {} as a signed number. Look for an error code or a subtraction that went below zero.",
            signed(length)
        ),
        Reach::Across => {
            "the length does not fit the block. Check its unit, and whether it counts a terminator.".into()
        }
        Reach::Past(0) => "look for a loop that runs one step too far, or a size that is one element short.".into(),
        Reach::Past(_) => format!(
            "the access is at offset {}. Check the index, and whether the size was given in bytes or in elements.",
            signed(offset)
        ),
    };
    Draft { cause: Some(cause), ..draft }
}

pub fn from_fault(signal: &Signal, block: &Block, is_in_c_library: bool) -> Draft {
    let access = fault::access(signal);
    if !is_in_c_library {
        return seen(access, block);
    }
    // Its vector instructions say nothing of what the program asked for, and may start before the block.
    let address = if block.free.is_some() { signal.address.max(block.address) } else { signal.address };
    seen(Access { address, size: None, ..access }, block)
}

pub fn from_range(address: u64, length: u64, write: bool, block: &Block) -> Draft {
    let operation = if write { Operation::Write } else { Operation::Read };
    seen(Access { operation, address, offset: None, size: Some(length) }, block)
}

pub fn from_forgotten(signal: &Signal) -> Draft {
    let mut draft = Draft::new(Kind::UseAfterFree, Event::ForgottenAccess);
    draft.finding.access = Some(fault::access(signal));
    Draft { cause: Some(STALE_POINTER.into()), ..draft }
}

pub fn from_poison(block: &Block, checks: &Checks) -> Draft {
    let source = match block.free {
        Some(_) => format!("the pointer was read from {} after its free.", block.description),
        None => "the memory has been reused for the block shown. The pointer was read before that.".into(),
    };
    let flag = match (checks.instruments_all(), checks.thorough) {
        (_, true) => "",
        (true, false) => " --thorough stops at that read.",
        (false, false) => " --instrument all or --thorough stops at that read.",
    };
    Draft { hints: vec![source + flag], ..Draft::new(Kind::UseAfterFree, Event::FollowedPoison) }
}

/// `has_generated_code` if that may have made the write, which no instrumenting would show.
pub fn from_damage(address: u64, block: &Block, has_generated_code: bool, checks: &Checks) -> Draft {
    let access = Access { operation: Operation::Write, address, offset: None, size: None };
    let (mut draft, _) = draft(Event::Damage, access, block);
    // Tighter alignment would show the write too, but it may break a correct program. A hunt knows the difference.
    let way = match has_generated_code || checks.instruments_all() {
        true => "`seamsan hunt` runs the program again with guards aimed at this block",
        false => "Run again with --instrument all, or with `seamsan hunt`,",
    };
    draft.hints.push(format!("the write was noticed afterwards. {way} to stop at it."));
    draft
}

/// Such as "read 8 bytes".
pub fn phrase(access: &Access) -> String {
    let verb = if access.operation == Operation::Write { "wrote" } else { "read" };
    format!("{verb} {}", access.size.map_or("bytes".into(), bytes))
}

/// Words that follow "freed", after `joint`.
fn by_cleanup(draft: &Draft, joint: &str) -> String {
    match draft.freer {
        Freer::Cleanup(name) => format!("{joint} by {name}, after its owner had become unreachable"),
        Freer::Program | Freer::Collector => String::new(),
    }
}

pub fn sentence(draft: &Draft) -> Option<String> {
    let (access, block) = draft.finding.access.as_ref().zip(draft.finding.block.as_ref())?;
    let (what, size, offset) = (&block.description, bytes(block.size), access.offset?);
    let place = match reach(draft.finding.kind, offset, block.size) {
        Reach::Freed if block.kind == BlockKind::Mapping => format!(" of {what} that was already unmapped"),
        Reach::Freed if draft.freer == Freer::Collector => format!(" of {what} that the collector had freed"),
        Reach::Freed => format!(" of {what} that was already freed{}", by_cleanup(draft, "")),
        Reach::Returned => format!(" of {what} whose function had returned"),
        Reach::Before(distance) => format!(", {} before the start of {what} of {size}", bytes(distance)),
        Reach::Across => format!(" from offset {} of {what} of only {size}", signed(offset)),
        Reach::Past(0) => format!(" just past the end of {what} of {size}"),
        Reach::Past(distance) => format!(", {} past the end of {what} of {size}", bytes(distance)),
    };
    Some(format!("{} {}{place}", draft.actor, phrase(access)))
}

pub fn forgotten_sentence(draft: &Draft) -> Option<String> {
    let did = phrase(draft.finding.access.as_ref()?);
    Some(format!("{} {did} of a block that was freed too long ago for its stacks to be kept", draft.actor))
}

pub fn poison_sentence(draft: &Draft) -> Option<String> {
    let freed = by_cleanup(draft, ", which was freed");
    Some(format!("{} followed a pointer that it had read from freed memory{freed}", draft.actor))
}

pub fn damage_sentence(draft: &Draft) -> Option<String> {
    let (access, block) = draft.finding.access.as_ref().zip(draft.finding.block.as_ref())?;
    let (what, size, offset) = (&block.description, bytes(block.size), signed(access.offset?));
    Some(match draft.finding.kind {
        Kind::UseAfterFree => format!("something wrote to {what} after it was freed{}", by_cleanup(draft, "")),
        Kind::BufferUnderflow => format!("something wrote before the start of {what} of {size}, at offset {offset}"),
        _ => format!("something wrote past the end of {what} of {size}, at offset {offset}"),
    })
}
