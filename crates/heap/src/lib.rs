//! A heap in two tiers that notices misuse. It knows no language runtime, and does not choose what to guard.
//!
//! All state is valid when zeroed and no operation takes a lock, so the heap works before any constructor, inside
//! a signal handler that interrupted it, and in the child of a threaded program's `fork`.
#![no_std]

extern crate alloc;

mod block;
mod classes;
pub mod guarded;
pub mod junk;
pub mod layout;
mod moving;
pub mod pooled;
mod region;
mod scratch;
mod touched;

pub use block::*;
pub use moving::move_contents;
pub use region::{Density, Region};
pub use scratch::Scratch;

/// The block, live or freed, that an address lies in or next to.
#[inline]
pub fn find(address: usize) -> Option<Block> {
    if layout::POOLED.contains(&address) {
        pooled::find(address)
    } else if layout::GUARDED.contains(&address) {
        guarded::find(address)
    } else {
        None
    }
}

/// Checks that `length` bytes at `address` lie in one live block, if they are in this heap at all.
#[inline]
pub fn check_range(address: usize, length: usize) -> Result<(), Block> {
    if is_range_fine(address, length) { Ok(()) } else { check_range_closely(address, length) }
}

/// The usual case of [`check_range`], which calls no function.
#[inline(always)]
pub fn is_range_fine(address: usize, length: usize) -> bool {
    if layout::POOLED.contains(&address) {
        pooled::holds(address, length)
    } else {
        !layout::GUARDED.contains(&address) || guarded::holds(address, length)
    }
}

#[inline(never)]
fn check_range_closely(address: usize, length: usize) -> Result<(), Block> {
    match find(address).or_else(|| pooled::nearest_block(address)) {
        Some(block) if length > 0 && !block.holds(address, length) => Err(block),
        _ => Ok(()),
    }
}

/// How many bytes can be read from an address. There is no limit outside this heap.
#[inline]
pub fn room_at(address: usize) -> usize {
    let room = |block: Block| if block.holds(address, 0) { block.end() - address } else { 0 };
    match layout::BLOCKS.contains(&address) {
        true => pooled::room_in_live_block(address).unwrap_or_else(|| find(address).map_or(usize::MAX, room)),
        false => usize::MAX,
    }
}

/// The live block that a pointer keeps alive. That includes pointers just outside it, such as one past its end.
#[inline]
pub fn live_block_at(address: usize) -> Option<Block> {
    if layout::POOLED.contains(&address) {
        pooled::live_slot(address)?.block()
    } else {
        guarded::find(address).filter(|block| block.is_live() && block.distance(address) <= guarded::CANARY_BYTES)
    }
}

/// Begins to load what a look at the block there will need.
#[inline]
pub fn prefetch_block_at(address: usize) {
    if layout::POOLED.contains(&address) {
        pooled::prefetch_slot_at(address);
    }
}

/// Changes a live block's marks.
#[inline]
pub fn set_marks(block: &Block, marks: Marks) {
    let epoch = marks.above(block.epoch);
    if block.guarded {
        guarded::set_epoch(block, epoch);
    } else if let Some(slot) = pooled::live_slot(block.start) {
        slot.set_epoch(epoch);
    }
}

/// Visits every block whose record the heap still has. Other threads should be stopped.
pub fn for_each_block(mut visit: impl FnMut(Block)) {
    pooled::for_each_block(&mut visit);
    guarded::for_each_block(&mut visit);
}

/// Visits the live blocks, each with how many it stands for: of a class with more than `limit` slots, only so many are
/// looked at. Returns the number of records that it read. Other threads may run.
#[inline]
pub fn count_live(limit: usize, mut visit: impl FnMut(&Block, u64)) -> usize {
    let mut records = pooled::count_live(limit, &mut visit);
    guarded::for_each_block(&mut |block| {
        records += 1;
        if block.is_live() {
            visit(&block, 1);
        }
    });
    records
}

/// Checks the bytes around a live block, or the poison in a freed one.
pub fn inspect(block: &Block) -> Option<Damage> {
    if block.guarded { guarded::inspect(block) } else { pooled::inspect(block) }
}

/// Undoes what [`inspect`] has found, so that it is found once.
pub fn mend(block: &Block) {
    if block.guarded { guarded::mend(block) } else { pooled::mend(block) }
}

/// Makes the next [`drain_touched`] visit the block at this address.
#[inline(never)]
pub fn touch(address: usize) {
    if layout::POOLED.contains(&address) { pooled::touch(address) } else { guarded::touch(address) }
}

/// Visits the blocks that were touched since the last time, and some of their neighbours.
pub fn drain_touched(mut visit: impl FnMut(Block)) {
    pooled::drain_touched(&mut visit);
    guarded::drain_touched(&mut visit);
}
