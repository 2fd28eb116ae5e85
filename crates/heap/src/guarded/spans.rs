//! The guarded range is handed out in spans as long as the reach of one table of the smallest pages. A span whose blocks are all freed
//! is unmapped, which returns its page table and its mappings; its records are kept for a while longer.

use alloc::boxed::Box;
use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicPtr, AtomicU32, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed, Release},
};

use seamsan_platform::arch::{ADDRESS_LIMIT, HUGE_PAGE};

use crate::block::STACK_BITS;
use crate::layout::{GUARDED, page_size};
use crate::{Birth, Block, Family, MAX_EPOCH, MAX_STACK, Marks, StackId, touched};

pub const SPAN: usize = HUGE_PAGE;
const FRACTION_BITS: u32 = 24;
const COUNT: usize = (GUARDED.end - GUARDED.start) / SPAN;

static TABLE: [AtomicPtr<Span>; COUNT] = [const { AtomicPtr::new(null_mut()) }; _];
/// How many table entries have been passed, over all rounds.
static CURSOR: AtomicUsize = AtomicUsize::new(0);
/// The records of half a million small blocks are kept, and of this many large ones.
static SMALL_HISTORY: History<2048> = History::new();
static LARGE_HISTORY: History<16384> = History::new();

#[derive(Default)]
pub struct Record {
    start: AtomicUsize,
    size: AtomicUsize,
    birth: AtomicU32,
    death: AtomicU32,
    epoch: AtomicU32,
}

impl Record {
    pub fn set_live(&self, start: usize, size: usize, birth: Birth) {
        self.start.store(start, Relaxed);
        self.size.store(size, Relaxed);
        self.epoch.store(birth.epoch, Relaxed);
        self.birth.store(birth.packed(), Release);
    }

    pub fn set_epoch(&self, epoch: u32) {
        self.epoch.store(epoch, Relaxed);
    }

    pub fn set_freed(&self, stack: StackId) -> bool {
        self.death.compare_exchange(0, stack, AcqRel, Acquire).is_ok()
    }

    #[inline(always)]
    pub fn holds(&self, address: usize, length: usize) -> bool {
        let is_live = self.birth.load(Acquire) != 0 && self.death.load(Acquire) == 0;
        let room = self.size.load(Relaxed).checked_sub(address.wrapping_sub(self.start.load(Relaxed)));
        is_live && room.is_some_and(|room| length <= room)
    }

    pub fn block(&self) -> Option<Block> {
        let (birth, death) = (self.birth.load(Acquire), self.death.load(Acquire));
        (birth != 0).then(|| Block {
            start: self.start.load(Relaxed),
            size: self.size.load(Relaxed),
            family: (birth >> STACK_BITS) as Family,
            alloc_stack: birth % MAX_STACK,
            free_stack: (death != 0).then_some(death),
            epoch: self.epoch.load(Relaxed) % MAX_EPOCH,
            marks: Marks::of(self.epoch.load(Relaxed)),
            guarded: true,
        })
    }
}

/// A guard page, then slots of equal size that each end in a guard page; or several spans' room for one large block.
///
/// It is never freed, since the look-up of a long dangling pointer may still be reading it. It is used again instead.
pub struct Span {
    start: AtomicUsize,
    end: AtomicUsize,
    stride: usize,
    /// A fraction, to spare a division.
    slots_per_page: usize,
    pub uses_mprotect: bool,
    pub records: Box<[Record]>,
    /// Slots that are live or not handed out yet.
    remaining: AtomicUsize,
    /// The next on its list of unused spans.
    below: AtomicUsize,
}

impl Span {
    pub fn range(&self) -> Range<usize> {
        self.start.load(Relaxed)..self.end.load(Relaxed)
    }

    pub fn is_large(&self) -> bool {
        self.records.len() == 1
    }

    pub fn slot_start(&self, index: usize) -> usize {
        self.range().start + page_size() + index * self.stride
    }

    #[inline(always)]
    pub fn record_at(&self, address: usize) -> &Record {
        if let [only] = &*self.records {
            return only;
        }
        let pages = address.saturating_sub(self.slot_start(0)) / page_size();
        let index = ((pages * self.slots_per_page) >> FRACTION_BITS).min(self.records.len() - 1);
        // SAFETY: `claim` gives each span at least one record.
        unsafe { self.records.get_unchecked(index) }
    }

    /// Counts a slot as done with. True for the last: then the caller unmaps the span and calls [`retire`].
    pub fn finish_slots(&self, count: usize) -> bool {
        self.remaining.fetch_sub(count, AcqRel) == count
    }

    fn entries(&self) -> &'static [AtomicPtr<Span>] {
        let [start, end] = [self.range().start, self.range().end].map(|address| (address - GUARDED.start) / SPAN);
        TABLE.get(start..end).unwrap_or_default()
    }
}

#[inline(always)]
fn load(entry: &AtomicPtr<Span>) -> Option<&'static Span> {
    // SAFETY: an entry is null or points to a span, and those are never freed.
    unsafe { entry.load(Acquire).as_ref() }
}

#[inline(always)]
pub fn at(address: usize) -> Option<&'static Span> {
    load(TABLE.get(address.wrapping_sub(GUARDED.start) / SPAN)?)
}

