//! Adds up the live memory by site. It reads the heap's records, so allocations pay nothing for it.

use alloc::collections::BTreeMap;
use alloc::{vec, vec::Vec};

use seamsan_heap::{Block, StackId};
use seamsan_process::stacks::{self, Path};
use seamsan_process::tables::hash;
use seamsan_wire::memory::{Census, Held};

use crate::incidents;
use crate::mappings::{self, Mapping};

/// Of a class with more slots, only so many are read. That bounds the pause at a few milliseconds for each.
const MAX_SLOTS: usize = 1 << 20;
/// The table keeps the stacks with the most bytes. Each has a choice of a few entries.
const BUCKETS: usize = 2048;
const WAYS: usize = 4;
const MAX_SITES: usize = 128;

#[derive(Clone, Copy, Default)]
struct Entry {
    stack: StackId,
    blocks: u32,
    bytes: u64,
    sample: usize,
}

enum Sample {
    Block(usize),
    Mapping(Mapping),
}

struct Site {
    held: Held,
    /// The best so far has a whole stack, and then the most bytes.
    merit: (bool, u64),
    sample: Sample,
}

pub struct Count {
    sites: BTreeMap<u32, Site>,
    heap_bytes: u64,
    mapped_bytes: u64,
    /// How many records were read.
    pub work: usize,
}

pub fn site_of(block: &Block) -> u32 {
    stacks::site_of(Path::from_id(block.alloc_stack)).id()
}

pub fn take() -> Count {
    let (mut table, mut heap_bytes) = (vec![[Entry::default(); WAYS]; BUCKETS], 0);
    let work = seamsan_heap::count_live(MAX_SLOTS, |block, weight| {
        let (stack, bytes) = (block.alloc_stack, block.size as u64 * weight);
        heap_bytes += bytes;
        let bucket = &mut table[hash(stack) as usize % BUCKETS];
        if let Some(place) = bucket.iter().position(|entry| entry.stack == stack) {
            let entry = &mut bucket[place];
            (entry.blocks, entry.bytes) = (entry.blocks.saturating_add(weight as u32), entry.bytes + bytes);
            // So the search seldom goes past the first, and is easy to predict.
            if place != 0 {
                bucket.swap(0, place);
            }
        } else if let Some(least) = bucket.iter_mut().min_by_key(|entry| entry.bytes) {
            // A stack that keeps coming wears a lighter one down, and takes its place.
            match least.bytes.checked_sub(bytes) {
                Some(rest @ 1..) => least.bytes = rest,
                _ => *least = Entry { stack, blocks: weight as u32, bytes, sample: block.start },
            }
        }
    });
    let mut count = Count { sites: BTreeMap::new(), heap_bytes, mapped_bytes: 0, work: work + BUCKETS * WAYS };
    // Most entries are too light to matter.
    let least = heap_bytes / (BUCKETS * WAYS) as u64 / 4;
    for entry in table.as_flattened().iter().filter(|entry| entry.bytes > least) {
        let site = stacks::site_of(Path::from_id(entry.stack)).id();
        let held = Held { site, bytes: entry.bytes, blocks: entry.blocks.into(), ..Held::default() };
        count.add(held, site != entry.stack, Sample::Block(entry.sample));
    }
    for mapping in mappings::memory() {
        let (site, bytes) = (mapping.stack.id(), mapping.range.len() as u64);
        let held = Held { site, bytes, blocks: 1, maps: true, ..Held::default() };
        count.mapped_bytes += held.bytes;
        count.add(held, true, Sample::Mapping(mapping));
    }
    count
}

impl Count {
    fn add(&mut self, held: Held, is_whole: bool, sample: Sample) {
        let merit = (is_whole, held.bytes);
        let Some(known) = self.sites.get_mut(&held.site) else {
            self.sites.insert(held.site, Site { held, merit, sample });
            return;
        };
        (known.held.bytes, known.held.blocks) = (known.held.bytes + held.bytes, known.held.blocks + held.blocks);
        if merit > known.merit {
            (known.merit, known.sample) = (merit, sample);
        }
    }

    pub fn census(&self) -> Census {
        let mut sites: Vec<_> = self.sites.values().map(|site| site.held).collect();
        sites.sort_unstable_by_key(|held| core::cmp::Reverse(held.bytes));
        sites.truncate(MAX_SITES);
        sites.iter_mut().for_each(|held| held.sets_up = stacks::authors_of(Path::from_id(held.site)).sets_up);
        Census { sites, heap_bytes: self.heap_bytes, mapped_bytes: self.mapped_bytes }
    }

    /// One of a site's blocks, unless another thread has freed it since.
    pub fn describe(&self, site: u32) -> Option<seamsan_wire::Block> {
        match &self.sites.get(&site)?.sample {
            Sample::Mapping(mapping) => Some(mapping.describe()),
            &Sample::Block(start) => {
                let block = seamsan_heap::live_block_at(start).filter(|block| site_of(block) == site)?;
                Some(incidents::describe_block(&block))
            }
        }
    }
}
