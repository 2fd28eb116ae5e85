//! The sizes of pooled slots: steps of 16 bytes up to 256, then four steps to each doubling.

use crate::layout::{MAX_PAGE, POOLED, RECORDS};

/// Room for a pair of poisoned words.
pub const MIN_SLOT: usize = 32;
/// Slots up to this size take the short paths.
pub const MAX_SMALL_SLOT: usize = 1024;
/// How much of a freed block is poisoned.
pub const MAX_POISONED: usize = 256;
pub const REDZONE: usize = 8;
/// The largest slot.
pub const MAX_SLOT: usize = 1 << 30;
pub const COUNT: usize = class_of(MAX_SLOT) + 1;
pub const SMALL_COUNT: usize = class_of(MAX_SMALL_SLOT) + 1;
/// Every class number that an address can yield.
pub const TABLE_SIZE: usize = 128;
/// Room for the rings of all classes.
pub const RINGS_LENGTH: usize = 8192;

/// A thread holds back this many bytes of the slots that it freed in each class. That is little enough for the busy
/// classes together to stay in the processor's cache.
const QUARANTINE_BYTES: usize = 16 << 10;

/// Each class has this many bits of addresses for its slots, and a quarter as many addresses each for their records and groups.
pub const RANGE_BITS: u32 = 36;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct SizeClass {
    /// Divides by the slot size when multiplied.
    reciprocal: u64,
    /// Where the slots start, their records, and their groups.
    pub slots: usize,
    pub records: usize,
    pub groups: usize,
    pub slot: u32,
    /// How many freed slots a thread holds back.
    pub quarantine: u32,
    /// Where the class's ring of freed slots starts among a thread's.
    pub ring_start: u32,
    /// One less than the ring's length, which is a power of two.
    pub ring_mask: u32,
    /// What is poisoned in a freed slot, and what is tagged, which leaves room for a checksum.
    pub poisoned: Pairs,
    pub tagged: Pairs,
}

/// Covers the start of a slot with pairs of words. They overlap in a small slot, which spares a branch that is hard to predict.
#[derive(Clone, Copy)]
pub struct Pairs {
    second: u8,
    next_to_last: u8,
    last: u8,
}

impl Pairs {
    const fn within(room: usize) -> Self {
        let last = if room < MAX_POISONED { room } else { MAX_POISONED }.saturating_sub(16) as u8;
        let second = if last < 16 { last } else { 16 };
        Self { second, next_to_last: last - second, last }
    }

    /// Visits the address of each.
    #[inline(always)]
    pub fn for_each(&self, start: usize, mut visit: impl FnMut(usize)) {
        let (second, next_to_last, last) = (self.second as usize, self.next_to_last as usize, self.last as usize);
        visit(start);
        visit(start + second);
        visit(start + next_to_last);
        visit(start + last);
        let mut middle = 32;
        while middle < next_to_last {
            visit(start + middle);
            visit(start + middle + 16);
            middle += 32;
        }
    }
}

impl SizeClass {
    const fn new(number: usize, ring_start: u32) -> Self {
        let slot: usize = if number < 16 { (number + 1) * 16 } else { (5 + number % 4) << (number / 4 + 2) };
        let quarantine = if slot < MIN_SLOT { 1 } else { QUARANTINE_BYTES.div_ceil(slot) as u32 };
        let align = 1 << slot.trailing_zeros();
        Self {
            reciprocal: u64::MAX / slot as u64 + 1,
            slots: POOLED.start + (number << RANGE_BITS) + stagger(2 * number) / align * align,
            records: RECORDS + (number << (RANGE_BITS - 1)) + stagger(2 * number + 1),
            groups: RECORDS + ((2 * number + 1) << (RANGE_BITS - 2)) + stagger(2 * number),
            slot: slot as u32,
            quarantine,
            ring_start,
            ring_mask: (quarantine + quarantine.div_ceil(2)).next_power_of_two() - 1,
            poisoned: Pairs::within(slot - REDZONE),
            tagged: Pairs::within(slot - 2 * REDZONE),
        }
    }

