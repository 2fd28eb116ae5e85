//! Tells the program's allocations from Julia's own, and asks the policy for the small objects that leave their pools. Every
//! allocation comes here, so a site is a hash of a few return addresses, found by Julia's frame pointers.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::Caller;
use seamsan_host::memory::{Live, peek};
use seamsan_host::modules::Module;
use seamsan_host::run;
use seamsan_host::sampling::{self, History};
use seamsan_host::stacks::{self, mix, table_index};

use super::blocks::LIVE_SMALL_OBJECTS;
use super::code::{CODE_GENERATOR, INTERPRETER_CALL, RUNTIME, SYSTEM_IMAGE};
use super::page_map;

const MAX_FRAMES: usize = 8;
const PROGRAM_FRAMES: usize = 3;
/// Deeper in the runtime, objects are its own: types, methods and the like.
const MAX_RUNTIME_FRAMES: usize = 4;

/// Each takes up to three pages.
const MAX_LIVE: usize = 16384;

static SITES: [Record; 1 << 18] =
    [const { Record { history: [const { AtomicU32::new(0) }; 2], visits: AtomicU32::new(0) } }; _];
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
    stacks::return_addresses(caller, Live).map(|(address, _)| address)
}

struct Record {
    history: [AtomicU32; 2],
    /// Counted only under `--gc-stress`, so that threads don't fight over it.
    visits: AtomicU32,
}

#[derive(Clone, Copy)]
pub struct CallSite(&'static Record);

impl CallSite {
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
        (program_frames > 0).then(|| Self(&SITES[table_index(hash, SITES.len())]))
    }

    /// Whether the runtime is called by compiled code, and for the program.
    pub fn is_near_program(caller: Caller) -> bool {
        return_addresses(caller).take(2).any(|address| !RUNTIME.contains(address)) && Self::of(caller).is_some()
    }

    /// Returns how many visits came before.
    pub fn visit(self) -> u32 {
        let before = self.0.visits.load(Relaxed);
        self.0.visits.store(before.saturating_add(1), Relaxed);
        before
    }

    /// Whether the site's next small object gets a block of its own.
    #[inline(always)]
    pub fn guards(self) -> bool {
        let history = History::new(&self.0.history);
        sampling::guards_object(history) && admit(history.visits() == 1)
    }
}

#[cold]
fn admit(is_first: bool) -> bool {
    // Known sites leave room for the first objects of new ones.
    let has_room = LIVE_SMALL_OBJECTS.load(Relaxed) < if is_first { MAX_LIVE } else { MAX_LIVE / 2 };
    if is_first && !has_room {
        run::unwatched("fewer of Julia's small objects were guarded because many of those stayed alive");
    }
    has_room && page_map::is_usable()
}
