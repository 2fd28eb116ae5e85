//! Follows everything that looks like a pointer, from the roots through the blocks.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_heap::layout::{BLOCKS, page_size};
use seamsan_heap::{Block, Epoch, Marks};
use seamsan_platform::arch::ADDRESS_MASK;
use seamsan_platform::memory;

use crate::runtimes::{Culprit, RUNTIMES, Surplus};

use super::counting;
use super::roots::{self, PageMap, Scanner};
use crate::world::StoppedThread;

/// Blocks have marks from a runtime's shutdown.
static ARE_MARKS_KEPT: AtomicBool = AtomicBool::new(false);

/// The lost blocks from one stack and epoch, less those to which other lost blocks point.
pub struct Lost {
    pub sample: Block,
    pub epoch: Epoch,
    pub count: u64,
    pub bytes: u64,
    pub indirect_bytes: u64,
    pub culprit: Option<Culprit>,
}

impl Lost {
    pub fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.indirect_bytes += other.indirect_bytes;
    }
}

#[derive(Default)]
struct Marker {
    page_copy: Vec<u8>,
    pending: Vec<Range<usize>>,
    /// Pointers whose blocks are on their way into the processor's cache.
    prefetched: VecDeque<usize>,
    /// The lost block from which the search started. A cycle must not mark it as reached.
    origin: usize,
    is_cycle: bool,
    reached_bytes: u64,
    /// What lies behind each lost block that a search has started from, if anything does.
    behind: BTreeMap<usize, u64>,
    /// None in the last scan, after which no number can become a pointer again.
    number_reader: Option<fn(usize) -> usize>,
}

impl Marker {
    fn new(is_last: bool) -> Self {
        // In production a runtime can't list its numbers, which are no blocks of the heap.
        let runtimes = RUNTIMES.all().filter(|_| !is_last || crate::production::is_on());
        Self { number_reader: runtimes.filter_map(|runtime| runtime.number_reader()).next(), ..Self::default() }
    }

    #[inline(always)]
    fn consider(&mut self, word: usize) {
        if BLOCKS.contains(&(word & ADDRESS_MASK)) {
            self.reach_soon(word & ADDRESS_MASK);
        } else if let Some(number) = self.number_reader.map(|read| read(word)).filter(|it| BLOCKS.contains(it)) {
            self.reach_soon(number);
        }
    }

    /// Most of a scan's time would go to waiting for each block's memory.
    fn reach_soon(&mut self, address: usize) {
        /// About as many loads as a core can have under way.
        const DEPTH: usize = 12;
        seamsan_heap::prefetch_block_at(address);
        self.prefetched.push_back(address);
        if self.prefetched.len() > DEPTH
            && let Some(oldest) = self.prefetched.pop_front()
        {
            self.reach(oldest);
        }
    }

    fn reach(&mut self, address: usize) {
        let Some(block) = seamsan_heap::live_block_at(address) else { return };
        if block.start == self.origin {
            self.is_cycle = true;
        } else if !block.marks.reached {
            seamsan_heap::set_marks(&block, Marks { reached: true, ..block.marks });
            self.reached_bytes += block.size as u64;
            if !block.marks.followed {
                self.follow_later(&block);
            } else {
                self.reached_bytes += self.behind.remove(&block.start).unwrap_or(0);
            }
        }
    }

    fn follow_later(&mut self, block: &Block) {
        match RUNTIMES.all().find_map(|runtime| runtime.weak_part(block)) {
            Some(weak) => self.pending.extend([block.start..weak.start, weak.end..block.end()]),
            None => self.pending.push(block.start..block.end()),
        }
    }

    fn scan_words(&mut self, range: Range<usize>) {
        (range.start..range.end.saturating_sub(7)).step_by(8).for_each(|address| self.consider(memory::peek(address)));
    }

    /// The range lies within one page, which the program may have protected. A copy of it can be searched with vector
    /// instructions.
    fn scan_page(&mut self, range: Range<usize>) {
        const STRIDE: usize = 128;
        let mut copy = core::mem::take(&mut self.page_copy);
        copy.resize(page_size(), 0);
        let length = memory::read_some(range.start, &mut copy[..range.len()]);
        for (bytes, start) in copy[..length].chunks(STRIDE).zip(range.step_by(STRIDE)) {
            // The high bits that all blocks share decide. Only if a word has them does the subtraction set the top bit.
            const SHARED: usize = ADDRESS_MASK & usize::MAX << ((BLOCKS.start ^ (BLOCKS.end - 1)).ilog2() + 1);
            let may_point = |word: &[u8; 8]| ((usize::from_ne_bytes(*word) ^ BLOCKS.start) & SHARED).wrapping_sub(1);
            let has_pointer = bytes.as_chunks().0.iter().fold(0, |any, word| any | may_point(word)) >> 63 != 0;
            if has_pointer || self.number_reader.is_some() {
                self.scan_words(start..start + bytes.len());
            }
        }
        self.page_copy = copy;
    }

    /// One for each epoch. What lies behind the blocks is lost with them.
    fn take_as_lost(
        &mut self,
        Surplus { starts, culprit }: Surplus,
        first_epoch: Epoch,
        pages: &mut PageMap,
    ) -> Vec<Lost> {
        let mut blocks: Vec<_> = starts.into_iter().filter_map(seamsan_heap::live_block_at).collect();
        blocks.retain(|block| block.epoch >= first_epoch);
        // A guarded block has a whole stack.
        blocks.sort_by_key(|block| (block.epoch, !block.guarded, block.alloc_stack));
        let lose = |blocks: &[Block]| {
            blocks.iter().for_each(|block| self.reach(block.start));
            self.reached_bytes = 0;
            self.finish(pages);
            let (sample, count, bytes) = (blocks[0], blocks.len() as u64, blocks.iter().map(|it| it.size as u64).sum());
            Lost {
                sample,
                epoch: sample.epoch,
                count,
                bytes,
                indirect_bytes: self.reached_bytes,
                culprit: culprit.clone(),
            }
        };
        blocks.chunk_by(|one, other| one.epoch == other.epoch).map(lose).collect()
    }

