//! Reads of memory that may be unmapped. Each is one instruction with a needless prefix, by which a fault handler
//! knows it: the handler steps over it, and the read fails and does not crash.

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

/// If the code starts with one of the instructions above: its length, and whether it is to give zero.
pub(super) fn probe_at(code: [u8; 4]) -> Option<(usize, bool)> {
    (code == PEEK).then_some((PEEK.len(), true)).or(code.starts_with(&COPY).then_some((COPY.len(), false)))
}