    /// As [`SizeClass::index_at`] for a small class, if a slot starts at the address: only then is the quotient's fraction that small.
    #[inline(always)]
    pub fn index_starting_at(&self, address: usize) -> Option<usize> {
        let quotient = address.wrapping_sub(self.slots) as u128 * u128::from(self.reciprocal);
        ((quotient as u64) < self.reciprocal).then_some((quotient >> 64) as usize)
    }

    /// For an address below the first slot, it is beyond any real index.
    #[inline(always)]
    pub fn index_at(&self, address: usize) -> usize {
        ((address.wrapping_sub(self.slots) as u128 * u128::from(self.reciprocal)) >> 64) as usize
    }
}

/// How far a range starts from its round address. Ranges with equal low bits would compete for the same places in the
/// processor's caches of data and of pages, which makes each access several times slower.
const fn stagger(range: usize) -> usize {
    (range << 21) + range * 157 % 256 * MAX_PAGE
}

pub static CLASSES: [SizeClass; TABLE_SIZE] = {
    let (mut classes, mut number, mut ring_start) =
        ([SizeClass { reciprocal: 0, ..SizeClass::new(0, 0) }; TABLE_SIZE], 0, 0);
    while number < COUNT {
        classes[number] = SizeClass::new(number, ring_start);
        ring_start += classes[number].ring_mask + 1;
        number += 1;
    }
    assert!(ring_start as usize <= RINGS_LENGTH);
    classes
};

/// The smallest usable class that holds `size` and `more` bytes, if that is a small one and the size is not zero. A table
/// spares a branch that is hard to predict.
#[inline(always)]
pub fn small_class_of(size: usize, more: usize) -> Option<usize> {
    static BY_SIZE: [u8; MAX_SMALL_SLOT / 16] = {
        let (mut table, mut step) = ([class_of(MIN_SLOT) as u8; _], MIN_SLOT / 16);
        while step < MAX_SMALL_SLOT / 16 {
            table[step] = class_of(step * 16 + 1) as u8;
            step += 1;
        }
        table
    };
    (size.wrapping_sub(1) < MAX_SMALL_SLOT - more).then(|| usize::from(BY_SIZE[(size + more - 1) / 16]) % TABLE_SIZE)
}

/// The smallest class that holds `bytes`, which is above zero and at most [`MAX_SLOT`].
#[inline(always)]
pub const fn class_of(bytes: usize) -> usize {
    let last = bytes - 1;
    if last < 256 {
        return last / 16;
    }
    let doubling = last.ilog2() as usize;
    (doubling - 5) * 4 + (last >> (doubling - 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_cover_their_room_and_no_more() {
        for room in (16..2 * MAX_POISONED).step_by(8) {
            let mut covered = [false; 2 * MAX_POISONED];
            Pairs::within(room).for_each(0, |pair| covered[pair..pair + 16].fill(true));
            assert_eq!(covered, core::array::from_fn(|byte| byte < room.min(MAX_POISONED)), "{room}");
        }
    }

    #[test]
    fn each_class_is_the_smallest_for_the_sizes_up_to_its_slot() {
        let mut previous = 0;
        for (number, class) in CLASSES[..COUNT].iter().enumerate() {
            let slot = class.slot as usize;
            assert_eq!((class_of(previous + 1), class_of(slot)), (number, number));
            assert_eq!([7 * slot - 9, 7 * slot].map(|offset| class.index_at(class.slots + offset)), [6, 7]);
            for index in [7, (1 << RANGE_BITS) / slot - 1].into_iter().filter(|_| number < SMALL_COUNT) {
                let starts =
                    [0, 1, slot - 1].map(|offset| class.index_starting_at(class.slots + index * slot + offset));
                assert_eq!(starts, [Some(index), None, None]);
            }
            assert!(class.index_at(class.slots - 1) > u32::MAX as usize);
            let small = (slot <= MAX_SMALL_SLOT).then_some(number.max(class_of(MIN_SLOT)));
            assert_eq!([previous + 1, slot].map(|size| small_class_of(size, 0)), [small; 2]);
            previous = slot;
        }
        assert_eq!(previous, MAX_SLOT);
    }
}
