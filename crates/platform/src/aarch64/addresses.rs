//! Pages and addresses.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A kernel is built for pages of 4, 16 or 64 KiB.
pub const MIN_PAGE: usize = 4 << 10;
pub const MAX_PAGE: usize = 64 << 10;
/// With the smallest pages. Also what one page table then reaches.
pub const HUGE_PAGE: usize = 2 << 20;
pub const CACHE_LINE: usize = 64;

/// The kernel gives a program no higher address unless it asks for one.
pub const ADDRESS_BITS: u32 = 48;
pub const ADDRESS_LIMIT: usize = 1 << ADDRESS_BITS;
/// Programs keep tags in the bits of a pointer from this one up.
pub const TAG_SHIFT: u32 = 48;
pub const ADDRESS_MASK: usize = (1 << TAG_SHIFT) - 1;

/// The kernel puts nothing in the 18 TiB from here, or the one before, by itself, whether it has addresses of 47 bits or
/// of 48.
pub const HEAP_START: usize = 0x4400_0000_0000;

/// With these bits an address lies in the kernel's half, so following it faults and names it. As a float it is a NaN.
pub const POISON_BITS: usize = 0xFFFF_8000_0000_0000;
/// The processor ignores a pointer's top byte. With bit 54 set and bit 55 clear, a word is no address all the same.
pub const TAG_MARK: u64 = 1 << 63 | 1 << 54;
/// The bits of a tag that this leaves free.
pub const FREE_TAG_BITS: u64 = 0x3F3F << TAG_SHIFT;

#[inline(always)]
pub fn page_size() -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    if SIZE.load(Relaxed) == 0 {
        SIZE.store(ask_page_size(), Relaxed);
    }
    SIZE.load(Relaxed)
}

/// The C library can't be asked before it is relocated. But the kernel takes advice only for the start of a page.
#[cold]
fn ask_page_size() -> usize {
    // SAFETY: the range is empty.
    let is_aligned =
        |address| unsafe { super::system_call(libc::SYS_madvise, [address, 0, 0]) } != -libc::EINVAL as isize;
    let mut size = MIN_PAGE;
    while size < MAX_PAGE && !is_aligned(size) {
        size *= 2;
    }
    size
}

/// Whether the processor takes a word for an address, mapped or not.
pub const fn is_canonical(address: u64) -> bool {
    matches!((address >> ADDRESS_BITS) as i8, 0 | -1)
}

/// A value that shares its page with nothing.
#[repr(align(65536))]
pub struct OwnPage<T>(pub T);
