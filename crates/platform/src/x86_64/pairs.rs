//! Two words at a time, with the vector instructions that every such processor has.

use core::arch::x86_64::*;

use super::ADDRESS_BITS;

#[derive(Clone, Copy)]
pub struct Pair(__m128i);

/// Defines methods that only compute.
macro_rules! computed {
    ($($(#[$comment:meta])* fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        $(#[$comment])*
        #[inline(always)]
        pub fn $name($($parameters)*) -> $result {
            // SAFETY: SSE2 is part of the architecture, and these instructions touch no memory.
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
        Self(unsafe { _mm_loadu_si128(address as *const _) })
    }

    /// # Safety
    /// The 16 bytes must be the caller's to write.
    #[inline(always)]
    pub unsafe fn store(self, address: usize) {
        // SAFETY: as the caller promised.
        unsafe { _mm_storeu_si128(address as *mut _, self.0) }
    }

    computed! {
        fn new(first: u64, second: u64) -> Self { Self(_mm_set_epi64x(second as i64, first as i64)) }
        fn twice(word: u64) -> Self { Self(_mm_set1_epi64x(word as i64)) }
        fn first(self) -> u64 { _mm_cvtsi128_si64(self.0) as u64 }
        fn swapped(self) -> Self { Self(_mm_shuffle_epi32::<0b0100_1110>(self.0)) }
        fn plus(self, other: Self) -> Self { Self(_mm_add_epi64(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(_mm_or_si128(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm_xor_si128(self.0, other.0)) }
        fn is_zero(self) -> bool { _mm_movemask_epi8(_mm_cmpeq_epi8(self.0, _mm_setzero_si128())) == 0xFFFF }

        /// Adds a tag to each word that seems to be a pointer: to the heap, a library or a stack, which all have the
        /// highest bit of an address, or to the `low_length` bytes from `low_start`, which lie below 4 GiB.
        fn with_tagged_pointers(self, tag: u64, low_start: u64, low_length: u64) -> Self {
            // The words' halves are compared apart. The tag lies in the high one, so only that one's result counts.
            let is_high = _mm_cmpeq_epi32(_mm_srli_epi32::<{ ADDRESS_BITS as i32 - 33 }>(self.0), _mm_set1_epi32(1));
            // A comparison goes by the sign, so both ranges are shifted to start at the least value.
            const LEAST: u64 = 1 << 63 | 1 << 31;
            let offsets = _mm_sub_epi32(self.0, Self::twice(low_start ^ LEAST).0);
            let are_within = _mm_cmplt_epi32(offsets, Self::twice((1 << 32 | low_length) ^ LEAST).0);
            let is_low = _mm_and_si128(_mm_slli_epi64::<32>(are_within), are_within);
            self.or(Self(_mm_and_si128(_mm_or_si128(is_high, is_low), Self::twice(tag).0)))
        }
    }
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: every such processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}
