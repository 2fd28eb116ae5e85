//! The unwind tables that JIT compilers register for their code.

use alloc::collections::BTreeMap;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gimli::{CieOrFde, EhFrame, EhFrameOffset, UnwindSection};
use seamsan_heap::memory::read_array;

use super::cfi::{Entry, Section};
use super::unwind::Step;
use crate::lock::Lock;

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

fn for_each_function(range: Range<usize>, mut visit: impl FnMut(Entry)) {
    // SAFETY: the compiler keeps the section from before it is registered until after it is deregistered.
    let section = unsafe { Section::new(range) };
    let mut entries = section.frames.entries(&section.bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry {
            partial.parse(EhFrame::cie_from_offset).into_iter().for_each(&mut visit);
        }
    }
}

pub fn register(start: usize) {
    let Some(mut functions) = FUNCTIONS.lock() else { return };
    ANY.store(true, Relaxed);
    let section = extent(start);
    for_each_function(section.clone(), |entry| {
        let function =
            Function { end: entry.end_address() as usize, section: section.clone(), entry_offset: entry.offset() };
        functions.insert(entry.initial_address() as usize, function);
    });
}

pub fn deregister(start: usize) {
    if let Some(mut functions) = FUNCTIONS.lock() {
        for_each_function(extent(start), |entry| _ = functions.remove(&(entry.initial_address() as usize)));
    }
}

pub fn step_at(address: usize) -> Option<Step> {
    let functions = ANY.load(Relaxed).then(|| FUNCTIONS.lock())??;
    let (_, function) = functions.range(..=address).next_back().filter(|(_, function)| address < function.end)?;
    // SAFETY: the section is registered, and the lock keeps it so.
    let section = unsafe { Section::new(function.section.clone()) };
    let offset = EhFrameOffset(function.entry_offset);
    section.step(&section.frames.fde_from_offset(&section.bases, offset, EhFrame::cie_from_offset).ok()?, address)
}
