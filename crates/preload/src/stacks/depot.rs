//! Every recorded stack, as paths in one tree that only grows and takes no lock.
//!
//! A node's children form a search tree on the bits of their keys' hashes, so there is no table to resize, and finding
//! a path that exists writes nothing. The same tree serves as the library's lock-free map and string table.

use alloc::vec::Vec;
use core::hash::{BuildHasher, Hash};
use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use seamsan_heap::layout::{SCRATCH, TABLES};
use seamsan_heap::{MAX_STACK, Region, StackId};

use super::key::Key;
use crate::modules::Module;

/// Half a gibibyte of nodes. Past it, new stacks are cut short.
const MAX_NODES: u32 = 1 << Path::BITS;

#[repr(C, align(32))]
pub struct Node {
    key: AtomicU64,
    children: AtomicU32,
    siblings: [AtomicU32; 2],
    parent: AtomicU32,
    /// A site's history; a table's value; or for a child of the root, how to unwind from its frame.
    pub words: [AtomicU32; 2],
}

/// A path from the root.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(u32);

static REGION: Region = Region::new();
static USED: AtomicU32 = AtomicU32::new(0);
static ROOT_CHILDREN: [AtomicU32; 1 << ROOT_BITS] = [const { AtomicU32::new(0) }; _];
const ROOT_BITS: u32 = 16;

impl Path {
    pub const ROOT: Self = Self(0);
    pub const BITS: u32 = MAX_STACK.ilog2();

    pub(super) fn bits(self) -> u64 {
        self.0.into()
    }

    /// Undoes [`Path::bits`]. None if a higher bit is set.
    #[inline(always)]
    pub(super) fn from_bits(bits: u64) -> Option<Self> {
        (bits < MAX_NODES.into()).then_some(Self(bits as u32))
    }

    /// For an id that [`Path::id`] gave.
    pub fn from_id(id: StackId) -> Self {
        Self(id.checked_sub(1).filter(|&index| index <= USED.load(Acquire)).unwrap_or(0))
    }

    /// Never zero, which the heap keeps for itself.
    #[inline(always)]
    pub fn id(self) -> StackId {
        self.0 + 1
    }

    /// The last node. The root has none.
    #[inline(always)]
    pub fn node(self) -> &'static Node {
        // SAFETY: a path is an index that `insert` mapped for good. Nodes hold only atomics, for which zero is valid.
        unsafe { &*(TABLES.start as *const Node).add(self.0 as usize) }
    }

    /// This path with one more key. None if the depot is full.
    #[inline(always)]
    pub fn child(self, key: Key) -> Option<Self> {
        let spread = |bits: u64| bits.wrapping_mul(super::MIXER);
        let link = if self == Self::ROOT {
            &ROOT_CHILDREN[(spread(key.neighbourhood()) >> (64 - ROOT_BITS)) as usize]
        } else {
            &self.node().children
        };
        let first = Self(link.load(Acquire));
        if first != Self::ROOT && first.node().key.load(Relaxed) == key.bits() {
            return Some(first);
        }
        self.search(link, key, spread(key.bits()) << ROOT_BITS)
    }

    fn search(self, mut link: &'static AtomicU32, key: Key, mut hash: u64) -> Option<Self> {
        loop {
            let found = match link.load(Acquire) {
                0 => self.insert(link, key)?,
                index => Self(index),
            };
            if found.node().key.load(Relaxed) == key.bits() {
                return Some(found);
            }
            link = &found.node().siblings[(hash >> 63) as usize];
            hash = hash.rotate_left(1);
        }
    }

    /// Hangs a new node on an empty link, and returns what is there afterwards: another thread may have been first.
    #[cold]
    fn insert(self, link: &AtomicU32, key: Key) -> Option<Self> {
        let grow = |used: u32| {
            let fits =
                used + 2 < MAX_NODES && REGION.ensure(TABLES.start, (used as usize + 2) * size_of::<Node>(), true);
            fits.then_some(used + 1)
        };
        let new = Self(USED.fetch_update(AcqRel, Acquire, grow).ok()? + 1);
        new.node().key.store(key.bits(), Relaxed);
        new.node().parent.store(self.0, Relaxed);
        Some(link.compare_exchange(0, new.0, AcqRel, Acquire).map_or_else(Self, |_| new))
    }

    /// As [`Path::child`], but a full depot leaves the path as it is.
    #[inline(always)]
    pub fn with(self, key: Key) -> Self {
        self.child(key).unwrap_or(self)
    }

    /// This path and each shorter one, but for the root.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        let parent = |path: &Self| (*path != Self::ROOT).then(|| Self(path.node().parent.load(Relaxed)));
        core::iter::successors(Some(self), parent).filter(|&path| path != Self::ROOT)
    }

    /// The nodes from the last to the first.
    pub fn nodes(self) -> impl Iterator<Item = &'static Node> {
        self.ancestors().map(Self::node)
    }
}

