//! The sites that were met lately. Finding a site in the depot is a long chain of loads that miss the processor's cache;
//! here it is one, by a hash of the site's frames. Each entry is one word, so threads and signal handlers share them.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_heap::memory::peek;

use super::{Caller, MIXER, Path, Rule, Site};

const ENTRIES_BITS: u32 = 15;
/// A site may lie in any entry of one cache line. The usual case looks at just one of them, which is its home.
const WAYS: usize = 8;
/// An entry holds the rest of the hash, above this flag and the site.
const COLD: u64 = 1 << Path::BITS;
/// So many neighbouring tokens share a seed.
const TOKENS_PER_SEED: u64 = 4096;

#[repr(align(64))]
struct Entries([AtomicU64; 1 << ENTRIES_BITS]);

static ENTRIES: Entries = Entries([const { AtomicU64::new(0) }; _]);
/// Changing a seed changes its tokens' tags, so their entries are found no more.
#[unsafe(link_section = ".data.hot")]
static SEEDS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];

#[inline(always)]
fn seed(token: u64) -> &'static AtomicU64 {
    &SEEDS[(token / TOKENS_PER_SEED) as usize % SEEDS.len()]
}

/// Call this before tokens come to mean other code. All of them, if return addresses may.
pub fn forget_cached_sites(tokens: Range<u64>) {
    let groups = tokens.start / TOKENS_PER_SEED..tokens.end.div_ceil(TOKENS_PER_SEED);
    groups.take(SEEDS.len()).for_each(|group| _ = seed(group * TOKENS_PER_SEED).fetch_add(MIXER, Relaxed));
}

/// Stands for a site.
#[derive(Clone, Copy)]
pub struct SiteHash {
    hash: u64,
    /// It stays out of the hash, so that the entry can be loaded without waiting for it.
    seed: u64,
}

impl SiteHash {
    /// Hashes the path that a site starts with, a token, and up to `depth` frames.
    #[inline(always)]
    pub fn new(first: Path, caller: Caller, token: u64, depth: usize) -> Self {
        let mut frame = caller.cursor();
        let mut hash = Self::of_token(token).with(frame.pc ^ (first.bits() as usize).rotate_right(Path::BITS));
        for _ in 1..depth {
            let Some(outer) = frame.step(Rule::at(frame.pc)) else { break };
            (frame, hash) = (outer, hash.with(outer.pc));
        }
        hash
    }

    /// The same from the root in a third of the instructions, if each frame has a fixed size that was learned lately.
    #[inline(always)]
    pub fn by_frame_sizes(caller: Caller, token: u64, depth: usize) -> Option<Self> {
        let (mut place, mut pc) = (caller.sp, caller.cursor().pc);
        let mut hash = Self::of_token(token).with(pc);
        for _ in 1..depth {
            place += Rule::cached_frame_size(pc)?;
            pc = peek(place);
            hash = hash.with(pc);
        }
        Some(hash)
    }

    #[inline(always)]
    fn of_token(token: u64) -> Self {
        Self { hash: token.wrapping_mul(MIXER), seed: seed(token).load(Relaxed) }
    }

    #[inline(always)]
    fn with(self, pc: usize) -> Self {
        Self { hash: (self.hash ^ pc as u64).wrapping_mul(MIXER), ..self }
    }

    #[inline(always)]
    fn home(self) -> usize {
        (self.hash >> (64 - ENTRIES_BITS)) as usize
    }

    fn line(self) -> &'static [AtomicU64; WAYS] {
        &ENTRIES.0.as_chunks().0[self.home() / WAYS]
    }

    #[inline(always)]
    fn tag(self) -> u64 {
        (self.hash << (ENTRIES_BITS - WAYS.ilog2()) ^ self.seed) & !(2 * COLD - 1)
    }

    /// The site, if it is at home and was remembered as a hot one.
    #[inline(always)]
    pub fn hot_site(self) -> Option<Path> {
        Path::from_bits(ENTRIES.0[self.home()].load(Relaxed) ^ self.tag())
    }

    /// The site, from the table or else from `find`. A hot one ends up at home.
    #[inline(always)]
    pub fn site(self, find: impl FnOnce() -> Path, is_hot: impl FnOnce(Path) -> bool) -> Site {
        if let Some(path) = self.hot_site() {
            return Site { path, is_hot: true };
        }
        let known = |entry: &'static AtomicU64| {
            let bits = entry.load(Relaxed) ^ self.tag();
            Some((entry, Path::from_bits(bits & !COLD).filter(|&path| path != Path::ROOT)?, bits & COLD == 0))
        };
        let (entry, path, was_hot) =
            self.line().iter().find_map(known).unwrap_or_else(|| (self.victim(), find(), false));
        let is_hot = was_hot || is_hot(path);
        let mut left = self.tag() | path.bits() | if is_hot { 0 } else { COLD };
        let home = &ENTRIES.0[self.home()];
        if is_hot && !core::ptr::eq(entry, home) {
            // Threads that race may lose or double an entry, which only costs time.
            let hot = core::mem::replace(&mut left, home.load(Relaxed));
            home.store(hot, Relaxed);
        }
        // A needless write would take the line from other processors.
        if entry.load(Relaxed) != left {
            entry.store(left, Relaxed);
        }
        Site { path, is_hot }
    }

    /// An empty entry, or else any. It depends on what the line holds, so that two sites do not always pick the same.
    fn victim(self) -> &'static AtomicU64 {
        let line = self.line();
        let mix = line.iter().fold(self.hash, |mix, entry| mix ^ entry.load(Relaxed));
        line.iter().find(|entry| entry.load(Relaxed) == 0).unwrap_or(&line[(mix >> 32) as usize % WAYS])
    }
}
