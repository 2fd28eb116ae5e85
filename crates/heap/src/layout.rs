//! Where the heap lies. The kernel puts nothing here by itself: it is above the addresses that V8 and ZGC ask for,
//! and below position-independent executables. Nothing is reserved, so `ulimit -v` counts only what is in use.

use core::ops::Range;

use crate::sys;

pub const PAGE: usize = 4096;

pub const GUARDED: Range<usize> = 0x4400_0000_0000..0x4800_0000_0000;
pub const POOLED: Range<usize> = GUARDED.end..0x5000_0000_0000;
pub(crate) const RECORDS: usize = POOLED.end;
pub const SCRATCH: Range<usize> = 0x5400_0000_0000..0x5480_0000_0000;
/// Left to the heap's user, for tables that must not move.
pub const TABLES: Range<usize> = SCRATCH.end..0x5500_0000_0000;
/// Left to it as well, for what each thread keeps.
pub const THREADS: Range<usize> = TABLES.end..0x5540_0000_0000;

pub const BLOCKS: Range<usize> = GUARDED.start..POOLED.end;
pub const EVERYTHING: Range<usize> = GUARDED.start..THREADS.end;

/// Whether something else, such as another checker's shadow memory, lies in the way. Ask before the first use.
pub fn is_taken() -> bool {
    // An emulator would run out of memory for its record of each page.
    if sys::is_emulated() {
        return false;
    }
    let mapped = sys::map_at(EVERYTHING, libc::PROT_NONE, libc::MAP_NORESERVE);
    if mapped.is_ok() {
        // SAFETY: the range was mapped just above, and nothing knows of it.
        unsafe { sys::unmap(EVERYTHING) };
    }
    mapped == Err(libc::EEXIST)
}

pub const fn page_floor(address: usize) -> usize {
    address & !(PAGE - 1)
}

pub const fn page_ceil(address: usize) -> usize {
    page_floor(address + PAGE - 1)
}