impl Node {
    pub fn key(&self) -> Key {
        Key::from_bits(self.key.load(Relaxed))
    }
}

/// The rest is kept for sites, and for the stacks of bad accesses.
pub fn is_nearly_full() -> bool {
    USED.load(Relaxed) > MAX_NODES / 8 * 7
}

fn all_nodes() -> impl Iterator<Item = &'static Node> {
    (1..=USED.load(Acquire)).map(|index| Path(index).node())
}

/// Ties the module's frames to the module, since another may be loaded at its addresses.
pub fn module_unloaded(module: &Module) {
    super::forget_cached_sites(0..u64::MAX);
    super::Rule::forget_cached();
    for node in all_nodes() {
        if let Some(address) = node.key().return_address().filter(|address| module.range.contains(&(address - 1))) {
            node.key.store(Key::unloaded(module.index, address - module.bias).bits(), Relaxed);
        }
    }
}

/// Undoes [`module_unloaded`] for a module that is back where it was, so that reloading does not grow the depot.
pub fn module_reloaded(module: &Module) {
    for node in all_nodes() {
        if let Some((_, offset)) = node.key().as_unloaded().filter(|&(index, _)| index == module.index) {
            node.key.store(Key::native(module.bias + offset).bits(), Relaxed);
        }
    }
}

/// The maps that live in the depot.
#[derive(Clone, Copy)]
pub enum Table {
    Texts,
    Notices,
    LinkMaps,
    Incidents,
    /// For runtimes, keyed by the addresses of their own objects.
    RuntimeObjects,
}

/// The value for a key of up to 53 bits. It starts as zero.
#[inline]
pub fn value(table: Table, key: u64) -> Option<&'static AtomicU32> {
    Some(&Path::ROOT.child(Key::table(table as u64, key))?.node().words[0])
}

pub fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Bytes that are kept for good, once for each content. Never zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Text(u32);

impl Text {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let known = value(Table::Texts, hash(bytes))?;
        if known.load(Acquire) == 0 {
            let copy: Vec<u8> = [&(bytes.len() as u32).to_ne_bytes(), bytes].concat();
            let id = u32::try_from((copy.as_ptr() as usize - SCRATCH.start) / 16).ok()?;
            if known.compare_exchange(0, id, AcqRel, Acquire).is_ok() {
                core::mem::forget(copy);
            }
        }
        Some(Self(known.load(Acquire)))
    }

    pub fn id(self) -> u32 {
        self.0
    }

    /// # Safety
    /// The id must come from [`Text::id`].
    pub unsafe fn from_id(id: u32) -> Self {
        Self(id)
    }

    pub fn bytes(self) -> &'static [u8] {
        let start = SCRATCH.start + self.0 as usize * 16;
        // SAFETY: the id names a block that `new` left allocated, which starts with the length.
        unsafe { core::slice::from_raw_parts((start + 4) as *const u8, *(start as *const u32) as usize) }
    }
}
