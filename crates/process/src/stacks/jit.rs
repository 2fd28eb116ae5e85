//! The unwind tables that JIT compilers register for their code.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_platform::lock::Lock;
use seamsan_platform::memory::read_array;
use seamsan_stacks::Step;
use seamsan_stacks::cfi::Section;

struct Function {
    end: usize,
    section: Range<usize>,
    entry_offset: usize,
}

/// By the address at which each function starts.
static FUNCTIONS: Lock<BTreeMap<usize, Function>> = Lock::new(BTreeMap::new());
static ANY: AtomicBool = AtomicBool::new(false);

/// A section is a run of records that each start with their length, up to one of length zero.
fn extent(start: usize) -> Range<usize> {
    let length_at = |address| u32::from_ne_bytes(read_array(address)) as usize;
    let mut end = start;
    while (1..1 << 24).contains(&length_at(end)) {
        end += 4 + length_at(end);
    }
    start..end
}

/// # Safety
/// The range must stay readable while the section is used.
unsafe fn section<'a>(range: Range<usize>) -> Section<'a> {
    // SAFETY: as the caller promised.
    Section::new(unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) }, range.start)
}

/// Returns its functions, in order.
///
/// # Safety
/// A section must start at the address, and stay there until it is deregistered.
pub unsafe fn register(start: usize) -> Vec<Range<usize>> {
    let mut added = Vec::new();
    let Some(mut functions) = FUNCTIONS.lock() else { return added };
    ANY.store(true, Relaxed);
    let range = extent(start);
    // SAFETY: as the caller promised.
    unsafe { section(range.clone()) }.for_each_entry(|entry| {
        let function =
            Function { end: entry.end_address() as usize, section: range.clone(), entry_offset: entry.offset() };
        added.push(entry.initial_address() as usize..function.end);
        functions.insert(entry.initial_address() as usize, function);
    });
    added.sort_by_key(|function| function.start);
    added
}

/// # Safety
/// A section must start at the address.
pub unsafe fn deregister(start: usize) {
    if let Some(mut functions) = FUNCTIONS.lock() {
        // SAFETY: as the caller promised.
        unsafe { section(extent(start)) }
            .for_each_entry(|entry| _ = functions.remove(&(entry.initial_address() as usize)));
    }
}

pub fn step_at(address: usize) -> Option<Step> {
    let functions = ANY.load(Relaxed).then(|| FUNCTIONS.lock())??;
    let (_, function) = functions.range(..=address).next_back().filter(|(_, function)| address < function.end)?;
    // SAFETY: the section is registered, and the lock keeps it so.
    let section = unsafe { section(function.section.clone()) };
    section.step(&section.entry_at(function.entry_offset)?, address)
}
