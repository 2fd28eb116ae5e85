//! Gives each small array of the program's a heap block for its elements, as Julia does for a large one.
//!
//! Julia keeps them inside the array's own object, in a pool, where no check can tell an index that is out of bounds. The
//! collector's counts are left as they would have been, since tests compare `@allocated` with a limit.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::{HeldCall, call_address};
use seamsan_host::heap::{self, Call, Family, Role};
use seamsan_host::hooks::{Callers, Entry, Hook};
use seamsan_host::memory::read_array;
use seamsan_host::modules::Module;
use seamsan_host::patch;

use super::sites::CallSite;
use super::versions::{Arrays, CACHE_LINE, MAX_POOLED, THREAD_OF_GC_STACK};
use super::{CORE, field};

pub static ELEMENTS: Family =
    Family::new("Julia", "Julia's collector", "a Julia array's data", Role::Buffer).mixing_with_malloc();

/// The function that has the collector free an object's block with it.
static TRACK: AtomicUsize = AtomicUsize::new(0);
/// The function that tells how many bytes an `Array`'s elements take.
static SIZE_OF_ARRAY: AtomicUsize = AtomicUsize::new(0);
/// The collector's count of freed bytes, where it goes by the array's size.
static FREED: AtomicUsize = AtomicUsize::new(0);

static NEW_ARRAY: Hook = Hook { enter, leave: Some(move_array) };
static NEW_MEMORY: Hook = Hook { enter, leave: Some(move_memory) };

/// Julia must not have started.
pub fn start(module: &Module, arrays: Arrays) -> Option<()> {
    const FREED_IN_COUNTS: usize = 16;
    let address = |name| patch::function(module, name).map(|function| function.start);
    let (makers, hook): (&[_], _) = match arrays {
        Arrays::WithElements => {
            TRACK.store(address("jl_gc_track_malloced_array")?, Relaxed);
            SIZE_OF_ARRAY.store(address("jl_array_nbytes")?, Relaxed);
            FREED.store(module.private_symbol("gc_num")?.start + FREED_IN_COUNTS, Relaxed);
            (&["ijl_alloc_array_1d", "ijl_alloc_array_2d", "ijl_alloc_array_3d", "ijl_array_copy"], &NEW_ARRAY)
        }
        Arrays::OverMemory => {
            TRACK.store(address("jl_gc_track_malloced_genericmemory")?, Relaxed);
            let slot = *patch::import_slots(module, "malloc_usable_size").first()?;
            let stand_in = (counted_size as *const () as usize).to_ne_bytes();
            // SAFETY: Julia has not started, and this stands in for the function.
            if !unsafe { patch::overwrite(module, slot, &stand_in) } {
                return None;
            }
            (&["jl_alloc_genericmemory_unchecked"], &NEW_MEMORY)
        }
    };
    for name in makers {
        let entry = Entry::prepare(module, address(name)?, hook, Callers::All)?;
        // SAFETY: Julia has not started, and each maker has all its arguments in registers.
        if !unsafe { entry.install(module) } {
            return None;
        }
    }
    Some(())
}

fn enter(call: &mut HeldCall, function: usize) -> usize {
    if !CallSite::is_near_program(call.caller()) {
        call.spare = 0;
    }
    function
}

/// Returns a block with the same elements, which the collector frees with `owner`.
fn moved(call: &HeldCall, owner: usize, elements: usize, size: usize) -> Option<usize> {
    let thread = field(CORE.get()?.gc_stack_of_task()?, THREAD_OF_GC_STACK);
    let align = if size > MAX_POOLED { CACHE_LINE } else { 0 };
    let block = Call::new(&ELEMENTS, call.caller()).allocate(size, heap::promised_align(align));
    if block == 0 {
        return None;
    }
    // SAFETY: both have this size. The function takes the thread, the object and whether its block is aligned. It does
    // not collect, and nothing else knows the object yet.
    unsafe {
        core::ptr::copy_nonoverlapping(elements as *const u8, block as *mut u8, size);
        call_address(TRACK.load(Relaxed), [thread, owner, 1]);
    }
    Some(block)
}

fn move_array(call: &mut HeldCall) {
    const FLAGS: usize = 16;
    /// Zero if the elements lie in the array itself.
    const STORAGE: u16 = 3;
    const IN_BLOCK: u16 = 2;
    /// The collector follows those, and their layout is its own affair.
    const HAS_REFERENCES: u16 = 3 << 12;
    let array = call.result;
    let flags = u16::from_ne_bytes(read_array(array + FLAGS));
    if flags & (STORAGE | HAS_REFERENCES) != 0 || field(array, 1) == 0 {
        return;
    }
    // SAFETY: the function only reads the array, whose first word points to its elements.
    unsafe {
        let size = call_address(SIZE_OF_ARRAY.load(Relaxed), [array]);
        if let Some(block) = (size > 0).then(|| moved(call, array, field(array, 0), size)).flatten() {
            *(array as *mut usize) = block;
            *((array + FLAGS) as *mut u16) = flags | IN_BLOCK;
        }
    }
}

/// A `Memory` has its length, a pointer to its elements, and then those or their owner.
fn move_memory(call: &mut HeldCall) {
    const LAYOUT_OF_TYPE: usize = 5;
    const POINTERS_IN_LAYOUT: usize = 8;
    const FLAGS_IN_LAYOUT: usize = 18;
    const IS_BOXED: u8 = 1 << 3;
    let (memory, [_, size, datatype, ..]) = (call.result, call.arguments);
    let (inline, layout) = (memory + 2 * size_of::<usize>(), field(datatype, LAYOUT_OF_TYPE));
    let has_references = read_array(layout + POINTERS_IN_LAYOUT) != [0; 4]
        || read_array::<1>(layout + FLAGS_IN_LAYOUT)[0] & IS_BOXED != 0;
    if field(memory, 1) != inline || size < size_of::<usize>() || has_references {
        return;
    }
    if let Some(block) = moved(call, memory, inline, size) {
        // SAFETY: the object is new, and has room for its owner where the elements were.
        unsafe { (memory as *mut [usize; 2]).byte_add(size_of::<usize>()).write([block, memory]) };
    }
}

/// Stands for `malloc_usable_size`.
extern "C" fn counted_size(address: usize) -> usize {
    match heap::live_block_at(address) {
        Some(block) if block.family != ELEMENTS.number() => block.size,
        _ => 0,
    }
}

/// The collector is about to count a block of [`ELEMENTS`] as freed, which it never counted as allocated.
pub fn discount(size: usize) {
    // SAFETY: it is a word of Julia's, which Julia changes only while other threads are stopped.
    if let Some(freed) = unsafe { (FREED.load(Relaxed) as *const AtomicUsize).as_ref() } {
        freed.fetch_sub(size, Relaxed);
    }
}
