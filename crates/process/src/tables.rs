//! Collections that only grow and take no lock.

use alloc::{boxed::Box, vec::Vec};
use core::hash::{BuildHasher, Hash};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, fence};

use once_cell::race::OnceBox;
use seamsan_heap::layout::TABLES;
use seamsan_stacks::{MIXER, Nodes, Tree};

use crate::nodes::MappedNodes;

// SAFETY: the heap leaves this range to its user, and nothing else names it.
static ENTRIES: Tree<MappedNodes<{ TABLES.start }>> = Tree::new(unsafe { MappedNodes::new() });

pub fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// A map to numbers that start as zero. It takes any number of keys, and is fastest with up to `TREES`.
pub struct Table<const TREES: usize>([AtomicU32; TREES]);

impl<const TREES: usize> Table<TREES> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; _])
    }

    /// None if no memory is left for a new key.
    #[inline]
    pub fn value(&self, key: u64) -> Option<&'static AtomicU32> {
        let tree = &self.0[(key.wrapping_mul(MIXER) >> 48) as usize % TREES];
        Some(&ENTRIES.nodes.get(ENTRIES.find(tree, key, 0)?).words[0])
    }
}

/// Values that are kept for good, each under a number that is not zero.
pub struct Kept<T> {
    /// Room for eight million.
    chunks: [OnceBox<Vec<OnceBox<T>>>; 4096],
    count: AtomicU32,
}

const CHUNK: usize = 2048;

impl<T> Kept<T> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self { chunks: [const { OnceBox::new() }; _], count: AtomicU32::new(0) }
    }

    /// None if it is full.
    pub fn add(&self, value: T) -> Option<u32> {
        let number = self.count.fetch_update(Relaxed, Relaxed, |count| count.checked_add(1)).ok()? + 1;
        let new_chunk = || Box::new((0..CHUNK).map(|_| OnceBox::new()).collect());
        let chunk = self.chunks.get(number as usize / CHUNK)?.get_or_init(new_chunk);
        chunk[number as usize % CHUNK].set(Box::new(value)).ok()?;
        // The number may be passed on by a relaxed store.
        fence(Release);
        Some(number)
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        self.chunks.get(number as usize / CHUNK)?.get()?[number as usize % CHUNK].get()
    }
}

static TEXTS: Kept<Box<[u8]>> = Kept::new();

/// The number under which these bytes are kept, once for each content.
pub fn keep_text(bytes: &[u8]) -> Option<u32> {
    static NUMBERS: Table<1024> = Table::new();
    let known = NUMBERS.value(hash(bytes))?;
    if known.load(Acquire) == 0 {
        let _ = known.compare_exchange(0, TEXTS.add(bytes.into())?, AcqRel, Acquire);
    }
    Some(known.load(Acquire))
}

/// Empty for a number that [`keep_text`] never gave.
pub fn text(number: u32) -> &'static [u8] {
    TEXTS.get(number).map_or(&[], |text| text)
}
