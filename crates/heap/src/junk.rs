//! What a new block holds: the complement of its address in each word. That is a NaN, a huge index, a true flag, and a
//! pointer that faults and names the block.

use seamsan_platform::memory;

use crate::Block;
use crate::layout::BLOCKS;

/// How far a pointer is taken to have been moved before it was followed.
const FIELD_OFFSETS: core::ops::Range<isize> = -16..4096;

#[inline(always)]
pub const fn word_for(start: usize) -> u64 {
    !start as u64
}

/// The block from which a value was read, if the value is junk.
pub fn source_of(value: usize) -> Option<Block> {
    BLOCKS.contains(&!value).then(|| crate::find(!value).filter(|block| block.start == !value))?
}

/// The same for a value to which an offset may have been added, if the block still holds some of its junk.
pub fn source_near(value: usize) -> Option<Block> {
    let has_junk = |block: &Block| {
        let words = (block.start..block.end()).step_by(8).take(1 << 16);
        words.map(memory::peek).any(|word| word as u64 == word_for(block.start))
    };
    let offsets = BLOCKS.contains(&!value).then_some(FIELD_OFFSETS)?;
    offsets.filter_map(|offset| source_of(value.wrapping_add_signed(-offset))).find(has_junk)
}
