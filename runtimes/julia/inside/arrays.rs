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
use super::versions::{CACHE_LINE, MAX_POOLED, THREAD_OF_GC_STACK};
use super::{CORE, field};

pub static ELEMENTS: Family =
    Family::new("Julia", "Julia's collector", "a Julia array's data", Role::Buffer).mixing_with_malloc();

/// The function that has the collector free an object's block with it.
static TRACK: AtomicUsize = AtomicUsize::new(0);
/// The function that tells how many bytes an `Array`'s elements take.
static SIZE_OF_ARRAY: AtomicUsize = AtomicUsize::new(0);
/// The collector's count of freed bytes.
static FREED: AtomicUsize = AtomicUsize::new(0);

static NEW_ARRAY: Hook = Hook { enter, leave: Some(move_array) };

/// Julia must not have started.
pub fn start(module: &Module) -> Option<()> {
    const FREED_IN_COUNTS: usize = 16;
    let address = |name| patch::function(module, name).map(|function| function.start);
    TRACK.store(address("jl_gc_track_malloced_array")?, Relaxed);
    SIZE_OF_ARRAY.store(address("jl_array_nbytes")?, Relaxed);
    FREED.store(module.private_symbol("gc_num")?.start + FREED_IN_COUNTS, Relaxed);
    for name in ["ijl_alloc_array_1d", "ijl_alloc_array_2d", "ijl_alloc_array_3d", "ijl_array_copy"] {
        let entry = Entry::prepare(module, address(name)?, &NEW_ARRAY, Callers::All)?;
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
    // SAFETY: both have this size. The function takes the thread and the object. It does
    // not collect, and nothing else knows the object yet.
    unsafe {
        core::ptr::copy_nonoverlapping(elements as *const u8, block as *mut u8, size);
        call_address(TRACK.load(Relaxed), [thread, owner]);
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

/// The collector is about to count a block of [`ELEMENTS`] as freed, which it never counted as allocated.
pub fn discount(size: usize) {
    // SAFETY: it is a word of Julia's, which Julia changes only while other threads are stopped.
    if let Some(freed) = unsafe { (FREED.load(Relaxed) as *const AtomicUsize).as_ref() } {
        freed.fetch_sub(size, Relaxed);
    }
}
