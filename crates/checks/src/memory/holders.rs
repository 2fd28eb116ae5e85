//! Finds what keeps a site's blocks alive: the shortest paths to them from the roots, and where those part.
//!
//! Other threads go on meanwhile. That may break a path, which then only goes untold.

use alloc::collections::{BTreeMap, BinaryHeap, VecDeque};
use alloc::{vec, vec::Vec};
use core::ops::Range;

use seamsan_heap::layout::BLOCKS;
use seamsan_heap::live_block_at;
use seamsan_platform::arch::{ADDRESS_MASK, stack_pointer};
use seamsan_platform::memory::peek;
use seamsan_process::modules;
use seamsan_process::tables::hash;
use seamsan_wire::memory::{Holder, Root};

use super::census::site_of;
use super::paths::{Limits, describe, is_table};
use crate::families::{Family, Role};
use crate::leaks::roots::{self, PageMap, Scanner};
use crate::runtimes::RUNTIMES;

/// So many of a site's blocks vote on its holder. One that has a quarter of them then wins once in 1,700 searches.
const SAMPLES: usize = 32;
/// A search takes 40 bytes for each block, and is not made in a larger heap.
const MAX_BLOCKS: usize = 16 << 20;
const MAX_PATH: usize = 32;
/// So many steps from one group of roots come before the next group. A longer way most likely runs along a linked list,
/// from a stale pointer into its middle.
const HEAD_START: usize = 24;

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

    /// Each group of roots has a start on the later ones.
    fn search(&mut self, groups: [Vec<Range<usize>>; 3]) {
        let (mut pages, mut pending, mut to_tables) = (PageMap::open(), VecDeque::new(), Vec::new());
        for roots in groups {
            for root in roots {
                for_each_pointer(root, &mut pages, |pointer, target| {
                    // A stack often points straight into the table that is being filled. Its object says more.
                    if live_block_at(target).is_some_and(|block| is_table(&block)) {
                        to_tables.push((pointer, target));
                    } else {
                        self.follow(pointer, target, &mut pending);
                    }
                });
            }
            self.spread(&mut pending, &mut pages, HEAD_START);
        }
        for (pointer, target) in to_tables {
            self.follow(pointer, target, &mut pending);
        }
        self.spread(&mut pending, &mut pages, usize::MAX);
    }

    fn spread(&mut self, pending: &mut VecDeque<Range<usize>>, pages: &mut PageMap, steps: usize) {
        for _ in 0..steps {
            if pending.is_empty() {
                return;
            }
            for _ in 0..pending.len() {
                let range = pending.pop_front().unwrap_or_default();
                for_each_pointer(range, pages, |pointer, target| self.follow(pointer, target, pending));
            }
        }
    }

    #[inline]
    fn follow(&mut self, pointer: usize, target: usize, pending: &mut VecDeque<Range<usize>>) {
        let Some(block) = live_block_at(target) else { return };
        let Some(entry) = self.entry(block.start).filter(|entry| entry[0] == 0) else { return };
        let weak = RUNTIMES.all().find_map(|runtime| runtime.weak_part(&block)).unwrap_or(block.end()..block.end());
        // The head of a collector's list is a shorter way to some objects than their variables, and holds none.
        if weak.contains(&target) {
            return;
        }
        *entry = [block.start, pointer];
        if Family::by_number(block.family).role != Role::Buffer {
            pending
                .extend([block.start..weak.start, weak.end..block.end()].into_iter().filter(|part| !part.is_empty()));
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

/// Visits the address and the target of each word that may point to a block.
fn for_each_pointer(range: Range<usize>, pages: &mut PageMap, mut visit: impl FnMut(usize, usize)) {
    pages.for_each_used(range, |part| {
        for address in (part.start..part.end.saturating_sub(7)).step_by(8) {
            let target = peek(address) & ADDRESS_MASK;
            if BLOCKS.contains(&target) {
                visit(address, target);
            }
        }
    });
}

/// Some of each site's blocks, and the number of live blocks.
///
/// A hash picks them. If every n-th block were taken, all could lie in one of the containers that a line fills in turn.
fn samples_of(sites: &[u32]) -> (BTreeMap<u32, Vec<usize>>, usize) {
    let mut samples: BTreeMap<_, _> = sites.iter().map(|&site| (site, BinaryHeap::new())).collect();
    let mut count = 0;
    seamsan_heap::count_live(usize::MAX, |block, _| {
        count += 1;
        let Some(lowest) = samples.get_mut(&site_of(block)) else { return };
        let sample = (hash(block.start), block.start);
        if lowest.len() < SAMPLES {
            lowest.push(sample);
        } else if let Some(mut highest) = lowest.peek_mut().filter(|highest| sample < **highest) {
            *highest = sample;
        }
    });
    let starts = |lowest: BinaryHeap<_>| lowest.into_iter().map(|(_, start)| start).collect();
    (samples.into_iter().map(|(site, lowest)| (site, starts(lowest))).collect(), count)
}

/// `may_ask_runtimes` is false in a signal handler.
pub fn find(sites: &[u32], may_ask_runtimes: bool) -> BTreeMap<u32, Holder> {
    let (samples, count) = samples_of(sites);
    let roots = roots::find(Scanner::Called { live_stack: stack_pointer() }, &[]).ok().filter(|_| count <= MAX_BLOCKS);
    let Some(roots) = roots else { return BTreeMap::new() };
    let mut reached = Reached(vec![[0; 2]; (count + count / 4).next_power_of_two()]);
    // A global says more than a local variable, and both more than a stack, which may hold any block by chance.
    let is_global = |root: &Range<usize>| modules::known_at(root.start).is_some();
    let (globals, others): (Vec<_>, Vec<_>) = roots.into_iter().partition(is_global);
    let variables = RUNTIMES.all().flat_map(|runtime| runtime.variables()).collect();
    reached.search([globals, variables, others]);
    let limits = Limits::find();

    let holder = |(site, starts): (u32, Vec<usize>)| {
        let paths: Vec<_> = starts.iter().filter_map(|&start| reached.path_to(start, site)).collect();
        let mut holder = match common_part(&paths).filter(|_| 2 * paths.len() >= starts.len()) {
            Some(path) => describe(&path, starts.len() == 1, &limits),
            None => Holder { path: Vec::new(), root: Root::Nothing, limit: None },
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
