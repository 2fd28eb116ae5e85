//! Fills new blocks, so that a program which reads what it never set does not get zeros by luck.

use alloc::boxed::Box;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_heap::{Block, CANARY, guarded, junk, layout};
use seamsan_platform::memory::read_array;
use seamsan_platform::sys;
use seamsan_policy::Authors;
use seamsan_process::stacks::{self, Path};
use seamsan_process::tables::{Table, hash};
use seamsan_process::{modules, run};
use seamsan_wire::{Fill, Frame, MAX_FILLED_SITES, Message, Pattern};

use crate::{incidents, mode, thread};

/// What a default run fills of a block that is not small and guarded. More would cost its size, and its untouched pages.
const CHEAP: usize = 1024;
/// From this size on, one system call costs less than the faults of fresh pages.
const MANY_PAGES: usize = 3 * layout::MIN_PAGE;
/// Programs reserve far more than they use.
const MOST: usize = 256 << 20;

/// For each site, its lasting number with the lowest bit set.
static NUMBERS: Table<1024> = Table::new();

/// Fills a part of the live block at `start`. `whole_stack` is that of the call.
pub fn fill(start: usize, part: Range<usize>, whole_stack: impl FnOnce(Path) -> Path) {
    let Some(fill) = mode::fill() else {
        let is_whole = layout::GUARDED.contains(&start) && part.end <= guarded::MAX_SMALL;
        let end = if is_whole { part.end } else { part.end.min(part.start + CHEAP) };
        if end - part.start > MANY_PAGES {
            sys::prepare_to_write(start + part.start..start + end);
        }
        return write(start, part.start..end, junk::word_for(start));
    };
    let end = part.end.min(part.start + MOST);
    let chosen_end = if is_chosen(fill, start, whole_stack) { fill.length.clamp(part.start, end) } else { part.start };
    let chosen = part.start..chosen_end;
    match fill.pattern {
        Pattern::Zeros => write(start, chosen, 0),
        Pattern::Ones => write(start, chosen, u64::from_ne_bytes([1; 8])),
        Pattern::Junk => write(start, chosen, junk::word_for(start)),
        Pattern::Bait(_) => write(start, chosen, u64::from_ne_bytes([CANARY; 8])),
        Pattern::Noise(seed) => write_noise(start, chosen, seed),
    }
    write(start, chosen_end..end, 0);
}

/// The noise depends on the block's number within its site, so it stays the same when a hunt fills fewer sites.
fn write_noise(start: usize, part: Range<usize>, seed: u64) {
    static BLOCKS_FILLED: Table<1024> = Table::new();
    let block = seamsan_heap::live_block_at(start).filter(|_| !part.is_empty());
    let Some(count) = block.and_then(|block| BLOCKS_FILLED.value(site_of(&block).id().into())) else { return };
    let seed = hash((seed, count.fetch_add(1, Relaxed)));
    for word in (part.start / 8 * 8..part.end).step_by(8) {
        write(start, word.max(part.start)..part.end.min(word + 8), hash((seed, word)));
    }
}

/// The word lies at each multiple of eight from the block's start.
fn write(start: usize, part: Range<usize>, word: u64) {
    // SAFETY: the part lies in a live block, and the program has not been given it yet.
    let bytes = unsafe { core::slice::from_raw_parts_mut((start + part.start) as *mut u8, part.len()) };
    let pattern = word.rotate_right(part.start as u32 % 8 * 8).to_le_bytes();
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(pattern);
    rest.iter_mut().zip(pattern).for_each(|(place, byte)| *place = byte);
}

fn site_of(block: &Block) -> Path {
    stacks::site_of(Path::from_id(block.alloc_stack))
}

fn is_chosen(fill: &Fill, start: usize, whole_stack: impl FnOnce(Path) -> Path) -> bool {
    static TOLD: AtomicUsize = AtomicUsize::new(0);
    let Some(sites) = &fill.sites else { return true };
    let block = seamsan_heap::live_block_at(start).filter(|_| !thread::current().is_in_checker());
    let Some((block, known)) = block.and_then(|it| Some((it, NUMBERS.value(site_of(&it).id().into())?))) else {
        return false;
    };
    if known.load(Relaxed) == 0 {
        let site = thread::current().in_checker(|| lasting_number(site_of(&block)));
        known.store(site, Relaxed);
        if sites.contains(&site.into()) && TOLD.fetch_add(1, Relaxed) < MAX_FILLED_SITES {
            let block = Block { alloc_stack: whole_stack(site_of(&block)).id(), ..block };
            thread::current()
                .in_checker(|| run::ask(&Message::Filled { site, block: Box::new(incidents::describe_block(&block)) }));
        }
    }
    sites.contains(&known.load(Relaxed).into())
}

/// It depends on no address and no folder, so it is the same in the next run.
fn lasting_number(site: Path) -> u32 {
    let name_of = |id| modules::loaded().find(|module| module.id == id).map(|module| module.file_name());
    let add = |sum: u64, frame: &Frame| match frame {
        Frame::Native { module, offset, .. } => hash((sum, name_of(*module), offset)),
        Frame::Managed(frame) => hash((sum, &frame.function, frame.line)),
        Frame::Generated { .. } => sum,
    };
    // The likeliest sites come first, so that a search by halves is soon among few.
    let Authors { own_native, own_line, library, .. } = stacks::authors_of(site);
    let rank = [own_native, own_line && library, library, true].into_iter().position(|is_so| is_so).unwrap_or(0);
    (rank as u32) << (u32::BITS - 2) | stacks::describe(site).frames.iter().fold(0, add) as u32 >> 2 | 1
}

/// The block whose bait a read takes.
#[inline(always)]
pub fn baited_block(address: usize, length: usize) -> Option<Block> {
    let Fill { pattern: Pattern::Bait(offset), sites: Some(sites), .. } = mode::fill()? else { return None };
    let block = seamsan_heap::live_block_at(address)?;
    let bait = block.start + offset;
    let is_chosen =
        || NUMBERS.value(site_of(&block).id().into()).is_some_and(|site| sites.contains(&site.load(Relaxed).into()));
    (bait.wrapping_sub(address) < length && read_array(bait) == [CANARY] && is_chosen()).then_some(block)
}
