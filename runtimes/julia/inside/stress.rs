//! `--gc-stress`: when to force a collection. It happens only where Julia's own rules allow one, on the way into an
//! allocation or a `ccall`, and never inside `malloc`, whose caller may hold any lock.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::memory::read_array;
use seamsan_wire::ownership::Origin;

use super::code::{CODE_GENERATOR, INTERPRETER_CALL, RUNTIME, SYSTEM_IMAGE};
use super::versions::{GC_STATE, THREAD_OF_GC_STACK};
use super::{CORE, field, frames, query, sites};
use crate::hooks::shims::HeldCall;
use crate::modules::Module;
use crate::stacks::{Caller, depot};
use crate::{supervisor, thread};

/// Own code within so many frames earns a site full collections.
const OWN_CODE_REACH: usize = 12;
/// So many full collections are granted as they are wanted. Then the share halves every `FULL_HALVING`.
const FREE_FULL: u32 = 32;
const FULL_HALVING: u32 = 16;
/// After so many collections, a site gets them at its first visit and then rarely.
const FREE_COLLECTIONS: u32 = 2048;

/// Julia's function that collects. Zero without `--gc-stress`.
pub static COLLECT: AtomicUsize = AtomicUsize::new(0);
static IS_ENABLED: AtomicUsize = AtomicUsize::new(0);
static IS_PRECOMPILING: AtomicUsize = AtomicUsize::new(0);
static COLLECTIONS: AtomicU32 = AtomicU32::new(0);
static FULL_WANTED: AtomicU32 = AtomicU32::new(0);
static FULL_GRANTED: AtomicU32 = AtomicU32::new(0);

/// The values are Julia's.
#[derive(Clone, Copy)]
pub enum Collection {
    /// Takes a hundred times as long, and also frees what has grown old.
    Full = 1,
    Incremental = 2,
}

pub fn start(module: &Module) -> Result<(), &'static str> {
    let functions =
        [("ijl_gc_is_enabled", &IS_ENABLED), ("ijl_generating_output", &IS_PRECOMPILING), ("ijl_gc_collect", &COLLECT)];
    for (name, address) in functions {
        address.store(module.export(name).ok_or("its collector is not as expected")?, Relaxed);
    }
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
    let count = statement.and_then(|statement| depot::value(depot::Table::RuntimeObjects, depot::hash(statement)));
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
        && query(IS_ENABLED.load(Relaxed)) != 0
        && query(IS_PRECOMPILING.load(Relaxed)) == 0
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
        let Some(known) = depot::value(depot::Table::RuntimeObjects, address as u64) else { return Self(0) };
        if known.load(Relaxed) == 0 {
            known.store(thread::current().in_checker(|| Self::look_up(address)), Relaxed);
        }
        Self(known.load(Relaxed))
    }

    fn look_up(address: usize) -> u32 {
        let frames = frames::at(address.wrapping_sub(1)).unwrap_or_default();
        let mut files =
            frames.iter().filter(|frame| !frames::is_shipped(frame)).filter_map(|frame| frame.file.as_ref());
        let has_own_frame = files.any(|file| supervisor::origin_of_source(file) != Origin::Installed);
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

impl Collection {
    /// Where a held call of up to five arguments must go for this to happen before it reaches `next`.
    pub fn before(self, call: &mut HeldCall, next: usize) -> usize {
        call.arguments[5] = next << 8 | self as usize;
        collect_then_jump as *const () as usize
    }
}

/// In assembly, because a collection may end in an `InterruptException`.
#[unsafe(naked)]
unsafe extern "C" fn collect_then_jump() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9",
        "movzx edi, r9b",
        "call [rip + {}]",
        "pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; pop rbp",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "shr r9, 8",
        "jmp r9",
        ".cfi_endproc",
        sym COLLECT,
    )
}
