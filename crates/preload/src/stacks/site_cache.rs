//! The sites that were met lately. Finding a site in the depot is a long chain of loads that miss the processor's cache;
//! here it is one, by a hash of the site's frames. Each entry is one word, so threads and signal handlers share them.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::memory::peek;

use super::{Caller, Path, Rule};

const ENTRIES_BITS: u32 = 14;
/// An entry holds the rest of the hash, above this flag and the site.
const COLD: u64 = 1 << Path::BITS;
const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;
/// So many neighbouring tokens share a seed.
const TOKENS_PER_SEED: u64 = 4096;

static ENTRIES: [AtomicU64; 1 << ENTRIES_BITS] = [const { AtomicU64::new(0) }; _];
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

/// Each is a return address above the words in its frame.
static FRAME_SIZES: [AtomicUsize; 1 << 14] = [const { AtomicUsize::new(0) }; _];
const SIZE_BITS: u32 = 16;

#[inline(always)]
fn frame_size(pc: usize) -> &'static AtomicUsize {
    &FRAME_SIZES[pc % FRAME_SIZES.len()]
}

pub fn learn_frame_size(pc: usize, words: u32) {
    if words >> SIZE_BITS == 0 {
        frame_size(pc).store(pc << SIZE_BITS | words as usize, Relaxed);
    }
}

pub fn forget_frame_sizes() {
    FRAME_SIZES.iter().filter(|entry| entry.load(Relaxed) != 0).for_each(|entry| entry.store(0, Relaxed));
}

/// Stands for a site.
#[derive(Clone, Copy)]
pub struct SiteHash {
    hash: u64,
    /// It stays out of the hash, so that the entry can be loaded without waiting for it.
    seed: u64,
}

impl SiteHash {
    /// Hashes a token and up to `depth` frames.
    #[inline(always)]
    pub fn new(caller: Caller, token: u64, depth: usize) -> Self {
        let mut frame = caller.cursor();
        let mut hash = Self::of_token(token).with(frame.pc);
        for _ in 1..depth {
            let Some(outer) = frame.step(Rule::at(frame.pc)) else { break };
            (frame, hash) = (outer, hash.with(outer.pc));
        }
        hash
    }

    /// The same in a third of the instructions, if each frame has a fixed size that was learned lately.
    #[inline(always)]
    pub fn by_frame_sizes(caller: Caller, token: u64, depth: usize) -> Option<Self> {
        let (mut place, mut pc) = (caller.sp, caller.cursor().pc);
        let mut hash = Self::of_token(token).with(pc);
        for _ in 1..depth {
            let words = frame_size(pc).load(Relaxed) ^ (pc << SIZE_BITS);
            if words >> SIZE_BITS != 0 {
                return None;
            }
            place += words * 8;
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
    fn entry(self) -> &'static AtomicU64 {
        &ENTRIES[(self.hash >> (64 - ENTRIES_BITS)) as usize]
    }

    #[inline(always)]
    fn tag(self) -> u64 {
        (self.hash << ENTRIES_BITS ^ self.seed) & !(2 * COLD - 1)
    }

    /// The site, if it was remembered as a hot one.
    #[inline(always)]
    pub fn hot_site(self) -> Option<Path> {
        Path::from_bits(self.entry().load(Relaxed) ^ self.tag())
    }

    pub fn site(self) -> Option<Path> {
        Path::from_bits((self.entry().load(Relaxed) ^ self.tag()) & !COLD).filter(|&site| site != Path::ROOT)
    }

    pub fn remember(self, site: Path, is_hot: bool) {
        let entry = self.tag() | if is_hot { 0 } else { COLD } | site.bits();
        // A needless write would take the line from other processors.
        if self.entry().load(Relaxed) != entry {
            self.entry().store(entry, Relaxed);
        }
    }
}
