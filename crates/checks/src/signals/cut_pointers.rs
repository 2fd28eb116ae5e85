//! Recognises the address of a crash as the lower half of a pointer to a block.
//!
//! Any small number is the lower half of some block's address. So a block counts only if a register holds just its start,
//! and if it was allocated by a library that the program calls through an interface such as ctypes.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_heap::Block;
use seamsan_heap::layout::BLOCKS;
use seamsan_process::modules::{self, Module, Whose};
use seamsan_process::stacks::{self, Path};
use seamsan_process::tables::Table;

use super::delivery::Delivery;

/// An address below this is more likely a null pointer's.
const NULL_PAGES: usize = 64 << 10;
const HALF: usize = 1 << 32;

static HAS_FOREIGN: AtomicBool = AtomicBool::new(false);
/// By a module's index.
static IS_FOREIGN: Table<16> = Table::new();

pub fn note_foreign_calls_into(module: &Module) {
    if let Some(is_foreign) = IS_FOREIGN.value(module.index as u64).filter(|_| module.whose != Whose::Internal) {
        is_foreign.store(1, Relaxed);
        HAS_FOREIGN.store(true, Relaxed);
    }
}

fn is_from_foreign_library(block: &Block) -> bool {
    let mut callers = stacks::return_addresses_of(stacks::site_of(Path::from_id(block.alloc_stack)));
    let is_foreign = |module: &Module| IS_FOREIGN.value(module.index as u64).is_some_and(|it| it.load(Relaxed) != 0);
    callers.any(|address| modules::known_at(address).is_some_and(is_foreign))
}

pub(super) fn block_of(fault: Delivery) -> Option<Block> {
    let address = fault.address();
    let is_half = |word: usize| word >= NULL_PAGES && (word < HALF || word as i32 as usize == word);
    if !HAS_FOREIGN.load(Relaxed) || !is_half(address) {
        return None;
    }
    let mut pointers = fault.all_registers().map(|word| word as usize).filter(|&word| is_half(word) && word <= address);
    pointers.find_map(|pointer| {
        let mut starts = BLOCKS.step_by(HALF).map(|upper| upper + pointer % HALF);
        let fits = |block: &Block| address - pointer < block.size && is_from_foreign_library(block);
        starts.find_map(|start| seamsan_heap::live_block_at(start).filter(|block| block.start == start && fits(block)))
    })
}
