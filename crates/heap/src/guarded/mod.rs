//! The exact tier: each block has pages of its own against a guard page, at an address that is not used again until
//! all four tebibytes have been. A bad access faults at its instruction. Canaries cover the rest of the pages.

mod batches;
mod copies;
mod large;
mod small;
mod spans;

use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_platform::{memory, sys};

use crate::block::{CANARY, CANARY_WORD};
use crate::layout::{MIN_PAGE, page_ceil, page_floor, page_size};
use crate::{Allocation, Birth, Block, Damage, StackId};
pub use spans::is_forgotten;
pub(crate) use spans::{drain_touched, touch};

/// Blocks above this size get a mapping of their own, and their pages are recycled.
pub const MAX_SMALL: usize = small::MAX_PAGES * MIN_PAGE;
pub(crate) const CANARY_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub guard_before: bool,
    pub use_mprotect: bool,
    /// Open and fill the pages of the next small blocks in batches. That takes `process_madvise`, for which a strict
    /// seccomp filter may end the process.
    pub opens_ahead: bool,
    pub max_small_blocks: usize,
    pub max_mappings: usize,
}

static GUARD_BEFORE: AtomicBool = AtomicBool::new(false);
static USE_MPROTECT: AtomicBool = AtomicBool::new(false);
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);
static SMALL_BLOCKS: Budget = Budget::new();
static MAPPINGS: Budget = Budget::new();

/// Until this is called the budgets are zero and nothing can be guarded.
pub fn configure(options: Options) {
    GUARD_BEFORE.store(options.guard_before, Relaxed);
    USE_MPROTECT.store(options.use_mprotect, Relaxed);
    batches::allow(options.opens_ahead && !options.use_mprotect);
    SMALL_BLOCKS.limit.store(options.max_small_blocks, Relaxed);
    MAPPINGS.limit.store(options.max_mappings, Relaxed);
}

/// From now on so many bytes of recently freed blocks are kept, so that [`allow_access`] can put them back.
pub fn keep_freed_contents(bytes: usize) {
    KEPT_BYTES.store(bytes, Relaxed);
}

struct Budget {
    used: AtomicUsize,
    limit: AtomicUsize,
}

impl Budget {
    const fn new() -> Self {
        Self { used: AtomicUsize::new(0), limit: AtomicUsize::new(0) }
    }

    /// Threads that race may pass the limit by a little.
    fn has(&self, amount: usize) -> bool {
        self.used.load(Relaxed) + amount <= self.limit.load(Relaxed)
    }

    fn spend(&self, amount: usize) {
        self.used.fetch_add(amount, Relaxed);
    }

    fn refund(&self, amount: usize) {
        self.used.fetch_sub(amount, Relaxed);
    }
}

/// Why a block could not be guarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Mappings,
    /// The budget for the pages of small blocks.
    Memory,
    /// The kernel refused, or no range of addresses is left.
    Refused,
}

/// Allocates `size` bytes, at least one, as close to a guard page as `align` allows.
pub fn allocate(size: usize, align: usize, birth: Birth) -> Result<Allocation, Shortage> {
    if size > crate::layout::GUARDED.len() / 4 || align > 1 << 32 {
        return Err(Shortage::Refused);
    }
    let length = page_ceil(size);
    let (first_page, record, zeroed) =
        if size <= MAX_SMALL && align <= page_size() { small::take(length)? } else { large::take(length, align)? };
    let start = if GUARD_BEFORE.load(Relaxed) { first_page } else { (first_page + length - size) & !(align - 1) };
    // SAFETY: each range lies in the block's pages, which were just made writable.
    let fill = |range: Range<usize>, byte| unsafe { core::ptr::write_bytes(range.start as *mut u8, byte, range.len()) };
    // Only the nearest bytes are inspected later, but instrumented code tests any that it touches.
    let rest = [first_page..start, start + size..first_page + length];
    let marked = if crate::pooled::shadow::is_on() { rest } else { canaries(start, size) };
    for canary in marked {
        fill(canary, CANARY);
    }
    record.set_live(start, size, birth);
    Ok(Allocation { start, zeroed })
}

pub fn pages_of(block: &Block) -> Range<usize> {
    page_floor(block.start)..page_ceil(block.end())
}

fn canaries(start: usize, size: usize) -> [Range<usize>; 2] {
    let end = start + size;
    [page_floor(start).max(start - CANARY_BYTES)..start, end..page_ceil(end).min(end + CANARY_BYTES)]
}

