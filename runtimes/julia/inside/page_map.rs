//! Lets an object of pool size live outside the pools. The collector marks by size: for a small object it looks up the
//! page in a map, and follows the page's first word to a record that it updates. Sweeping goes by lists, so an object
//! on the list of big ones is freed like them.

use alloc::alloc::{Layout, alloc_zeroed};
use alloc::boxed::Box;
use core::sync::atomic::{
    AtomicU8, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed, Release},
};

use once_cell::race::{OnceBool, OnceBox};
use seamsan_host::memory::{peek, read_array};
use seamsan_host::modules::Module;
use seamsan_host::run;

use super::versions::POOL_PAGE;
use super::{CORE, Query, field};

/// The map has three levels: addresses from this bit up, then 16 bits each.
const TOP_SHIFT: u32 = 46;
const MIDDLE_SHIFT: u32 = 30;
const FAN_OUT: usize = 1 << 16;
const IN_USE: u8 = 1;
/// The place in a page's record of the page's address, in words.
const PAGE_OF_RECORD: usize = 4;

static MAP: AtomicUsize = AtomicUsize::new(0);
static SCANS_CONSERVATIVELY: OnceBox<Query> = OnceBox::new();
static IS_AS_EXPECTED: OnceBool = OnceBool::new();
/// Stands for the record of every such page. It is on no list, so only marking touches it.
static RECORD: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; _];

pub fn start(module: &Module) {
    let map = module.private_symbol("alloc_map").filter(|map| map.len() == 8 << (64 - TOP_SHIFT));
    MAP.store(map.map_or(0, |map| map.start), Relaxed);
    // SAFETY: the function only reads a flag, and Julia is never unloaded.
    if let Some(query) = unsafe { Query::find(module, "ijl_gc_conservative_gc_support_enabled") } {
        let _ = SCANS_CONSERVATIVELY.set(Box::new(query));
    }
}

/// Whether objects can be taken out of the pools now.
pub fn is_usable() -> bool {
    // The running task is an object in a pool, and so shows whether the map is read rightly.
    let Some(task) = CORE.get().and_then(|core| core.gc_stack_of_task()) else { return false };
    let is_conservative = || SCANS_CONSERVATIVELY.get().is_none_or(|query| query.ask() != 0);
    if !IS_AS_EXPECTED.get_or_init(|| is_in_pool(task)) {
        run::unwatched("Julia's small objects went unwatched: its pools are not laid out as expected");
    } else if is_conservative() {
        run::unwatched("Julia's small objects went unwatched: its collector scans conservatively");
    } else {
        return true;
    }
    false
}

/// Whether the map has an address's page as one that holds small objects.
pub fn lists(address: usize) -> bool {
    let descend = |table: usize, index| Some(field(table, index)).filter(|&next| next != 0);
    let middle = Some(MAP.load(Relaxed)).filter(|&map| map != 0).and_then(|map| descend(map, address >> TOP_SHIFT));
    let states = middle.and_then(|middle| descend(middle, (address >> MIDDLE_SHIFT) % FAN_OUT));
    states.is_some_and(|states| read_array(states + address / POOL_PAGE % FAN_OUT) == [IN_USE])
}

fn is_in_pool(address: usize) -> bool {
    let page = address - address % POOL_PAGE;
    lists(address) && field(peek(page), PAGE_OF_RECORD) == page
}

/// # Safety
/// [`is_usable`] must have been true.
unsafe fn state_of(address: usize) -> &'static AtomicU8 {
    let descend = |table: usize, index: usize, layout: Layout| {
        // SAFETY: `is_usable` has checked the tables, and the index is in range. Julia never frees a table, and has no
        // pages of its own in this heap's part of the map.
        unsafe {
            let entry = AtomicUsize::from_ptr((table + index * 8) as *mut usize);
            if entry.load(Acquire) == 0 {
                let _ = entry.compare_exchange(0, alloc_zeroed(layout) as usize, AcqRel, Acquire);
            }
            entry.load(Acquire)
        }
    };
    let middle = descend(MAP.load(Relaxed), address >> TOP_SHIFT, Layout::new::<[usize; FAN_OUT]>());
    let states = descend(middle, (address >> MIDDLE_SHIFT) % FAN_OUT, Layout::new::<[u8; FAN_OUT]>());
    // SAFETY: as above.
    unsafe { AtomicU8::from_ptr((states + address / POOL_PAGE % FAN_OUT) as *mut u8) }
}

/// Makes the page of an object's tag pass for a pool's.
///
/// # Safety
/// [`is_usable`] must be true. The caller must own the [`POOL_PAGE`] bytes before the object's header, and have no other use for them.
pub unsafe fn enter(tag: usize) {
    // SAFETY: as the caller promised.
    unsafe {
        *((tag - tag % POOL_PAGE) as *mut usize) = RECORD.as_ptr() as usize;
        state_of(tag).store(IN_USE, Release);
    }
}

/// # Safety
/// The tag must have been entered.
pub unsafe fn leave(tag: usize) {
    // SAFETY: as the caller promised.
    unsafe { state_of(tag) }.store(0, Release);
}
