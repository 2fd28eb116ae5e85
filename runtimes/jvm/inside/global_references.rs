//! JNI's global references. Each gets a block that stands for it, so that those which are lost pile up by site.

use alloc::{collections::BTreeMap, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::{Caller, call_address};
use seamsan_host::heap::{self, Block, Call, DEFAULT_ALIGN, Family, Role};
use seamsan_host::modules::Whose;
use seamsan_host::os::Lock;
use seamsan_host::{PointerCounts, Surplus, stacks, with_caller};

/// Slots in JNI's table.
const NEW: usize = 21;
const DELETE: usize = 22;
/// A library takes a few for good as it starts, and its compiler may drop the variables.
const KEEPS_LOSING: usize = 16;

static REFERENCE: Family = Family::new("NewGlobalRef", "DeleteGlobalRef", "a JNI global reference", Role::General);
static ORIGINALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];
/// The block for each reference, without its tag.
static BLOCKS: Lock<BTreeMap<usize, usize>> = Lock::new(BTreeMap::new());

/// # Safety
/// The table must be a copy of JNI's.
pub unsafe fn replace_functions(table: *mut usize) {
    with_caller!(fn new(2) => on_new);
    with_caller!(fn delete(2) => on_delete);
    REFERENCE.register();
    for (original, (slot, function)) in ORIGINALS.iter().zip([(NEW, new as *const ()), (DELETE, delete as *const ())]) {
        // SAFETY: as the caller promised. Each function takes its slot's arguments.
        original.store(unsafe { table.add(slot).replace(function as usize) }, Relaxed);
    }
}

extern "C" fn on_new(env: usize, object: usize, caller: Caller) -> usize {
    // SAFETY: the program's own call is passed on.
    let reference = unsafe { call_address(ORIGINALS[0].load(Relaxed), [env, object]) };
    if reference != 0 && stacks::whose_code_at(caller.cursor().pc) != Whose::Internal {
        let block = Call::new(&REFERENCE, caller).allocate_zeroed(size_of::<usize>(), DEFAULT_ALIGN);
        BLOCKS.lock().filter(|_| block != 0).map(|mut blocks| blocks.insert(reference & !7, block));
    }
    reference
}

extern "C" fn on_delete(env: usize, reference: usize, caller: Caller) {
    if let Some(block) = BLOCKS.lock().and_then(|mut blocks| blocks.remove(&(reference & !7))) {
        Call::new(&REFERENCE, caller).free(block);
    }
    // SAFETY: the program's own call is passed on.
    unsafe { call_address(ORIGINALS[1].load(Relaxed), [env, reference]) };
}

/// Nothing points to such a block. It is lost when nothing holds its reference.
pub fn stands_for_one(block: &Block) -> bool {
    block.family != 0 && block.family == REFERENCE.number()
}

pub fn lost(count: &mut dyn FnMut(&mut PointerCounts)) -> Vec<Surplus> {
    let Some(blocks) = BLOCKS.try_lock().filter(|blocks| blocks.len() >= KEEPS_LOSING) else { return Vec::new() };
    let mut holders = blocks.keys().map(|&reference| (reference, 0)).collect();
    count(&mut holders);
    let mut by_site = BTreeMap::<_, Vec<_>>::new();
    for block in blocks.iter().filter(|(it, _)| holders[it] == 0).filter_map(|(_, &start)| heap::live_block_at(start)) {
        by_site.entry(stacks::site_of(&block)).or_default().push(block.start);
    }
    by_site
        .into_values()
        .filter(|starts| starts.len() >= KEEPS_LOSING)
        .map(|starts| Surplus { starts, culprit: None })
        .collect()
}
