//! `--gc-stress`: when to force a collection. It happens only where Julia's own rules allow one, on the way into an
//! allocation or a `ccall`, and never inside `malloc`, whose caller may hold any lock.

use alloc::boxed::Box;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;
use seamsan_host::calls::Caller;
use seamsan_host::memory::read_array;
use seamsan_host::modules::Module;
use seamsan_host::run::{self, Origin};
use seamsan_host::tables::{Table, hash};
use seamsan_host::thread;

use super::code::{CODE_GENERATOR, INTERPRETER_CALL, RUNTIME, SYSTEM_IMAGE};
use super::versions::{GC_STATE, THREAD_OF_GC_STACK};
use super::{CORE, Query, field, frames, sites};

/// Own code within so many frames earns a site full collections.
const OWN_CODE_REACH: usize = 12;
/// So many full collections are granted as they are wanted. Then the share halves every `FULL_HALVING`.
const FREE_FULL: u32 = 32;
const FULL_HALVING: u32 = 16;
/// After so many collections, a site gets them at its first visit and then rarely.
const FREE_COLLECTIONS: u32 = 2048;

/// Julia's function that collects. Zero without `--gc-stress`.
pub static COLLECT: AtomicUsize = AtomicUsize::new(0);
static QUERIES: OnceBox<Queries> = OnceBox::new();
/// For each own statement, how many collections it has had.
static STATEMENTS: Table<256> = Table::new();
/// For each return address, its [`Author`].
static AUTHORS: Table<1024> = Table::new();
static COLLECTIONS: AtomicU32 = AtomicU32::new(0);
static FULL_WANTED: AtomicU32 = AtomicU32::new(0);
static FULL_GRANTED: AtomicU32 = AtomicU32::new(0);

struct Queries {
    is_enabled: Query,
    is_precompiling: Query,
}

/// The values are Julia's.
#[derive(Clone, Copy)]
pub enum Collection {
    /// Takes a hundred times as long, and also frees what has grown old.
    Full = 1,
    Incremental = 2,
}

pub fn start(module: &Module) -> Result<(), &'static str> {
    const UNEXPECTED: &str = "its collector is not as expected";
    // SAFETY: both only read a flag, and Julia is never unloaded.
    let [enabled, precompiling] =
        ["ijl_gc_is_enabled", "ijl_generating_output"].map(|name| unsafe { Query::find(module, name) });
    let (is_enabled, is_precompiling) = enabled.zip(precompiling).ok_or(UNEXPECTED)?;
    let _ = QUERIES.set(Box::new(Queries { is_enabled, is_precompiling }));
    COLLECT.store(module.export("ijl_gc_collect").ok_or(UNEXPECTED)?, Relaxed);
    Ok(())
}

#[inline(always)]
pub fn is_on() -> bool {
    COLLECT.load(Relaxed) != 0
}

/// A site gets collections at its first two visits, and then whenever their number has doubled.
#[inline(always)]
pub fn collection_due(visit: u32, caller: Caller) -> Option<Collection> {
    visit.wrapping_add(1).is_power_of_two().then(|| choose((visit + 1).ilog2(), caller))?
}

#[cold]
fn choose(doublings: u32, caller: Caller) -> Option<Collection> {
    if !doublings.is_multiple_of(4) && COLLECTIONS.load(Relaxed) >= FREE_COLLECTIONS || !may_collect() {
        return None;
    }
    COLLECTIONS.fetch_add(1, Relaxed);
    Some(if wants_full(caller) && grants_full() { Collection::Full } else { Collection::Incremental })
}

/// The innermost own statement gets a full collection at its first forced one, and at ever fewer after that.
fn wants_full(caller: Caller) -> bool {
    let mut runs_julia_code = false;
    let statement = sites::return_addresses(caller).take(OWN_CODE_REACH).find_map(|address| {
        runs_julia_code |= !RUNTIME.contains(address);
        match INTERPRETER_CALL.contains(address) {
            // Definitions of types and methods call only the runtime.
            true => runs_julia_code.then(|| (address, sites::top_level_line())),
            false => Author::at(address).has_own_frame().then_some((address, 0)),
        }
    });
    let count = statement.and_then(|statement| STATEMENTS.value(hash(statement)));
    let count = count.map_or(0, |count| count.fetch_add(1, Relaxed).wrapping_add(1));
    count.is_power_of_two() && count.ilog2().is_multiple_of(3)
}

fn grants_full() -> bool {
    let halvings = FULL_GRANTED.load(Relaxed).checked_sub(FREE_FULL).map_or(0, |over| over / FULL_HALVING + 1);
    let is_granted = FULL_WANTED.fetch_add(1, Relaxed).trailing_zeros() >= halvings;
    FULL_GRANTED.fetch_add(is_granted.into(), Relaxed);
    is_granted
}

fn may_collect() -> bool {
    let Some(stack) = CORE.get().and_then(|core| core.gc_stack_of_task()) else { return false };
    // In a `gc_safe` ccall, the thread has promised to leave objects alone.
    read_array(field(stack, THREAD_OF_GC_STACK) + GC_STATE) == [0]
        && QUERIES.get().is_some_and(|queries| queries.is_enabled.ask() != 0 && queries.is_precompiling.ask() == 0)
}

/// Who wrote the Julia code at a return address.
#[derive(Clone, Copy)]
pub struct Author(u32);

impl Author {
    const KNOWN: u32 = 1;
    const HAS_OWN_FRAME: u32 = 2;
    const IS_PROGRAM: u32 = 4;

    pub fn at(address: usize) -> Self {
        if [&RUNTIME, &SYSTEM_IMAGE, &CODE_GENERATOR].iter().any(|code| code.contains(address)) {
            return Self(0);
        }
        let Some(known) = AUTHORS.value(address as u64) else { return Self(0) };
        if known.load(Relaxed) == 0 {
            known.store(thread::in_checker(|| Self::look_up(address)), Relaxed);
        }
        Self(known.load(Relaxed))
    }

    fn look_up(address: usize) -> u32 {
        let frames = frames::at(address.wrapping_sub(1)).unwrap_or_default();
        let mut files =
            frames.iter().filter(|frame| !frames::is_shipped(frame)).filter_map(|frame| frame.file.as_ref());
        let has_own_frame = files.any(|file| run::origin_of_source(file) != Origin::Installed);
        let is_program = frames.first().is_some_and(|frame| !frames::is_shipped(frame));
        Self::KNOWN
            | if has_own_frame { Self::HAS_OWN_FRAME } else { 0 }
            | if is_program { Self::IS_PROGRAM } else { 0 }
    }

    /// Whether the code, or any that it was inlined into, is not from an installed package.
    fn has_own_frame(self) -> bool {
        self.0 & Self::HAS_OWN_FRAME != 0
    }

    /// Whether the very statement is the program's or a package's, and does not come with Julia.
    pub fn is_program(self) -> bool {
        self.0 & Self::IS_PROGRAM != 0
    }
}