/// Whether an address was handed out so long ago that the records of its blocks are gone.
pub fn is_forgotten(address: usize) -> bool {
    address.wrapping_sub(GUARDED.start) / SPAN < CURSOR.load(Relaxed).min(COUNT) && at(address).is_none()
}

pub fn all() -> impl Iterator<Item = &'static Span> {
    let used = &TABLE[..CURSOR.load(Acquire).min(COUNT)];
    used.iter().filter_map(|entry| {
        load(entry).filter(|span| span.entries().first().is_some_and(|first| core::ptr::eq(entry, first)))
    })
}

static TOUCHED: touched::List = touched::List::new();
static TOUCHED_LINKS: [AtomicU32; COUNT] = [const { AtomicU32::new(0) }; _];

pub fn touch(address: usize) {
    let number = address.wrapping_sub(GUARDED.start) / SPAN;
    if let Some(link) = TOUCHED_LINKS.get(number) {
        TOUCHED.add(number as u32, link);
    }
}

pub fn drain_touched(visit: &mut impl FnMut(Block)) {
    let spans =
        TOUCHED.drain(|number| &TOUCHED_LINKS[number as usize]).filter_map(|number| load(&TABLE[number as usize]));
    spans.flat_map(|span| span.records.iter()).filter_map(Record::block).for_each(visit);
}

/// Takes addresses, not yet mapped, for `length` bytes divided into `slots`.
pub fn claim(length: usize, stride: usize, slots: usize, uses_mprotect: bool) -> Option<&'static Span> {
    let count = length.div_ceil(SPAN);
    let is_free = |entry| load(entry).is_none_or(|span| span.remaining.load(Acquire) == RETIRED);
    let first = (0..COUNT / count)
        .map(|_| CURSOR.fetch_add(count, AcqRel) % COUNT)
        .find(|&first| TABLE.get(first..first + count).is_some_and(|entries| entries.iter().all(is_free)))?;
    let start = GUARDED.start + first * SPAN;
    let span = take_unused(stride, uses_mprotect).unwrap_or_else(|| {
        Box::leak(Box::new(Span {
            start: AtomicUsize::new(start),
            end: AtomicUsize::new(start),
            stride,
            slots_per_page: (page_size() << FRACTION_BITS).checked_div(stride).map_or(0, |fraction| fraction + 1),
            uses_mprotect,
            records: (0..slots.max(1)).map(|_| Record::default()).collect(),
            remaining: AtomicUsize::new(0),
            below: AtomicUsize::new(0),
        }))
    });
    span.start.store(start, Relaxed);
    span.end.store(start + count * SPAN, Relaxed);
    span.remaining.store(slots, Relaxed);
    span.entries().iter().for_each(|entry| entry.store(core::ptr::from_ref(span).cast_mut(), Release));
    Some(span)
}

/// The top of the list for spans of one shape, under a count of changes that keeps a stale value from comparing equal.
fn unused(stride: usize, uses_mprotect: bool) -> &'static AtomicUsize {
    static LISTS: [[AtomicUsize; 2]; super::small::MAX_PAGES + 2] = [const { [const { AtomicUsize::new(0) }; _] }; _];
    &LISTS[stride / page_size()][usize::from(uses_mprotect)]
}

fn recounted(top: usize, span: usize) -> usize {
    (top | (ADDRESS_LIMIT - 1)).wrapping_add(1) | span
}

fn take_unused(stride: usize, uses_mprotect: bool) -> Option<&'static Span> {
    let span_in = |top: usize| load(&AtomicPtr::new((top % ADDRESS_LIMIT) as *mut Span));
    let pop = |top| Some(recounted(top, span_in(top)?.below.load(Relaxed)));
    let span = span_in(unused(stride, uses_mprotect).fetch_update(AcqRel, Acquire, pop).ok()?)?;
    for record in &span.records {
        record.birth.store(0, Relaxed);
        record.death.store(0, Relaxed);
    }
    Some(span)
}

const RETIRED: usize = usize::MAX;

/// Moves a span that is no longer mapped to the history, from which its addresses may be claimed again.
pub fn retire(span: &'static Span) {
    span.remaining.store(RETIRED, Release);
    let pointer = core::ptr::from_ref(span).cast_mut();
    let oldest = if span.is_large() { LARGE_HISTORY.swap(pointer) } else { SMALL_HISTORY.swap(pointer) };
    let Some(forgotten) = load(&AtomicPtr::new(oldest)) else { return };
    for entry in forgotten.entries() {
        let _ = entry.compare_exchange(oldest, null_mut(), AcqRel, Acquire);
    }
    let _ = unused(forgotten.stride, forgotten.uses_mprotect).fetch_update(AcqRel, Acquire, |top| {
        forgotten.below.store(top % ADDRESS_LIMIT, Relaxed);
        Some(recounted(top, oldest as usize))
    });
}

struct History<const N: usize> {
    spans: [AtomicPtr<Span>; N],
    next: AtomicUsize,
}

impl<const N: usize> History<N> {
    const fn new() -> Self {
        Self { spans: [const { AtomicPtr::new(null_mut()) }; N], next: AtomicUsize::new(0) }
    }

    fn swap(&self, newest: *mut Span) -> *mut Span {
        self.spans[self.next.fetch_add(1, Relaxed) % N].swap(newest, AcqRel)
    }
}
