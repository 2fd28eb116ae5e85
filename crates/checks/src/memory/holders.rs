//! Finds what keeps a site's blocks alive: the shortest paths to them from the roots, and where those part.
//!
//! Other threads go on meanwhile. That may break a path, which then only goes untold.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::{vec, vec::Vec};
use core::ops::Range;

use seamsan_heap::layout::BLOCKS;
use seamsan_heap::{Block, live_block_at};
use seamsan_platform::arch::{ADDRESS_MASK, stack_pointer};
use seamsan_platform::memory::peek;
use seamsan_process::modules;
use seamsan_process::tables::hash;
use seamsan_wire::memory::{Holder, Link, Root};

use super::census::site_of;
use crate::families::{Family, Role};
use crate::incidents;
use crate::leaks::roots::{self, Caller, PageMap};
use crate::runtimes::RUNTIMES;

/// So many of a site's blocks vote on its holder, or up to twice as many.
const SAMPLES: usize = 16;
/// A search takes 40 bytes for each block, and is not made in a larger heap.
const MAX_BLOCKS: usize = 16 << 20;
const MAX_PATH: usize = 32;

/// For each block that was reached, its start and the address of the pointer that led to it.
struct Reached(Vec<[usize; 2]>);

impl Reached {
    fn entry(&mut self, start: usize) -> Option<&mut [usize; 2]> {
        /// Other threads may fill the table beyond what was planned.
        const MAX_PROBES: usize = 256;
        let mask = self.0.len() - 1;
        let mut places = (hash(start) as usize & mask..).take(MAX_PROBES).map(|place| place & mask);
        let place = places.find(|&place| [0, start].contains(&self.0[place][0]))?;
        Some(&mut self.0[place])
    }

    fn search(&mut self, roots: Vec<Range<usize>>, pages: &mut PageMap) {
        let mut pending = VecDeque::from(roots);
        while let Some(range) = pending.pop_front() {
            pages.for_each_used(range, |part| {
                for address in (part.start..part.end.saturating_sub(7)).step_by(8) {
                    let target = Some(peek(address) & ADDRESS_MASK).filter(|word| BLOCKS.contains(word));
                    if let Some(block) = target.and_then(live_block_at)
                        && let Some(entry) = self.entry(block.start).filter(|entry| entry[0] == 0)
                    {
                        *entry = [block.start, address];
                        pending.extend(parts_with_pointers(&block).into_iter().filter(|part| !part.is_empty()));
                    }
                }
            });
        }
    }

    /// The addresses of the pointers that lead to a block, from the root down, less those in the site's own blocks.
    fn path_to(&mut self, start: usize, site: u32) -> Option<VecDeque<usize>> {
        let (mut path, mut start) = (VecDeque::new(), start);
        for _ in 0..self.0.len() {
            let pointer = self.entry(start).filter(|entry| entry[0] != 0)?[1];
            let Some(block) = live_block_at(pointer) else {
                path.push_front(pointer);
                return Some(path);
            };
            if site_of(&block) != site {
                path.push_front(pointer);
                path.truncate(MAX_PATH);
            }
            start = block.start;
        }
        None
    }
}

fn parts_with_pointers(block: &Block) -> [Range<usize>; 2] {
    let all = block.start..block.end();
    let is_data = Family::by_number(block.family).role == Role::Buffer;
    let skipped = if is_data { Some(all.clone()) } else { RUNTIMES.all().find_map(|runtime| runtime.weak_part(block)) };
    skipped.map_or([all.clone(), 0..0], |skipped| [all.start..skipped.start, skipped.end..all.end])
}

