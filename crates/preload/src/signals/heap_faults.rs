//! Faults on a guard page, or on a pointer that was read from freed memory.

use seamsan_heap::{Block, guarded, layout, pooled};
use seamsan_wire::Place;

use super::delivery::Delivery;
use crate::os;

/// Reports a fault that is this heap's doing, and returns true if the program is to go on after it.
pub fn survive(delivery: Delivery) -> bool {
    let address = delivery.address();
    if let Some(block) = poisoned_block(delivery) {
        delivery.report(Some(block), || Place::Poison);
        os::exit(seamsan_wire::ERROR_STATUS);
    }
    if !layout::GUARDED.contains(&address) || address == delivery.pc() {
        return false;
    }
    match seamsan_heap::find(address) {
        // The program has protected the pages of a block of its own.
        Some(block) if block.is_live() && guarded::pages_of(&block).contains(&address) => return false,
        Some(block) => delivery.report(Some(block), || Place::Block),
        None if guarded::was_used(address) => delivery.report(None, || Place::Forgotten),
        None => return false,
    }
    guarded::open(address)
}

/// The freed block from which the faulting address was read. The poison itself is usually still in a register.
fn poisoned_block(delivery: Delivery) -> Option<Block> {
    const MAX_FIELD_OFFSET: usize = 4096;
    let address = delivery.address();
    let nearest = pooled::poisoned_block(address)?;
    let registers = delivery.registers()[..16].iter().map(|&register| register as usize);
    let mut named = registers
        .filter(|value| value.abs_diff(address) < MAX_FIELD_OFFSET)
        .filter_map(|value| pooled::poisoned_block(value).filter(|block| block.start as u32 == value as u32));
    Some(named.next().unwrap_or(nearest))
}
