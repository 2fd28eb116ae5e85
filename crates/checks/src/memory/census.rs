//! Adds up the live memory by site. It reads the heap's records, so allocations pay nothing for it.

use alloc::collections::BTreeMap;
use alloc::{vec, vec::Vec};
use core::ops::Range;

use seamsan_heap::layout::page_size;
use seamsan_heap::{Block, StackId};
use seamsan_process::run;
use seamsan_process::stacks::{self, Path};
use seamsan_process::tables::hash;
use seamsan_wire::memory::{Census, Held};

use crate::leaks::roots::PageMap;
use crate::mappings::{self, Mapping};
use crate::{incidents, production};

/// Of a class with more slots, only so many are read. That bounds the pause at a few milliseconds for each.
const MAX_SLOTS: usize = 1 << 20;
/// The table keeps the stacks with the most bytes. Each has a choice of a few entries.
const BUCKETS: usize = 2048;
const WAYS: usize = 4;
const MAX_SITES: usize = 128;
/// The unused part of a smaller block is less than the rule for growth notices.
const LARGE: usize = 1 << 20;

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

struct SiteTotals {
    held: Held,
    /// The best so far has a whole stack, and then the most bytes.
    merit: (bool, u64),
    sample: Sample,
}

pub struct Count {
    sites: BTreeMap<u32, SiteTotals>,
    heap_bytes: u64,
    mapped_bytes: u64,
    /// How many records were read.
    pub records: usize,
}

pub fn site_of(block: &Block) -> u32 {
    stacks::site_of(Path::from_id(block.alloc_stack)).id()
}

pub fn take() -> Count {
    let (mut table, mut heap_bytes) = (vec![[Entry::default(); WAYS]; BUCKETS], 0);
    let mut large_blocks = Vec::new();
    let records = seamsan_heap::count_live(MAX_SLOTS, |block, weight| {
        let weight = weight * production::weight(block.size);
        if block.size >= LARGE {
            large_blocks.push((block.alloc_stack, block.start..block.end()));
        }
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
    let mut count = Count { sites: BTreeMap::new(), heap_bytes, mapped_bytes: 0, records: records + BUCKETS * WAYS };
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
    if run::settings().profiles && !large_blocks.is_empty() {
        count.find_unused(large_blocks);
    }
    count
}

impl Count {
    fn add(&mut self, held: Held, is_whole: bool, sample: Sample) {
        let merit = (is_whole, held.bytes);
        let Some(known) = self.sites.get_mut(&held.site) else {
            self.sites.insert(held.site, SiteTotals { held, merit, sample });
            return;
        };
        (known.held.bytes, known.held.blocks) = (known.held.bytes + held.bytes, known.held.blocks + held.blocks);
        if merit > known.merit {
            (known.merit, known.sample) = (merit, sample);
        }
    }

    /// An arena or a vector doubles now and then. Only its pages show whether it goes on filling in between.
    fn find_unused(&mut self, mut blocks: Vec<(StackId, Range<usize>)>) {
        blocks.sort_unstable_by_key(|(_, range)| (range.len(), range.start));
        let largest_by_site: BTreeMap<_, _> =
            blocks.into_iter().map(|(stack, range)| (stacks::site_of(Path::from_id(stack)).id(), range)).collect();
        let mut pages = PageMap::open();
        for (site, range) in largest_by_site {
            let Some(site) = self.sites.get_mut(&site) else { continue };
            let mut unused = range.len();
            self.records += range.len() / page_size();
            pages.for_each_used(range, |part| unused -= part.len());
            site.held.unused = unused as u64;
        }
    }

    pub fn census(&self, work: u64) -> Census {
        let mut sites: Vec<_> = self.sites.values().map(|site| site.held).collect();
        sites.sort_unstable_by_key(|held| core::cmp::Reverse(held.bytes));
        sites.truncate(MAX_SITES);
        sites.iter_mut().for_each(|held| held.sets_up = stacks::authors_of(Path::from_id(held.site)).sets_up);
        Census { sites, heap_bytes: self.heap_bytes, mapped_bytes: self.mapped_bytes, work, is_setting_up: false }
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
