//! What calls have done to the counts of objects, for as long as those live and a little longer.

#![forbid(unsafe_code)]

use alloc::{collections::BTreeMap, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seamsan_host::heap::{self, Block};
use seamsan_host::memory::peek;
use seamsan_host::os::Lock;

/// Beyond so many, dead objects are dropped, and then the live ones that were met only once. They take 150 bytes each.
const MAX_RECORDS: usize = 100_000;
/// An object that more functions have miscounted blames none.
const MAX_ENTRIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deed {
    /// The call has made the object, and nothing was seen to take it over.
    Made,
    Kept,
    KeptMember,
    /// The receiver has lost a pointer to it, and its count is the same.
    Dropped,
    Released,
    Returned,
    Stored,
    /// Into a new tuple or list.
    Packed,
    /// A library has taken a reference, or was given the object.
    Taken,
    Given,
}

impl Deed {
    pub fn adds(self) -> bool {
        matches!(self, Self::Made | Self::Kept | Self::KeptMember | Self::Dropped)
    }

    pub fn is_lead(self) -> bool {
        matches!(self, Self::Taken | Self::Given)
    }
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub deed: Deed,
    pub gain: isize,
    pub function: usize,
    /// The instruction that got the reference, or zero.
    pub place: usize,
    /// The Python frame that called.
    pub frame: Option<u64>,
    pub calls: usize,
    pub last_call: usize,
}

impl Entry {
    pub fn new(deed: Deed, gain: isize, function: usize, frame: Option<u64>) -> Self {
        Self { deed, gain, function, place: 0, frame, calls: 1, last_call: 0 }
    }
}

pub struct Record {
    pub object: usize,
    /// The block's stack, which tells it from a later one in its place.
    birth: u32,
    pub entries: Vec<Entry>,
    pub is_crowded: bool,
}

/// By the starts of their blocks.
static RECORDS: Lock<BTreeMap<usize, Record>> = Lock::new(BTreeMap::new());
/// Every allocation asks, so this tells quickly that a block has no record. Neighbours share a word, and the whole
/// takes 32 KiB, so that it stays in the processor's cache.
static MAY_HAVE_RECORD: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];

/// A block's word, and its bit.
fn flag_of(start: usize) -> (&'static AtomicU64, u64) {
    const LEAST_DISTANCE: usize = 32;
    let number = start / LEAST_DISTANCE;
    // The high bits tell apart the slots of different sizes, and guarded blocks, which all end at a page's end.
    let bit = (number ^ number >> 18 ^ number >> 31) % (64 * MAY_HAVE_RECORD.len());
    (&MAY_HAVE_RECORD[bit / 64], 1 << (bit % 64))
}

fn may_have_record(start: usize) -> bool {
    let (word, bit) = flag_of(start);
    word.load(Relaxed) & bit != 0
}

fn flag(start: usize) {
    let (word, bit) = flag_of(start);
    word.fetch_or(bit, Relaxed);
}

/// From 3.12 on, the high half holds flags.
pub fn count_of(object: usize) -> isize {
    peek(object) as u32 as isize
}

pub fn is_immortal(object: usize) -> bool {
    count_of(object) >= 1 << 30
}

impl Record {
    pub fn is_of(&self, block: &Block) -> bool {
        self.birth == block.alloc_stack
    }

    /// One function stores an object, and another takes it out again. None if there was no gain.
    fn offset(&mut self, loss: isize) -> Option<()> {
        self.entries.iter_mut().rfind(|it| it.deed.adds())?.gain -= loss;
        self.entries.retain(|entry| !entry.deed.adds() || entry.gain > 0);
        Some(())
    }

    fn add(&mut self, new: Entry) {
        if new.gain < 0 && self.offset(-new.gain).is_some() {
            return;
        }
        self.entries.retain(|entry| !(entry.deed.is_lead() && new.deed.is_lead()));
        let has_room = self.entries.len() < MAX_ENTRIES;
        match self.entries.iter_mut().find(|known| (known.function, known.deed) == (new.function, new.deed)) {
            Some(known) => *known = Entry { gain: known.gain + new.gain, calls: known.calls + 1, ..new },
            None if has_room => self.entries.push(new),
            None => self.is_crowded = true,
        }
    }
}

pub fn add(block: &Block, object: usize, entry: Entry) {
    let Some(mut records) = RECORDS.lock() else { return };
    if records.len() >= MAX_RECORDS {
        records.retain(|&start, record| heap::live_block_at(start).is_some_and(|block| record.is_of(&block)));
        if records.len() > MAX_RECORDS / 2 {
            let mut room = MAX_RECORDS / 2;
            records.retain(|_, record| {
                record.entries.iter().any(|it| it.calls > 1) && room.checked_sub(1).map(|it| room = it).is_some()
            });
        }
        MAY_HAVE_RECORD.iter().for_each(|word| word.store(0, Relaxed));
        records.keys().copied().for_each(flag);
    }
    let empty = || Record { object, birth: block.alloc_stack, entries: Vec::new(), is_crowded: false };
    let record = records.entry(block.start).or_insert_with(empty);
    if !record.is_of(block) {
        *record = empty();
    }
    record.add(entry);
    flag(block.start);
}

/// For references that a call has rightly given up.
pub fn offset(block: &Block, loss: isize) {
    if may_have_record(block.start) {
        RECORDS.lock().map(|mut records| records.get_mut(&block.start)?.offset(loss));
    }
}

pub fn forget_block(start: usize) {
    if may_have_record(start) {
        RECORDS.lock().map(|mut records| records.remove(&start));
    }
}

pub fn forget_object(pointer: usize) {
    if let Some(block) = heap::is_ours(pointer).then(|| heap::live_block_at(pointer)).flatten() {
        forget_block(block.start);
    }
}

/// None if a thread was stopped in the middle of a change.
pub fn with_records<T>(look: impl FnOnce(&BTreeMap<usize, Record>) -> Option<T>) -> Option<T> {
    look(&*RECORDS.try_lock()?)
}