/// Blocks from all over each site's addresses, and the number of live blocks.
fn samples_of(sites: &[u32]) -> (BTreeMap<u32, Vec<usize>>, usize) {
    let mut samples: BTreeMap<_, _> = sites.iter().map(|&site| (site, (Vec::new(), 0usize, 1))).collect();
    let mut count = 0;
    seamsan_heap::count_live(usize::MAX, |block, _| {
        count += 1;
        let Some((starts, seen, stride)) = samples.get_mut(&site_of(block)) else { return };
        starts.extend(seen.is_multiple_of(*stride).then_some(block.start));
        *seen += 1;
        if starts.len() == 2 * SAMPLES {
            (*starts, *stride) = (starts.iter().copied().step_by(2).collect(), *stride * 2);
        }
    });
    (samples.into_iter().map(|(site, (starts, ..))| (site, starts)).collect(), count)
}

/// `may_ask_runtimes` is false in a signal handler.
pub fn find(sites: &[u32], may_ask_runtimes: bool) -> BTreeMap<u32, Holder> {
    let (samples, count) = samples_of(sites);
    let roots = roots::find(Caller::Called { live_stack: stack_pointer() }, &[]).ok().filter(|_| count <= MAX_BLOCKS);
    let Some(roots) = roots else { return BTreeMap::new() };
    let mut reached = Reached(vec![[0; 2]; (count + count / 4).next_power_of_two()]);
    // A global says more than a stack does, which may hold any block by chance.
    let is_global = |root: &Range<usize>| modules::known_at(root.start).is_some();
    let (globals, others): (Vec<_>, Vec<_>) = roots.into_iter().partition(is_global);
    let mut pages = PageMap::open();
    [globals, others].into_iter().for_each(|roots| reached.search(roots, &mut pages));

    let holder = |(site, starts): (u32, Vec<usize>)| {
        let paths: Vec<_> = starts.iter().filter_map(|&start| reached.path_to(start, site)).collect();
        let mut holder = match common_part(&paths).filter(|_| 2 * paths.len() >= starts.len()) {
            Some(path) => describe(&path),
            None => Holder { path: Vec::new(), root: Root::Nothing },
        };
        if may_ask_runtimes && matches!(holder.root, Root::Other | Root::Nothing) {
            // A handle may stand for a block that holds the site's.
            let handles = paths.iter().filter_map(|path| live_block_at(peek(*path.front()?) & ADDRESS_MASK));
            let mut starts: Vec<_> = handles.map(|block| block.start).chain(starts).collect();
            starts.sort_unstable();
            starts.dedup();
            let managed = RUNTIMES.all().find_map(|runtime| runtime.holder_of(&starts));
            holder.root = managed.map_or(holder.root, Root::Managed);
        }
        (site, holder)
    };
    samples.into_iter().filter(|(_, starts)| !starts.is_empty()).map(holder).collect()
}

/// One of the paths, as far as most go through the same blocks.
fn common_part(paths: &[VecDeque<usize>]) -> Option<Vec<usize>> {
    let block_of = |pointer: &usize| live_block_at(*pointer).map(|block| block.start);
    let blocks: Vec<Vec<_>> = paths.iter().map(|path| path.iter().map(block_of).collect()).collect();
    let is_common = |block: &Option<usize>| 2 * blocks.iter().filter(|path| path.contains(block)).count() > paths.len();
    let length = |path: &Vec<Option<usize>>| path.iter().rposition(is_common).map_or(1, |last| last + 1);
    let (path, length) = paths.iter().zip(blocks.iter().map(length)).max_by_key(|&(_, length)| length)?;
    Some(path.iter().copied().take(length).collect())
}

fn describe(pointers: &[usize]) -> Holder {
    let link = |(index, &pointer): (usize, &usize)| {
        let block = live_block_at(pointer)?;
        // The last block holds each of the site's under a name of its own.
        let name = RUNTIMES.all().find_map(|runtime| runtime.name_of_pointer(&block, pointer));
        Some(Link { block: incidents::describe_block(&block), name: name.filter(|_| index + 1 < pointers.len()) })
    };
    let global =
        |module: &modules::Module| Root::Global { module: module.id, offset: (pointers[0] - module.bias) as u64 };
    Holder {
        path: pointers.iter().enumerate().rev().filter_map(link).collect(),
        root: modules::known_at(pointers[0]).map_or(Root::Other, global),
    }
}
