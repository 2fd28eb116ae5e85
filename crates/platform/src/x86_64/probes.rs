//! Reads of memory that may be unmapped. Each is one instruction with a needless prefix, by which a fault handler
//! knows it: the handler steps over it, and the read fails and does not crash.

use core::arch::asm;

const COPY: [u8; 3] = [0x3E, 0xF3, 0xA4]; // ds rep movsb

/// The word at an address, or zero if it can't be read.
#[inline(always)]
pub fn peek(address: usize) -> usize {
    let word;
    // SAFETY: a load has no effect, and the fault handler steps over one that faults.
    unsafe {
        asm!(".byte 0x3E", "mov {}, [{}]", lateout(reg) word, in(reg) address,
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

/// If the code starts with one of the instructions above: its length, and the register that is to get zero, as the
/// processor numbers them.
pub(super) fn probe_at(code: [u8; 4]) -> Option<(usize, Option<usize>)> {
    match code {
        [0x3E, prefix @ (0x48 | 0x49 | 0x4C | 0x4D), 0x8B, operands] => {
            // As an address, four of the registers take one more byte.
            let is_long = operands >> 6 != 0 || operands & 7 == 4;
            Some((code.len() + usize::from(is_long), Some(((prefix & 4) << 1 | operands >> 3 & 7).into())))
        }
        _ => code.starts_with(&COPY).then_some((COPY.len(), None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peek_is_known_with_any_registers() {
        assert_eq!(probe_at([0x3E, 0x48, 0x8B, 0x02]), Some((4, Some(0)))); // rax, [rdx]
        assert_eq!(probe_at([0x3E, 0x4C, 0x8B, 0x7D]), Some((5, Some(15)))); // r15, [rbp]
        assert_eq!(probe_at([0x3E, 0x49, 0x8B, 0x34]), Some((5, Some(6)))); // rsi, [r12]
        assert_eq!(probe_at([0x3E, 0x4D, 0x8B, 0x45]), Some((5, Some(8)))); // r8, [r13]
        assert_eq!(probe_at([0x48, 0x8B, 0x02, 0xC3]), None);
    }
}
