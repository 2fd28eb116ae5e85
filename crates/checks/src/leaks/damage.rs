//! Looks for writes next to live blocks and into freed ones, which no free may ever find.

use alloc::vec::Vec;

use seamsan_heap::{Block, Damage};
use seamsan_platform::arch::Cursor;
use seamsan_platform::os;

use crate::incidents;

/// More than this tell nothing new.
const MAX_DAMAGE: usize = 1000;

pub fn note(found: &mut Vec<Damage>, block: &Block) {
    if found.len() < MAX_DAMAGE {
        found.extend(seamsan_heap::inspect(block).filter(|damage| found.last() != Some(damage)));
    }
}

/// A block that another thread was just allocating or freeing may have looked damaged. Real damage stays.
pub fn confirmed(mut found: Vec<Damage>) -> Vec<Damage> {
    const LOOKS: usize = 3;
    let is_unchanged = |block: &Block| seamsan_heap::find(block.start) == Some(*block);
    for _ in 0..if found.is_empty() { 0 } else { LOOKS } {
        os::sleep(100);
        found.retain(|Damage { block, .. }| {
            is_unchanged(block) && seamsan_heap::inspect(block).is_some() && is_unchanged(block)
        });
    }
    found
}

pub fn report(found: Vec<Damage>, cursor: Cursor) {
    for damage in found {
        incidents::damage(damage, cursor);
        seamsan_heap::mend(&damage.block);
    }
}
