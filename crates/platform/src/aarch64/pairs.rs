//! Two words at a time, with the vector instructions that every such processor has.

use core::arch::aarch64::*;

use super::{ADDRESS_LIMIT, HEAP_START};

#[derive(Clone, Copy)]
pub struct Pair(uint64x2_t);

/// Defines methods that only compute.
macro_rules! computed {
    ($($(#[$comment:meta])* fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        $(#[$comment])*
        #[inline(always)]
        pub fn $name($($parameters)*) -> $result {
            // SAFETY: Linux requires NEON, and these instructions touch no memory.
            unsafe { $body }
        }
    )*};
}

impl Pair {
    /// # Safety
    /// The 16 bytes must be readable.
    #[inline(always)]
    pub unsafe fn load(address: usize) -> Self {
        // SAFETY: as the caller promised.
        Self(unsafe { (address as *const uint64x2_t).read_unaligned() })
    }

    /// # Safety
    /// The 16 bytes must be the caller's to write.
    #[inline(always)]
    pub unsafe fn store(self, address: usize) {
        // SAFETY: as the caller promised.
        unsafe { (address as *mut uint64x2_t).write_unaligned(self.0) }
    }

    computed! {
        fn new(first: u64, second: u64) -> Self { Self(vcombine_u64(vcreate_u64(first), vcreate_u64(second))) }
        fn twice(word: u64) -> Self { Self(vdupq_n_u64(word)) }
        fn first(self) -> u64 { vgetq_lane_u64::<0>(self.0) }
        fn swapped(self) -> Self { Self(vextq_u64::<1>(self.0, self.0)) }
        fn plus(self, other: Self) -> Self { Self(vaddq_u64(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(vorrq_u64(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(veorq_u64(self.0, other.0)) }
        fn is_zero(self) -> bool { vmaxvq_u32(vreinterpretq_u32_u64(self.0)) == 0 }

        /// Adds a tag to each word that seems to be a pointer: to the heap or to a library or a stack, which lie above
        /// it, or to the `low_length` bytes from `low_start`.
        fn with_tagged_pointers(self, tag: u64, low_start: u64, low_length: u64) -> Self {
            let within = |start, length| vcltq_u64(vsubq_u64(self.0, vdupq_n_u64(start)), vdupq_n_u64(length));
            let is_high = within(HEAP_START as u64, (ADDRESS_LIMIT - HEAP_START) as u64);
            self.or(Self(vandq_u64(vorrq_u64(is_high, within(low_start, low_length)), vdupq_n_u64(tag))))
        }
    }
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: the instruction never faults.
    unsafe { core::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
}