/// Frees a live block. False if another thread has just done so.
pub fn free(block: &Block, stack: StackId) -> bool {
    let Some(span) = spans::at(block.start) else { return false };
    if !span.record_at(block.start).set_freed(stack) {
        return false;
    }
    copies::keep(block, KEPT_BYTES.load(Relaxed));
    if span.is_large() {
        large::release(span, pages_of(block));
    } else {
        small::release(span, pages_of(block));
    }
    true
}

/// A quick test that is true for a range inside one live block.
#[inline(always)]
pub(crate) fn holds(address: usize, length: usize) -> bool {
    spans::at(address).is_some_and(|span| span.record_at(address).holds(address, length))
}

pub(crate) fn find(address: usize) -> Option<Block> {
    let span = spans::at(address)?;
    let here = span.record_at(address).block();
    if here.is_some_and(|block| block.distance(address) == 0) {
        return here;
    }
    let next = span.record_at(address + page_size()).block();
    here.into_iter().chain(next).min_by_key(|block| block.distance(address))
}

pub(crate) fn set_epoch(block: &Block, epoch: u32) {
    if let Some(span) = spans::at(block.start) {
        span.record_at(block.start).set_epoch(epoch);
    }
}

pub(crate) fn for_each_block(visit: &mut impl FnMut(Block)) {
    spans::all().flat_map(|span| span.records.iter()).filter_map(spans::Record::block).for_each(visit);
}

pub(crate) fn inspect(block: &Block) -> Option<Damage> {
    if !block.is_live() {
        return None;
    }
    let [before, after] = canaries(block.start, block.size);
    let is_intact = |range: &Range<usize>| range.clone().step_by(8).all(|at| is_canary_word(at, range.end));
    if is_intact(&before) && is_intact(&after) {
        return None;
    }
    let overwritten = |range: Range<usize>| {
        // The program may have protected the pages; then the canary counts as intact.
        let mut bytes = [CANARY; CANARY_BYTES];
        memory::read_some(range.start, &mut bytes[..range.len()]);
        range.clone().filter(move |address| bytes[address - range.start] != CANARY)
    };
    let address = overwritten(after).next().or_else(|| overwritten(before).next_back())?;
    Some(Damage { block: *block, address })
}

pub(crate) fn mend(block: &Block) {
    // The program may have made the pages read-only after it wrote there.
    for range in canaries(block.start, block.size).into_iter().filter(|_| find(block.start) == Some(*block)) {
        // SAFETY: the range lies in a live block's pages, next to the block.
        unsafe { memory::write_some(range.start, &[CANARY; CANARY_BYTES][..range.len()]) };
    }
}

/// How many guarded blocks of up to [`MAX_SMALL`] are live.
pub fn live_small_blocks() -> usize {
    SMALL_BLOCKS.used.load(Relaxed)
}

/// The live block from which an index most likely led to an address that no block has had: the nearest before it.
pub fn live_block_before(address: usize) -> Option<Block> {
    let mut nearest: Option<Block> = None;
    spans::at(address)?;
    for_each_block(&mut |block| {
        if block.is_live() && block.start < address && nearest.is_none_or(|nearest| nearest.start < block.start) {
            nearest = Some(block);
        }
    });
    nearest
}

/// Whether the eight bytes from `address` hold the canary, as far as they lie before `end`.
fn is_canary_word(address: usize, end: usize) -> bool {
    // The word must not reach into the next page.
    let start = address.min(page_floor(address) + page_size() - 8);
    let bytes = (memory::peek(start) as u64 ^ CANARY_WORD) >> ((address - start) * 8);
    bytes << ((8 - (end - address).min(8)) * 8) == 0
}

/// Lets the program go on after a fault at `address`: opens that page, and a freed block's with what they held.
/// False for an address outside this tier.
pub fn allow_access(address: usize) -> bool {
    if !crate::layout::GUARDED.contains(&address) {
        return false;
    }
    let freed = find(address).filter(|block| !block.is_live() && pages_of(block).contains(&address));
    let pages = freed.as_ref().map_or(page_floor(address)..page_floor(address) + page_size(), pages_of);
    // SAFETY: the pages are this tier's, and this only adds access.
    let opened = unsafe {
        let _ = sys::advise(pages.clone(), sys::MADV_GUARD_REMOVE);
        sys::protect(pages.clone(), sys::READ_WRITE).or_else(|_| sys::map_at(pages, sys::READ_WRITE, 0)).is_ok()
    };
    if let Some(block) = freed.filter(|_| opened) {
        // SAFETY: its pages are writable now, and their addresses are not used again.
        unsafe { copies::restore(&block) };
    }
    opened
}
