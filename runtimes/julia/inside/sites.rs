//! Tells the program's allocations from Julia's own, and chooses the small objects that leave their pools. Every
//! allocation comes here, so a site is a hash of a few return addresses, found by Julia's frame pointers.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::memory::peek;

use super::blocks::LIVE_SMALL_OBJECTS;
use super::code::{CODE_GENERATOR, INTERPRETER_CALL, RUNTIME, SYSTEM_IMAGE};
use super::{page_map, per_thread};
use crate::modules::Module;
use crate::stacks::{Caller, mix};
use crate::supervisor;

const MAX_FRAMES: usize = 8;
const PROGRAM_FRAMES: usize = 3;
/// Deeper in the runtime, objects are its own: types, methods and the like.
const MAX_RUNTIME_FRAMES: usize = 4;
const TABLE_BITS: u32 = 18;

/// How many objects of each site are sampled, at first. That halves every `HALVING` objects, down to one.
const FIRST_OBJECTS: u32 = 8;
const HALVING: u32 = 2000;
/// After those, one in so many.
const BUSY_INTERVAL: u64 = 16381;
/// Each takes up to three pages.
const MAX_LIVE: usize = 16384;

static VISITS: [AtomicU32; 1 << TABLE_BITS] = [const { AtomicU32::new(0) }; _];
static SAMPLED: AtomicU32 = AtomicU32::new(0);
/// The address of the line of the top-level statement that is running.
static TOP_LEVEL_LINE: AtomicUsize = AtomicUsize::new(0);

pub fn start(module: &Module) {
    TOP_LEVEL_LINE.store(module.export("jl_lineno").unwrap_or(module.range.start), Relaxed);
}

#[inline(always)]
pub fn top_level_line() -> usize {
    peek(TOP_LEVEL_LINE.load(Relaxed)) as u32 as usize
}

/// A call's return address and those of its callers, as far as frame pointers lead up the stack.
#[inline(always)]
pub fn return_addresses(caller: Caller) -> impl Iterator<Item = usize> {
    const MAX_FRAME: usize = 1 << 20;
    // Each step is taken only when its address is asked for.
    let (mut below, mut frame, mut first) = (caller.sp, caller.bp, Some(caller.cursor().pc));
    core::iter::from_fn(move || {
        first.take().or_else(|| {
            (frame.wrapping_sub(below + 1) < MAX_FRAME).then(|| {
                (below, frame) = (frame, peek(frame));
                peek(below + 8)
            })
        })
    })
}

#[derive(Clone, Copy)]
pub struct Site(&'static AtomicU32);

impl Site {
    /// None if no code of the program or its packages is near.
    #[inline(always)]
    pub fn of(caller: Caller) -> Option<Self> {
        let (mut hash, mut program_frames, mut runtime_frames) = (0, 0, 0);
        for address in return_addresses(caller).take(MAX_FRAMES) {
            hash = mix(hash, address as u64);
            if SYSTEM_IMAGE.contains(address) {
                continue;
            }
            if !RUNTIME.contains(address) {
                if CODE_GENERATOR.contains(address) {
                    break;
                }
                program_frames += 1;
                if program_frames == PROGRAM_FRAMES {
                    break;
                }
            } else if INTERPRETER_CALL.contains(address) {
                hash = mix(hash, top_level_line() as u64);
                program_frames += 1;
                break;
            } else {
                runtime_frames += 1;
                if runtime_frames > MAX_RUNTIME_FRAMES {
                    break;
                }
            }
        }
        (program_frames > 0).then(|| Self(&VISITS[(hash >> (64 - TABLE_BITS)) as usize]))
    }

    /// How many visits came before. Unless all are counted it stops early, so that threads don't fight over the count.
    #[inline(always)]
    pub fn visit(self, counts_all: bool) -> u32 {
        let before = self.0.load(Relaxed);
        if before < FIRST_OBJECTS || counts_all {
            self.0.store(before.saturating_add(1), Relaxed);
        }
        before
    }
}

/// Whether the small object of a visit gets a block of its own.
#[inline(always)]
pub fn samples(visit: u32, thorough: bool) -> bool {
    let is_due = if visit < FIRST_OBJECTS {
        visit == 0 || visit < FIRST_OBJECTS.checked_shr(SAMPLED.load(Relaxed) / HALVING).unwrap_or(0)
    } else {
        let made = &per_thread::current().busy_objects;
        made.set(made.get().wrapping_add(1));
        made.get().is_multiple_of(BUSY_INTERVAL)
    };
    (is_due || thorough) && admit(visit)
}

#[cold]
fn admit(visit: u32) -> bool {
    // Busy sites leave room for the first objects of new ones.
    let limit = if visit < FIRST_OBJECTS { MAX_LIVE } else { MAX_LIVE / 2 };
    if LIVE_SMALL_OBJECTS.load(Relaxed) >= limit {
        if visit == 0 {
            supervisor::unwatched("fewer of Julia's small objects were guarded because many of those stayed alive");
        }
        return false;
    }
    SAMPLED.fetch_add((visit < FIRST_OBJECTS).into(), Relaxed);
    page_map::is_usable()
}
