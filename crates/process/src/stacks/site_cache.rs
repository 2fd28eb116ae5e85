//! The sites that were met lately. Finding a site in the depot is a long chain of loads that miss the processor's cache;
//! here it is one, by a hash of the site's frames. Each entry is one word, so threads and signal handlers share them.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_policy::Class;
use seamsan_stacks::{MIXER, Path};

use super::Site;

/// A quarter of a mebibyte, which a processor's second cache holds.
const ENTRIES_BITS: u32 = 15;
/// A site may lie in any entry of one cache line. The usual case looks at just one of them, which is its home.
const WAYS: usize = 8;
/// An entry holds the rest of the hash, above this flag for a site that is not busy, the class and the site.
const COLD: u64 = 4 << Path::BITS;
/// So many neighbouring tokens share a seed.
const TOKENS_PER_SEED: u64 = 4096;

/// Code that dies takes this share of all sites out of the table, and imports end thousands of modules and classes.
const SEED_COUNT: usize = 1024;
/// The low bits of a token, by which [`forget_cached_sites`] finds it.
pub const TOKEN_CODE_BITS: u32 = (TOKENS_PER_SEED * SEED_COUNT as u64).ilog2();

#[repr(align(64))]
struct Entries([AtomicU64; 1 << ENTRIES_BITS]);

static ENTRIES: Entries = Entries([const { AtomicU64::new(0) }; _]);
/// Changing a seed changes its tokens' tags, so their entries are found no more.
static SEEDS: [AtomicU64; SEED_COUNT] = [const { AtomicU64::new(0) }; _];

/// A site with its class, as an entry holds them.
#[derive(Clone, Copy)]
pub struct Classed(u32);

impl Classed {
    #[inline(always)]
    pub fn new(path: Path, class: Class) -> Self {
        Self((class as u32) << Path::BITS | path.bits() as u32)
    }

    #[inline(always)]
    fn from_bits(bits: u64) -> Option<Self> {
        (bits < COLD).then_some(Self(bits as u32))
    }

    #[inline(always)]
    pub fn path(self) -> Path {
        Path::from_bits(u64::from(self.0) % (1 << Path::BITS)).unwrap_or(Path::ROOT)
    }

    #[inline(always)]
    pub fn class(self) -> Class {
        Class::ALL[(self.0 >> Path::BITS) as usize % Class::ALL.len()]
    }
}

/// Has each site asked again whether it is busy, but for routine ones.
pub fn forget_busy_sites() {
    for entry in &ENTRIES.0 {
        let bits = entry.load(Relaxed);
        if bits & COLD == 0 && (bits % COLD) >> Path::BITS != Class::Routine as u64 {
            entry.fetch_or(COLD, Relaxed);
        }
    }
}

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
    /// Hashes the path that a site starts with, a token, and how many frames are inner ones. The frames follow by [`SiteHash::with`].
    #[inline(always)]
    pub fn new(first: Path, token: u64, depth: usize) -> Self {
        Self {
            hash: token.wrapping_mul(MIXER) ^ (first.bits() << 3 | depth as u64).rotate_right(Path::BITS + 3),
            seed: seed(token).load(Relaxed),
        }
    }

    #[inline(always)]
    pub fn with(self, pc: usize) -> Self {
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

    /// The site, if it is at home and was remembered as a busy one.
    #[inline(always)]
    pub fn busy_site(self) -> Option<Classed> {
        Classed::from_bits(ENTRIES.0[self.home()].load(Relaxed) ^ self.tag())
    }

    /// The site, from the table or else from `find`. A busy one ends up at home.
    #[inline(always)]
    pub fn site(self, find: impl FnOnce() -> Path, class_if_busy: impl FnOnce(Path) -> Option<Class>) -> Site {
        if let Some(site) = self.busy_site() {
            return Site { path: site.path(), busy: Some(site.class()) };
        }
        let known = |entry: &'static AtomicU64| {
            let bits = entry.load(Relaxed) ^ self.tag();
            let site = Classed::from_bits(bits & !COLD).filter(|site| site.path() != Path::ROOT)?;
            Some((entry, site.path(), (bits & COLD == 0).then_some(site.class())))
        };
        let (entry, path, was_busy) =
            self.line().iter().find_map(known).unwrap_or_else(|| (self.victim(), find(), None));
        let busy = was_busy.or_else(|| class_if_busy(path));
        let mut left = self.tag() | path.bits() | busy.map_or(COLD, |class| (class as u64) << Path::BITS);
        let home = &ENTRIES.0[self.home()];
        if busy.is_some() && !core::ptr::eq(entry, home) {
            // Threads that race may lose or double an entry, which only costs time.
            let displaced = home.load(Relaxed);
            home.store(core::mem::replace(&mut left, displaced), Relaxed);
        }
        // A needless write would take the line from other processors.
        if entry.load(Relaxed) != left {
            entry.store(left, Relaxed);
        }
        Site { path, busy }
    }

    /// An empty entry, or else any. It depends on what the line holds, so that two sites do not always pick the same.
    fn victim(self) -> &'static AtomicU64 {
        let line = self.line();
        let mix = line.iter().fold(self.hash, |mix, entry| mix ^ entry.load(Relaxed));
        line.iter().find(|entry| entry.load(Relaxed) == 0).unwrap_or(&line[(mix >> 32) as usize % WAYS])
    }
}
