//! Pages and addresses.

/// Pages have one size here.
pub const MIN_PAGE: usize = 4096;
pub const MAX_PAGE: usize = MIN_PAGE;
/// Also what one page table reaches.
pub const HUGE_PAGE: usize = 2 << 20;
pub const CACHE_LINE: usize = 64;

/// The kernel gives a program no higher address unless it asks for one.
pub const ADDRESS_BITS: u32 = 47;
pub const ADDRESS_LIMIT: usize = 1 << ADDRESS_BITS;
/// Programs keep tags in the bits of a pointer from this one up.
pub const TAG_SHIFT: u32 = 48;
pub const ADDRESS_MASK: usize = (1 << TAG_SHIFT) - 1;

/// The kernel puts nothing in the 18 TiB from here, or the one before, by itself: they are above the addresses that V8 and ZGC ask for, and
/// below position-independent executables.
pub const HEAP_START: usize = 0x4400_0000_0000;

/// With these bits an address lies in the kernel's half, so following it faults and names it. As a float it is a NaN.
pub const POISON_BITS: usize = 0xFFFF_8000_0000_0000;
/// With the top bit set and the next one clear, a word is no address on any processor. Following it faults too.
pub const TAG_MARK: u64 = 1 << 63;
/// The bits of a tag that this leaves free.
pub const FREE_TAG_BITS: u64 = 0x3FFF << TAG_SHIFT;

#[inline(always)]
pub fn page_size() -> usize {
    MIN_PAGE
}

/// Whether the processor takes a word for an address, mapped or not.
pub const fn is_canonical(address: u64) -> bool {
    matches!(address as i64 >> ADDRESS_BITS, 0 | -1)
}

/// A value that shares its page with nothing.
#[repr(align(4096))]
pub struct OwnPage<T>(pub T);
