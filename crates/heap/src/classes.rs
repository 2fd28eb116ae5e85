//! The sizes of pooled slots: steps of 16 bytes up to 256, then four steps to each doubling.

/// The largest slot.
pub const MAX_SLOT: usize = 1 << 30;
pub const COUNT: usize = class_of(MAX_SLOT) + 1;
/// Every class number that an address can yield.
pub const TABLE_SIZE: usize = 128;

/// About how many bytes of a class a thread frees before it passes them on. Two such batches are its quarantine,
/// small enough that the busy classes together stay in the processor's cache.
const BATCH_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Class {
    /// Divides by the slot size when multiplied.
    reciprocal: u64,
    pub slot: u32,
    pub batch: u32,
}

impl Class {
    #[inline(always)]
    pub fn index_at(&self, offset: usize) -> usize {
        ((offset as u128 * u128::from(self.reciprocal)) >> 64) as usize
    }
}

pub static CLASSES: [Class; TABLE_SIZE] = {
    let mut classes = [Class { reciprocal: 0, slot: 0, batch: 0 }; TABLE_SIZE];
    let mut class = 0;
    while class < COUNT {
        let slot = if class < 16 { (class + 1) * 16 } else { (5 + class % 4) << (class / 4 + 2) };
        let batch = BATCH_BYTES.div_ceil(slot) as u32;
        classes[class] = Class { reciprocal: u64::MAX / slot as u64 + 1, slot: slot as u32, batch };
        class += 1;
    }
    classes
};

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
    fn each_class_is_the_smallest_for_the_sizes_up_to_its_slot() {
        let mut previous = 0;
        for (number, class) in CLASSES[..COUNT].iter().enumerate() {
            let slot = class.slot as usize;
            assert_eq!((class_of(previous + 1), class_of(slot)), (number, number));
            assert_eq!((class.index_at(7 * slot - 9), class.index_at(7 * slot)), (6, 7));
            previous = slot;
        }
        assert_eq!(previous, MAX_SLOT);
    }
}
