//! A thread's busiest sites. Finding a site in the depot is a chain of loads that each wait for the last; checking that
//! the same return addresses lie at the same places on the stack is a few that don't.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_heap::memory::peek;

use super::{Caller, Path};

const ENTRIES_BITS: u32 = 8;
const OUTER_FRAMES: usize = 3;

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Call this when a return address or a runtime's token may come to mean other code.
pub fn forget_cached_sites() {
    GENERATION.fetch_add(1, Relaxed);
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Entry {
    pc: usize,
    token: u64,
    outer_pcs: [usize; OUTER_FRAMES],
    /// Where each lies, from the caller's stack pointer. A site with fewer frames repeats its first.
    offsets: [u32; OUTER_FRAMES],
    generation: u32,
    site: Path,
}

/// All zeros is an empty cache.
pub struct SiteCache([Cell<Entry>; 1 << ENTRIES_BITS]);

impl SiteCache {
    /// The stack's depth tells apart most callers of one wrapper.
    #[inline(always)]
    fn entry(&self, caller: Caller, token: u64) -> &Cell<Entry> {
        let mixed = (caller.cursor().pc as u64 ^ token ^ (caller.sp as u64) << 20).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        &self.0[(mixed >> (64 - ENTRIES_BITS)) as usize]
    }

    #[inline(always)]
    pub fn find(&self, caller: Caller, token: u64) -> Option<Path> {
        // SAFETY: only this thread uses the cache. If a signal handler rewrites the entry meanwhile, the worst result
        // is another site.
        let entry = unsafe { &*self.entry(caller, token).as_ptr() };
        let is_in_place = |frame: usize| peek(caller.sp + entry.offsets[frame] as usize) == entry.outer_pcs[frame];
        let is_same_call = entry.pc == caller.cursor().pc && entry.token == token;
        (is_same_call
            && entry.generation == GENERATION.load(Relaxed)
            && is_in_place(0)
            && is_in_place(1)
            && is_in_place(2))
        .then_some(entry.site)
    }

    /// `frames` are those of the site, innermost first.
    pub fn remember(&self, caller: Caller, token: u64, site: Path, frames: &[super::Cursor]) {
        let (pc, generation) = (caller.cursor().pc, GENERATION.load(Relaxed));
        let mut entry = Entry { pc, token, outer_pcs: [pc; _], offsets: [0; _], generation, site };
        for (index, frame) in frames.iter().skip(1).enumerate() {
            let Ok(offset) = u32::try_from(frame.sp.wrapping_sub(8).wrapping_sub(caller.sp)) else { return };
            (entry.outer_pcs[index], entry.offsets[index]) = (frame.pc, offset);
        }
        self.entry(caller, token).set(entry);
    }
}
