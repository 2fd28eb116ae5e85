//! Reads of memory that may be unmapped. Each is one instruction with a needless prefix, by which a fault handler
//! knows it: the handler calls [`recover`], and the read fails and does not crash.

use core::arch::asm;

const PEEK: [u8; 4] = [0x3E, 0x48, 0x8B, 0x02]; // ds mov rax, [rdx]
const COPY: [u8; 3] = [0x3E, 0xF3, 0xA4]; // ds rep movsb

/// The word at an address, or zero if it can't be read.
#[inline(always)]
pub fn peek(address: usize) -> usize {
    let word;
    // SAFETY: a load has no effect, and the fault handler steps over one that faults.
    unsafe {
        asm!(".byte 0x3E, 0x48, 0x8B, 0x02", in("rdx") address, lateout("rax") word,
             options(nostack, readonly, preserves_flags));
    }
    word
}

/// The nodes of a list that each point to the next at `link`. It never follows a null pointer: a fault costs thousands
/// of reads.
#[inline]
pub fn list(first: usize, link: usize) -> impl Iterator<Item = usize> {
    let node = |address: usize| (address != 0).then_some(address);
    core::iter::successors(node(first), move |address| node(peek(address.wrapping_add(link))))
}

/// Fills `buffer` from an address as far as that can be read, and returns how far that was.
pub fn read_some(address: usize, buffer: &mut [u8]) -> usize {
    let left: usize;
    // SAFETY: only `buffer` is written, and the fault handler ends a copy that faults.
    unsafe {
        asm!(".byte 0x3E, 0xF3, 0xA4", inout("rsi") address => _, inout("rdi") buffer.as_mut_ptr() => _,
             inout("rcx") buffer.len() => left, options(nostack, preserves_flags));
    }
    buffer.len() - left
}

/// Writes bytes to an address as far as that can be written.
///
/// # Safety
/// Nothing may rely on what is there.
pub unsafe fn write_some(address: usize, bytes: &[u8]) {
    // SAFETY: as the caller promised; the fault handler ends a copy that faults.
    unsafe {
        asm!(".byte 0x3E, 0xF3, 0xA4", inout("rsi") bytes.as_ptr() => _, inout("rdi") address => _,
             inout("rcx") bytes.len() => _, options(nostack, preserves_flags));
    }
}

pub fn read(address: usize, buffer: &mut [u8]) -> bool {
    read_some(address, buffer) == buffer.len()
}

/// `N` bytes at an address, such as an integer's, or zeros if they can't be read.
#[inline]
pub fn read_array<const N: usize>(address: usize) -> [u8; N] {
    let mut bytes = [0; N];
    // One aligned word is much faster than a string copy, and can't reach into the next page.
    if N <= 8 - address % 8 {
        bytes.copy_from_slice(&(peek(address & !7) >> (address % 8 * 8)).to_le_bytes()[..N]);
    } else if !read(address, &mut bytes) {
        bytes = [0; N];
    }
    bytes
}

/// Given the code at which this library faulted: if it is one of the reads above, makes it fail and returns true.
pub fn recover(code: [u8; 4], instruction_pointer: &mut i64, rax: &mut i64) -> bool {
    if code == PEEK {
        *rax = 0;
        *instruction_pointer += PEEK.len() as i64;
    } else if code.starts_with(&COPY) {
        *instruction_pointer += COPY.len() as i64;
    } else {
        return false;
    }
    true
}
