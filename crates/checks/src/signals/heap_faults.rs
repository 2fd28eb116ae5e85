//! Faults on a guard page, or on a pointer that was read from freed memory.

use seamsan_heap::pooled::{self, Tagged};
use seamsan_heap::{Block, guarded, junk, layout};
use seamsan_platform::os;

use crate::{mappings, test_runs};
use seamsan_wire::Place;

use super::delivery::Delivery;

/// How far from a pointer the field that it leads to is taken to lie.
const MAX_FIELD_OFFSET: usize = 4 << 10;

/// Reports a fault that is this heap's doing, and returns true if the program is to go on after it.
pub fn survive(delivery: Delivery) -> bool {
    let address = delivery.address();
    let unset = || source_of_junk(delivery).map(|block| (block, Place::Junk));
    if let Some((block, place)) = poisoned_block(delivery).map(|block| (block, Place::Poison)).or_else(unset) {
        delivery.report(Some(block), || place);
        stop();
    }
    if mappings::is_reserved(address) {
        delivery.report(None, || mappings::unmapped_at(address).unwrap_or(Place::Unknown));
        stop();
    }
    if delivery.is_fault_without_address() {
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
    guarded::allow_access(address)
}

fn stop() -> ! {
    test_runs::restart_tests(|| "was stopped at an error that it could not survive".into());
    test_runs::programs::show_errors(false);
    os::exit(seamsan_wire::ERROR_STATUS)
}

/// For an address that no block has had: the block from which an index led there, which a register may still hold.
fn indexed_block(delivery: Delivery) -> Option<Block> {
    let nearest = guarded::live_block_before(delivery.address());
    let held = delivery
        .general_registers()
        .filter_map(|value| seamsan_heap::live_block_at(value).filter(|block| block.guarded && block.start == value));
    nearest.map(|nearest| held.min_by_key(|block| block.start.abs_diff(delivery.address())).unwrap_or(nearest))
}

/// The freed block from which the faulting address was read. The poison itself is usually still in a register.
fn poisoned_block(delivery: Delivery) -> Option<Block> {
    let address = delivery.address();
    let nearest = pooled::poisoned_block(address)?;
    let mut named = delivery
        .general_registers()
        .filter(|value| value.abs_diff(address) < MAX_FIELD_OFFSET)
        .filter_map(|value| pooled::poisoned_block(value).filter(|block| block.start as u32 == value as u32));
    Some(named.next().unwrap_or(nearest))
}

/// The block from whose unset part the faulting address was read.
fn source_of_junk(delivery: Delivery) -> Option<Block> {
    let address = delivery.address();
    let near = delivery.general_registers().filter(|value| value.abs_diff(address) < MAX_FIELD_OFFSET);
    near.chain([address]).find_map(junk::source_of).or_else(|| junk::source_near(address))
}

/// The processor names no address. The tagged pointer is in a register, or in the block that a call goes through.
fn survive_tagged_pointer(delivery: Delivery) -> bool {
    if !pooled::keeps_contents() {
        return false;
    }
    let in_registers = || delivery.general_registers().filter_map(Tagged::at);
    let has_tag = |tagged: &Tagged| delivery.general_registers().any(|value| tagged.untagged(value).is_some());
    let source = in_registers().find(has_tag);
    let source =
        source.or_else(|| delivery.general_registers().find_map(|value| Tagged::source_of(value, MAX_FIELD_OFFSET)));
    let Some(tagged) = source.or_else(|| in_registers().next()) else { return false };
    delivery.report(tagged.slot().block(), || Place::Poison);
    // SAFETY: these are the values that the program would have read unchecked.
    unsafe { delivery.change_general_registers(|value| tagged.untagged(value).unwrap_or(value)) };
    tagged.remove_tags();
    true
}