    fn scan(&mut self, range: Range<usize>, pages: &mut PageMap) {
        // `--align` may start a block at an odd address; its pointers are then as odd.
        if range.len() < page_size() / 8 || !range.start.is_multiple_of(8) && memory::read(range.start, &mut [0]) {
            self.scan_words(range);
        } else {
            pages.for_each_used(range, |part| self.scan_page(part));
        }
    }

    fn finish(&mut self, pages: &mut PageMap) {
        loop {
            if let Some(range) = self.pending.pop() {
                self.scan(range, pages);
            } else if let Some(address) = self.prefetched.pop_front() {
                self.reach(address);
            } else {
                return;
            }
        }
    }

    /// Marks what the roots lead to, and returns them.
    fn mark_from_roots(
        &mut self,
        caller: Scanner,
        threads: &[StoppedThread],
        pages: &mut PageMap,
    ) -> Result<Vec<Range<usize>>, &'static str> {
        let roots = roots::find(caller, threads)?;
        self.pending.extend(roots.iter().cloned());
        if ARE_MARKS_KEPT.load(Relaxed) {
            // They may point to newer blocks by now.
            seamsan_heap::for_each_block(|block| {
                if block.is_live() && block.marks.reached {
                    self.follow_later(&block);
                }
            });
        }
        for thread in threads.iter().chain([&StoppedThread::here(0)]) {
            thread.hidden_pointers.into_iter().for_each(|pointer| self.consider(pointer));
        }
        let (ignored, declared_roots) = crate::declared::all();
        for start in ignored {
            self.reach(start);
        }
        self.pending.extend(declared_roots);
        RUNTIMES.all().for_each(|runtime| runtime.leak_roots(&mut |word| self.consider(word)));
        self.finish(pages);
        Ok(roots)
    }
}

/// Other threads must be stopped. The next scan takes the blocks that can be reached now for roots.
pub fn mark_reachable(caller: Scanner, threads: &[StoppedThread]) -> Result<(), &'static str> {
    Marker::new(true).mark_from_roots(caller, threads, &mut PageMap::open())?;
    ARE_MARKS_KEPT.store(true, Relaxed);
    Ok(())
}

/// Other threads must be stopped. Blocks from before the first epoch count as reachable.
pub fn find_lost(
    caller: Scanner,
    threads: &[StoppedThread],
    first_epoch: Epoch,
    is_last: bool,
) -> Result<Vec<Lost>, &'static str> {
    let (mut marker, mut pages) = (Marker::new(is_last), PageMap::open());
    let roots = marker.mark_from_roots(caller, threads, &mut pages)?;

    let mut unreached = Vec::new();
    seamsan_heap::for_each_block(|block| {
        if block.is_live() && !block.marks.reached {
            if block.epoch < first_epoch || RUNTIMES.all().any(|runtime| runtime.keeps_alive(&block)) {
                marker.reach(block.start);
            } else {
                unreached.push((block.alloc_stack, block.start));
            }
        }
    });
    marker.finish(&mut pages);

    let mut count = |counts: &mut _| counting::count_pointers(&roots, counts);
    let surplus: Vec<_> = RUNTIMES.all().flat_map(|runtime| runtime.surplus(is_last, &mut count)).collect();
    let overcounted: Vec<_> =
        surplus.into_iter().flat_map(|it| marker.take_as_lost(it, first_epoch, &mut pages)).collect();
    // Of lost blocks that point to each other in a circle, the one with the oldest stack is reported.
    unreached.sort_unstable();
    let still_unreached = |start| seamsan_heap::live_block_at(start).filter(|block| !block.marks.reached);
    let mut leaders = Vec::new();
    for block in unreached.into_iter().filter_map(|(_, start)| still_unreached(start)) {
        seamsan_heap::set_marks(&block, Marks { followed: true, ..block.marks });
        (marker.origin, marker.is_cycle, marker.reached_bytes) = (block.start, false, 0);
        marker.follow_later(&block);
        marker.finish(&mut pages);
        marker.behind.extend((marker.reached_bytes > 0).then_some((block.start, marker.reached_bytes)));
        if !(marker.is_cycle && RUNTIMES.all().any(|runtime| runtime.collects_cycle(&block))) {
            leaders.push((block.start, marker.reached_bytes));
        }
    }

    let mut by_stack = BTreeMap::new();
    for (sample, indirect_bytes) in
        leaders.into_iter().filter_map(|(start, bytes)| Some((still_unreached(start)?, bytes)))
    {
        let epoch = sample.epoch;
        let lost = Lost { sample, epoch, count: 1, bytes: sample.size as u64, indirect_bytes, culprit: None };
        by_stack.entry((sample.alloc_stack, epoch)).and_modify(|known: &mut Lost| known.absorb(&lost)).or_insert(lost);
    }
    Ok(overcounted.into_iter().chain(by_stack.into_values()).collect())
}

/// Other threads must still be stopped.
pub fn clear_marks() {
    ARE_MARKS_KEPT.store(false, Relaxed);
    seamsan_heap::for_each_block(|block| {
        if block.is_live() && block.marks != Marks::default() {
            seamsan_heap::set_marks(&block, Marks::default());
        }
    });
}
