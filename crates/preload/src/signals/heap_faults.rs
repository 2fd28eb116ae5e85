//! Faults on a guard page, or on a pointer that was read from freed memory.

use seamsan_heap::pooled::{self, Sealed};
use seamsan_heap::{Block, guarded, layout};
use seamsan_wire::Place;

use super::delivery::Delivery;
use crate::os;

/// How far from a pointer the field that it leads to is taken to lie.
const MAX_FIELD_OFFSET: usize = 4096;
const GENERAL_REGISTERS: usize = 16;

/// Reports a fault that is this heap's doing, and returns true if the program is to go on after it.
pub fn survive(delivery: Delivery) -> bool {
    let address = delivery.address();
    if let Some(block) = poisoned_block(delivery) {
        delivery.report(Some(block), || Place::Poison);
        crate::hooks::test_runner::restart_tests(|| "was stopped at an error that it could not survive".into());
        os::exit(seamsan_wire::ERROR_STATUS);
    }
    if delivery.info().si_code == libc::SI_KERNEL {
        return survive_tagged_pointer(delivery);
    }
    if !layout::GUARDED.contains(&address) || address == delivery.pc() {
        return false;
    }
    match seamsan_heap::find(address).or_else(|| indexed_block(delivery)) {
        // The program has protected the pages of a block of its own.
        Some(block) if block.is_live() && guarded::pages_of(&block).contains(&address) => return false,
        Some(block) => delivery.report(Some(block), || Place::Block),
        None if guarded::is_forgotten(address) => delivery.report(None, || Place::Forgotten),
        None => return false,
    }
    guarded::open(address)
}

fn register_values(delivery: Delivery) -> impl Iterator<Item = usize> {
    (0..GENERAL_REGISTERS).map(move |index| delivery.registers()[index] as usize)
}

/// For an address that no block has had: the block from which an index led there, which a register may still hold.
fn indexed_block(delivery: Delivery) -> Option<Block> {
    let nearest = guarded::live_block_before(delivery.address());
    let held = register_values(delivery)
        .filter_map(|value| seamsan_heap::live_block_at(value).filter(|block| block.guarded && block.start == value));
    nearest.map(|nearest| held.min_by_key(|block| block.start.abs_diff(delivery.address())).unwrap_or(nearest))
}

/// The freed block from which the faulting address was read. The poison itself is usually still in a register.
fn poisoned_block(delivery: Delivery) -> Option<Block> {
    let address = delivery.address();
    let nearest = pooled::poisoned_block(address)?;
    let mut named = register_values(delivery)
        .filter(|value| value.abs_diff(address) < MAX_FIELD_OFFSET)
        .filter_map(|value| pooled::poisoned_block(value).filter(|block| block.start as u32 == value as u32));
    Some(named.next().unwrap_or(nearest))
}

/// The processor names no address. The tagged pointer is in a register, or in the block that a call goes through.
fn survive_tagged_pointer(delivery: Delivery) -> bool {
    if !pooled::keeps_contents() {
        return false;
    }
    let in_registers = || register_values(delivery).filter_map(Sealed::at);
    let has_tag = |sealed: &Sealed| register_values(delivery).any(|value| sealed.untagged(value).is_some());
    let source = in_registers().find(has_tag);
    let source =
        source.or_else(|| register_values(delivery).find_map(|value| Sealed::source_of(value, MAX_FIELD_OFFSET)));
    let Some(sealed) = source.or_else(|| in_registers().next()) else { return false };
    delivery.report(sealed.slot().block(), || Place::Poison);
    for register in &mut delivery.registers()[..GENERAL_REGISTERS] {
        *register = sealed.untagged(*register as usize).map_or(*register, |pointer| pointer as i64);
    }
    sealed.open();
    true
}
