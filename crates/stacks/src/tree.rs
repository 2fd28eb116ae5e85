//! Search trees that only grow and take no lock. Each branches on the bits of its keys' hashes, so there is nothing to
//! balance or resize, and finding a key that exists writes nothing.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

/// 2^64 divided by the golden ratio, which spreads neighbouring numbers evenly.
pub const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;

/// Adds a word to a hash, whose high bits are the best.
#[inline(always)]
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(MIXER)
}

/// Where such a hash belongs in a table, whose length is a power of two.
#[inline(always)]
pub fn table_index(hash: u64, length: usize) -> usize {
    (hash >> (u64::BITS - length.ilog2())) as usize
}

/// All zeros is a new node. A link is a node's number, or zero.
#[derive(Default)]
#[repr(C, align(32))]
pub struct Node {
    pub(crate) key: AtomicU64,
    pub(crate) children: AtomicU32,
    siblings: [AtomicU32; 2],
    pub(crate) parent: AtomicU32,
    /// For the tree's user.
    pub words: [AtomicU32; 2],
}

impl Node {
    pub const fn new() -> Self {
        const fn link() -> AtomicU32 {
            AtomicU32::new(0)
        }
        Self {
            key: AtomicU64::new(0),
            children: link(),
            siblings: [link(), link()],
            parent: link(),
            words: [link(), link()],
        }
    }
}

/// Where nodes lie. They never move.
pub trait Nodes {
    /// Makes sure of so many nodes. False if there is no room.
    fn reserve(&self, count: u32) -> bool;

    /// One of those.
    fn get(&self, number: u32) -> &Node;
}

/// Any number of trees, each hanging on a link that its user keeps.
pub struct Tree<N> {
    pub nodes: N,
    used: AtomicU32,
}

impl<N: Nodes> Tree<N> {
    pub const fn new(nodes: N) -> Self {
        Self { nodes, used: AtomicU32::new(0) }
    }

    /// The highest number in use.
    pub fn used(&self) -> u32 {
        self.used.load(Acquire)
    }

    /// The number of the node with this key, which is added if need be. None if there is no room.
    #[inline(always)]
    pub fn find(&self, link: &AtomicU32, key: u64, parent: u32) -> Option<u32> {
        match link.load(Acquire) {
            first @ 1.. if self.nodes.get(first).key.load(Relaxed) == key => Some(first),
            _ => self.search(link, key, parent),
        }
    }

    fn search<'a>(&'a self, mut link: &'a AtomicU32, key: u64, parent: u32) -> Option<u32> {
        // The highest bits may have chosen the link, and would lead all its keys the same way.
        let mut hash = key.wrapping_mul(MIXER).rotate_left(16);
        loop {
            let number = match link.load(Acquire) {
                0 => self.insert(link, key, parent)?,
                number => number,
            };
            let node = self.nodes.get(number);
            if node.key.load(Relaxed) == key {
                return Some(number);
            }
            link = &node.siblings[(hash >> 63) as usize];
            hash = hash.rotate_left(1);
        }
    }

    /// Hangs a new node on an empty link, and returns what is there afterwards: another thread may have been first.
    #[cold]
    fn insert(&self, link: &AtomicU32, key: u64, parent: u32) -> Option<u32> {
        let grow = |used: u32| self.nodes.reserve(used + 2).then_some(used + 1);
        let number = self.used.fetch_update(AcqRel, Acquire, grow).ok()? + 1;
        self.nodes.get(number).key.store(key, Relaxed);
        self.nodes.get(number).parent.store(parent, Relaxed);
        // Caches and records pass the number on by relaxed stores, and whoever reads one loads the node by it.
        fence(Release);
        Some(link.compare_exchange(0, number, AcqRel, Acquire).err().unwrap_or(number))
    }
}
