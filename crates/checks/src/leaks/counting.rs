//! Counts the pointers to a few addresses, in the roots and in every live block, lost or not.

use alloc::vec;
use core::ops::Range;

use seamsan_platform::arch::ADDRESS_MASK;
use seamsan_platform::memory::peek;
use seamsan_stacks::{mix, table_index};

use super::roots::PageMap;
use crate::runtimes::{PointerCounts, RUNTIMES};

/// Most pointers lead elsewhere, which one load from a table of so many entries tells.
const FILTER_LENGTH: usize = 1 << 18;

pub fn count_pointers(roots: &[Range<usize>], counts: &mut PointerCounts) {
    let (Some(&first), Some(&last)) = (counts.keys().next(), counts.keys().next_back()) else { return };
    let place = |address: usize| table_index(mix(0, address as u64), FILTER_LENGTH);
    let (mut filter, mut pages) = (vec![false; FILTER_LENGTH], PageMap::open());
    counts.keys().for_each(|&address| filter[place(address)] = true);
    let mut consider = |word: usize| {
        let address = word & ADDRESS_MASK & !7;
        if (first..=last).contains(&address) && filter[place(address)] {
            counts.entry(address).and_modify(|count| *count += 1);
        }
    };
    RUNTIMES.all().for_each(|runtime| runtime.leak_roots(&mut consider));
    let mut scan_words =
        |part: Range<usize>| (part.start..part.end.saturating_sub(7)).step_by(8).map(peek).for_each(&mut consider);
    roots.iter().for_each(|root| pages.for_each_used(root.clone(), &mut scan_words));
    seamsan_heap::for_each_block(|block| {
        if block.is_live() {
            pages.for_each_used(block.start..block.end(), &mut scan_words);
        }
    });
}
