//! An access that may lie outside a live block.

use seamsan_heap::Block;
use seamsan_heap::pooled::{self, Tagged};
use seamsan_wire::Cause;
use seamsan_wire::image::MAX_ACCESS;

use super::Access;
use crate::{filling, incidents, ranges};

#[inline(always)]
pub fn is_fine(access: &Access) -> bool {
    offended_block(access).is_none() && baited_block(access).is_none()
}

#[inline(always)]
fn baited_block(access: &Access) -> Option<Block> {
    access.question.is_read.then(|| filling::baited_block(access.address, access.length))?
}

/// The block that it has no right to touch so.
#[inline(always)]
fn offended_block(access: &Access) -> Option<Block> {
    let block = ranges::offended_block(access.address, access.length, access.question.is_write)?;
    (!is_aligned_load_of_block(access)).then_some(block)
}

/// String and vector code loads whole aligned words, or rows of them, and ignores the part that lies outside its block.
#[inline(always)]
fn is_aligned_load_of_block(&Access { address, length, question, .. }: &Access) -> bool {
    let row = address.wrapping_sub(question.lead.into())..address + length;
    let holds_part =
        |place| seamsan_heap::find(place).is_some_and(|it| it.is_live() && row.start < it.end() && it.start < row.end);
    let is_aligned = |start: usize, length: usize| start.is_multiple_of(length.next_power_of_two());
    let holds_own_part = || {
        [address, row.end - 1]
            .into_iter()
            .filter_map(seamsan_heap::find)
            .any(|it| it.is_live() && address < it.end() && it.start < row.end)
    };
    !question.is_write
        && !question.is_pair
        && length.is_power_of_two()
        && length <= MAX_ACCESS
        && is_aligned(address, length)
        && (holds_own_part() || is_aligned(row.start, row.len()) && holds_part(row.start))
}

pub fn report(access: &Access) {
    let (address, length, write) = (access.address as u64, access.length as u64, access.question.is_write);
    let Some(block) = offended_block(access) else {
        if let Some(block) = baited_block(access) {
            incidents::report(Some(block), access.cursor, None, || Cause::Unset { address, length });
        }
        return;
    };
    incidents::report(Some(block), access.cursor, None, || Cause::Access { address, length, write });
    // The process goes on, and what follows from this access is no further bug.
    incidents::let_pass(&block, access.address..access.address.saturating_add(access.length), write);
    if let Some(tagged) = pooled::keeps_contents().then(|| Tagged::at(block.start)).flatten() {
        tagged.remove_tags();
    }
}
