//! The program's own mappings: mapped files, whose addresses stay out of use for a while after `munmap`; large anonymous
//! ones, which count as memory; and who unmapped what, to explain a later crash.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;

use seamsan_platform::arch::Caller;
use seamsan_platform::lock::Lock;
use seamsan_platform::{os, sys};
use seamsan_process::modules::Whose;
use seamsan_process::stacks::{self, Path, Reach};
use seamsan_wire::{Block, Place};

use crate::thread;

/// Smaller ones are stacks, code and the like.
const LARGE: usize = 256 << 10;
/// So many unmapped ranges are remembered. A reserved one takes one of the process's 65,000 mappings.
const REMEMBERED: usize = 256;
/// The reserved ones together take no more addresses than this, of 128 TiB.
const MAX_RESERVED: usize = 64 << 30;

#[derive(Clone)]
pub struct Mapping {
    pub range: Range<usize>,
    pub stack: Path,
    is_file: bool,
}

struct Unmapping {
    range: Range<usize>,
    stack: Path,
    /// The file that was there, while its addresses are reserved.
    reserved: Option<Mapping>,
}

#[derive(Default)]
struct Mappings {
    /// By their starts.
    live: BTreeMap<usize, Mapping>,
    /// The oldest first.
    unmapped: VecDeque<Unmapping>,
}

static MAPPINGS: Lock<Mappings> = Lock::new(Mappings { live: BTreeMap::new(), unmapped: VecDeque::new() });

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Does nothing on a thread that has never allocated, or for the checker's own calls.
fn change<T>(edit: impl FnOnce(&mut Mappings) -> T) -> Option<T> {
    let thread = thread::existing().filter(|thread| !thread.is_in_checker())?;
    thread.in_checker(|| MAPPINGS.lock().map(|mut mappings| edit(&mut mappings)))
}

fn stack_of(caller: Caller) -> Option<Path> {
    let thread = thread::existing().filter(|thread| !thread.is_in_checker())?;
    Some(thread.recorder.whole(caller.cursor(), Path::ROOT, Reach::Block))
}

impl Mappings {
    fn vacate(&mut self, range: &Range<usize>) {
        self.unmapped.iter_mut().filter(|it| overlap(&it.range, range)).for_each(Unmapping::release);
    }

    /// Returns the last mapping that had a part of the range.
    fn remove(&mut self, range: &Range<usize>) -> Option<Mapping> {
        let hit = self.live.range(..range.end).rev().take_while(|(_, it)| overlap(&it.range, range));
        let hit: Vec<_> = hit.map(|(_, mapping)| mapping.clone()).collect();
        for mapping in &hit {
            self.live.remove(&mapping.range.start);
            let rest = [mapping.range.start..range.start, range.end..mapping.range.end];
            for range in rest.into_iter().filter(|range| !range.is_empty()) {
                self.live.insert(range.start, Mapping { range, ..mapping.clone() });
            }
        }
        hit.into_iter().next()
    }
}

impl Unmapping {
    fn release(&mut self) {
        if self.reserved.take().is_some() {
            // SAFETY: the range holds only the reservation.
            unsafe { sys::unmap(self.range.clone()) };
        }
    }
}

/// The program asks for these very addresses, which would be free in a plain run.
pub fn vacate(range: Range<usize>) {
    change(|all| all.vacate(&range));
}

/// The program asks whether these addresses are mapped. An unwinder may do so in a signal handler, so this does not wait.
pub fn vacate_for_probe(range: Range<usize>) {
    if let Some(mut all) = MAPPINGS.try_lock() {
        all.vacate(&range);
    }
}

pub fn mapped(caller: Caller, range: Range<usize>, is_file: bool, is_writable: bool) {
    // A runtime's own heap is its collector's business.
    let is_memory =
        || is_writable && range.len() >= LARGE && stacks::whose_code_at(caller.cursor().pc) != Whose::Internal;
    let stack = (is_file || is_memory()).then(|| stack_of(caller)).flatten();
    change(|all| {
        all.remove(&range);
        all.live.extend(stack.map(|stack| (range.start, Mapping { range, stack, is_file })));
    });
}

pub fn moved(from: Range<usize>, to: Range<usize>) {
    change(|all| {
        let mapping = all.remove(&from);
        all.remove(&to);
        all.live.extend(mapping.map(|mapping| (to.start, Mapping { range: to, ..mapping })));
    });
}

/// For a call of `munmap`. Returns true if that has been done, by putting a reservation in the file's place.
pub fn unmap(caller: Caller, range: Range<usize>) -> bool {
    let Some(stack) = stack_of(caller) else { return false };
    let unmap = |all: &mut Mappings| {
        all.vacate(&range);
        let is_whole_file = |it: &Mapping| it.is_file && it.range.start <= range.start && range.end <= it.range.end;
        let may_reserve = || range.len() <= MAX_RESERVED && !os::are_addresses_limited();
        let file = all.remove(&range).filter(|it| is_whole_file(it) && may_reserve());
        // SAFETY: the program gives these pages up.
        let reserved = file.filter(|_| unsafe { sys::map_over(range.clone(), libc::PROT_NONE) }.is_ok());
        let is_done = reserved.is_some();
        all.unmapped.push_back(Unmapping { range, stack, reserved });
        if all.unmapped.len() > REMEMBERED {
            all.unmapped.pop_front().iter_mut().for_each(Unmapping::release);
        }
        let mut total = 0;
        for unmapping in all.unmapped.iter_mut().rev().filter(|it| it.reserved.is_some()) {
            total += unmapping.range.len();
            if total > MAX_RESERVED {
                unmapping.release();
            }
        }
        is_done
    };
    change(unmap) == Some(true)
}

/// The large anonymous ones.
pub(crate) fn memory() -> Vec<Mapping> {
    let all = MAPPINGS.try_lock();
    all.iter().flat_map(|all| all.live.values()).filter(|mapping| !mapping.is_file).cloned().collect()
}

impl Mapping {
    pub fn describe(&self) -> Block {
        Block {
            address: self.range.start as u64,
            size: self.range.len() as u64,
            guarded: true,
            description: if self.is_file { "a mapped file" } else { "an anonymous mapping" }.into(),
            kind: seamsan_wire::BlockKind::Mapping,
            allocator: "mmap".into(),
            releaser: "munmap".into(),
            alloc: stacks::describe(self.stack),
            free: None,
            array_cookie: None,
        }
    }
}

/// What was last unmapped at an address.
pub(crate) fn unmapped_at(address: usize) -> Option<Place> {
    let (range, stack, file) = {
        let all = MAPPINGS.lock()?;
        let latest = all.unmapped.iter().rfind(|it| it.range.contains(&address))?;
        (latest.range.clone(), latest.stack, latest.reserved.clone())
    };
    let by = stacks::describe(stack);
    Some(match file {
        Some(file) => Place::ClosedFile(Box::new(Block { free: Some(by), ..file.describe() })),
        None => Place::Unmapped { start: range.start as u64, length: range.len() as u64, by },
    })
}

pub(crate) fn is_reserved(address: usize) -> bool {
    let holds = |it: &Unmapping| it.reserved.is_some() && it.range.contains(&address);
    MAPPINGS.try_lock().is_some_and(|all| all.unmapped.iter().any(holds))
}
