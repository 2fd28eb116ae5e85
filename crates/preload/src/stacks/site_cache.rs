//! The sites that were met lately. Finding a site in the depot is a long chain of loads that miss the processor's cache;
//! here it is one, by a hash of the site's frames. Each entry is one word, so threads and signal handlers share them.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Caller, Cursor, Path, Rule};

const ENTRIES_BITS: u32 = 15;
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

/// Stands for a site.
#[derive(Clone, Copy)]
pub struct SiteHash {
    hash: u64,
    /// It stays out of the hash, so that the entry can be loaded without waiting for it.
    seed: u64,
}

impl SiteHash {
    /// Hashes a token and up to `depth` frames.
    pub fn new(caller: Caller, token: u64, depth: usize) -> Self {
        caller.cursor().frames().take(depth).fold(Self::of_token(token), Self::with)
    }

    /// The usual case of [`SiteHash::new`], which calls no function.
    #[inline(always)]
    pub fn try_new(caller: Caller, token: u64, depth: usize) -> Option<Self> {
        let mut frame = caller.cursor();
        let mut hash = Self::of_token(token).with(frame);
        for _ in 1..depth {
            frame = frame.step_plainly(Rule::cached(frame.pc)?)?;
            hash = hash.with(frame);
        }
        Some(hash)
    }

    #[inline(always)]
    fn of_token(token: u64) -> Self {
        Self { hash: token.wrapping_mul(MIXER), seed: seed(token).load(Relaxed) }
    }

    #[inline(always)]
    fn with(self, frame: Cursor) -> Self {
        Self { hash: (self.hash ^ frame.pc as u64).wrapping_mul(MIXER), ..self }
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
