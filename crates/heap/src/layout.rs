//! Where the heap lies. Nothing is reserved, so `ulimit -v` counts only what is in use.

use core::ops::Range;

use seamsan_platform::arch::HEAP_START;
pub use seamsan_platform::arch::{MAX_PAGE, MIN_PAGE, page_size};
use seamsan_platform::sys;
pub use seamsan_platform::sys::{page_ceil, page_floor};

const fn from(start: usize, gibibytes: usize) -> Range<usize> {
    start..start + (gibibytes << 30)
}

/// A byte for each eight of the pool.
pub const SHADOW: Range<usize> = from(HEAP_START - (1024 << 30), 1024);
/// A billion small blocks pass before an address is used again.
pub const GUARDED: Range<usize> = from(HEAP_START, 4096);
/// Each of 128 classes has 64 GiB of slots, and half as much for their records.
pub const POOLED: Range<usize> = from(GUARDED.end, 8192);
pub(crate) const RECORDS: usize = POOLED.end;
pub const SCRATCH: Range<usize> = from(from(RECORDS, 4096).end, 512);
/// Left to the heap's user, for what must not move: its stacks, its tables, and what each thread keeps.
pub const STACKS: Range<usize> = from(SCRATCH.end, 256);
pub const TABLES: Range<usize> = from(STACKS.end, 256);
pub const THREADS: Range<usize> = from(TABLES.end, 256);

pub const BLOCKS: Range<usize> = GUARDED.start..POOLED.end;
pub const EVERYTHING: Range<usize> = SHADOW.start..THREADS.end;

/// Whether the kernel has addresses for all of it. One for AArch64 may be built with only 39 or 42 bits.
pub fn fits() -> bool {
    let beyond = EVERYTHING.end..EVERYTHING.end + page_size();
    let mapped = sys::map_at(beyond.clone(), libc::PROT_NONE, libc::MAP_NORESERVE);
    if mapped.is_ok() {
        // SAFETY: the page was mapped just above, and nothing knows of it.
        unsafe { sys::unmap(beyond.clone()) };
    }
    match mapped {
        // An emulator takes the address for a hint, and says this also if it has no such address.
        Err(libc::EEXIST) => sys::is_mapped(beyond),
        other => other != Err(libc::ENOMEM),
    }
}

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
