//! Gives the kernel back the pages of long stretches of free slots, so that what one class frees can serve another.
//! Their records and their shadow stay, so a stale access is still known as one. Only where addresses are limited does
//! the shadow go too.

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use seamsan_platform::{os, sys};

use super::shared::{self, Run};
use super::slot::{GROUP, Slot};
use super::{MAX_RESIDENT_SLOT, REDZONE, marks, shadow};
use crate::block::CANARY;
use crate::classes::{self, CLASSES};
use crate::layout::{page_ceil, page_floor};

/// Pages go back in stretches of at least this much, which is worth a system call.
const STRETCH_BYTES: usize = 128 << 10;
/// The pool is trimmed whenever it has grown by a quarter, and by this much.
const MIN_GROWTH: usize = 16 << 20;
/// Each unmapped stretch costs the process up to four mappings with its shadow, of about 65,000.
const MAX_UNMAPPED: usize = 8192;

/// The bytes of all slots that may hold pages.
static HELD: AtomicUsize = AtomicUsize::new(0);
static HELD_AFTER_TRIM: AtomicUsize = AtomicUsize::new(0);
static UNMAPPED: AtomicUsize = AtomicUsize::new(0);

/// Neighbouring groups whose pages go and come together.
#[derive(Clone, Copy)]
struct Stretch {
    class: usize,
    first_group: u32,
}

fn groups_per_stretch(class: usize) -> u32 {
    STRETCH_BYTES.div_ceil(GROUP as usize * CLASSES[class].slot as usize) as u32
}

impl Stretch {
    fn groups(self) -> Range<u32> {
        self.first_group..self.first_group + groups_per_stretch(self.class)
    }

    fn slots(self) -> impl Iterator<Item = Slot> {
        (self.groups().start * GROUP..self.groups().end * GROUP).map(move |index| Slot::new(self.class, index))
    }

    /// Without the last redzone, which is also that of the next stretch's first block.
    fn bytes(self) -> Range<usize> {
        let Range { start, end } = self.groups();
        Slot::new(self.class, start * GROUP).start()..Slot::new(self.class, end * GROUP - 1).end() - REDZONE
    }

    fn pages(self) -> Range<usize> {
        page_ceil(self.bytes().start)..page_floor(self.bytes().end)
    }

    fn shadow(self) -> Range<usize> {
        shadow::pages_of(self.class, self.bytes())
    }

    /// Its slots must all be free, and the caller's.
    fn map_again(self) -> Result<(), sys::Errno> {
        let shadow = self.shadow();
        if !shadow.is_empty() {
            // SAFETY: these pages hold the shadow of nothing else, and the canary is right for a free slot.
            unsafe {
                sys::map_over(shadow.clone(), sys::READ_WRITE)?;
                core::ptr::write_bytes(shadow.start as *mut u8, CANARY, shadow.len());
            }
        }
        sys::map_at(self.pages(), sys::READ_WRITE, libc::MAP_NORESERVE)
    }

    /// The caller must hold all its slots. One that was written to stays, as evidence.
    fn mark_as_trimmed(self) -> bool {
        let is_clean = self.slots().all(|slot| slot.is_unused() || !slot.is_live() && marks::is_poison_intact(slot));
        if is_clean {
            self.slots().filter(|slot| !slot.is_unused()).for_each(|slot| slot.set_record(slot.record().trimmed()));
        }
        is_clean
    }
}

/// Releases neighbouring stretches, highest first, with one call: that leaves huge pages whole for their next use.
fn release(stretches: &[Stretch], unmaps: bool) {
    let bytes = stretches[stretches.len() - 1].bytes().start..stretches[0].bytes().end;
    let pages = page_ceil(bytes.start)..page_floor(bytes.end);
    // SAFETY: no block lies in the stretches, and no other thread can take one of their slots.
    unsafe {
        let clear = |range: Range<usize>| core::ptr::write_bytes(range.start as *mut u8, 0, range.len());
        clear(bytes.start..pages.start);
        clear(pages.end..bytes.end);
        // Locked pages refuse the advice.
        if sys::advise(pages.clone(), libc::MADV_DONTNEED).is_err() {
            clear(pages);
        }
    }
    for stretch in stretches {
        if unmaps && UNMAPPED.load(Relaxed) < MAX_UNMAPPED {
            UNMAPPED.fetch_add(1, Relaxed);
            // SAFETY: as above.
            unsafe {
                sys::unmap(stretch.pages());
                sys::unmap(stretch.shadow());
            }
        }
        HELD.fetch_sub(stretch.bytes().len(), Relaxed);
        shared::stack_released(stretch.class, stretch.first_group);
    }
}

/// Takes back a stretch whose pages were released, and gives its slots to a shard.
pub(super) fn reclaim(shard: usize, class: usize) -> Option<()> {
    let stretch = Stretch { class, first_group: shared::unstack_released(class)? };
    if UNMAPPED.load(Relaxed) > 0 {
        match stretch.map_again() {
            Ok(()) => _ = UNMAPPED.fetch_sub(1, Relaxed),
            Err(libc::EEXIST) => {}
            Err(_) => {
                shared::stack_released(class, stretch.first_group);
                return None;
            }
        }
    }
    stretch.groups().rev().for_each(|group| shared::give(shard, class, group, u64::MAX));
    grown(class, stretch.bytes().len());
    Some(())
}

/// Counts slots that a class has newly taken, and trims the others if that is due.
pub(super) fn grown(class: usize, bytes: usize) {
    if !can_trim(class) {
        return;
    }
    let held = HELD.fetch_add(bytes, Relaxed) + bytes;
    let claim = |before: usize| (held > before + MIN_GROWTH.max(before / 4)).then_some(held);
    if HELD_AFTER_TRIM.fetch_update(AcqRel, Acquire, claim).is_ok() {
        let unmaps = os::are_addresses_limited();
        (0..classes::COUNT).filter(|&other| other != class && can_trim(other)).for_each(|other| trim(other, unmaps));
        HELD_AFTER_TRIM.store(HELD.load(Relaxed), Relaxed);
    }
}

/// Larger slots give their pages back at each free.
fn can_trim(class: usize) -> bool {
    CLASSES[class].slot as usize <= MAX_RESIDENT_SLOT
}

#[cold]
fn trim(class: usize, unmaps: bool) {
    let runs_of = |shard| core::iter::from_fn(move || Some((shared::unstack(shard, class)?, shard)));
    // Others may give as fast as this takes, so it takes no more than there can be.
    let most = shared::carved_slots(class).len().div_ceil(GROUP as usize) + 1;
    let mut runs: Vec<(Run, usize)> = (0..shared::SHARDS).flat_map(runs_of).take(most).collect();
    runs.sort_unstable_by_key(|(run, _)| core::cmp::Reverse(run.group()));
    let (length, mut free) = (groups_per_stretch(class), Vec::new());
    for runs in runs.chunk_by(|(a, _), (b, _)| a.group() / length == b.group() / length) {
        let stretch = Stretch { class, first_group: runs[0].0.group() / length * length };
        if runs.len() == length as usize
            && runs.iter().all(|(run, _)| run.is_whole_group())
            && stretch.mark_as_trimmed()
        {
            free.push(stretch);
        } else {
            runs.iter().for_each(|&(run, shard)| shared::give_run(shard, class, run));
        }
    }
    free.chunk_by(|higher, lower| lower.groups().end == higher.first_group).for_each(|free| release(free, unmaps));
}
