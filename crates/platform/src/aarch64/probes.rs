//! Reads of memory that may be unmapped. Each is an unprivileged load or store, which in a program does what a plain one
//! does, and which no compiler makes. A fault handler knows it by that, and lets it fail and not crash.

use core::arch::asm;

/// The word at an address, or zero if it can't be read.
#[inline(always)]
pub fn peek(address: usize) -> usize {
    let word;
    // SAFETY: a load has no effect, and the fault handler steps over one that faults.
    unsafe { asm!("ldtr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags)) };
    word
}

/// Returns how many bytes were left.
///
/// # Safety
/// Nothing may rely on what is overwritten.
unsafe fn copy(from: usize, to: usize, mut length: usize) -> usize {
    // SAFETY: as the caller promised. After a fault the handler goes to x16: from words to bytes, and from those to the end.
    unsafe {
        asm!(
            "adr x16, 3f",
            "2: cmp {length}, 8; b.lo 3f",
            "ldtr {data}, [{from}, -1]; sttr {data}, [{to}, -1]",
            "add {from}, {from}, 8; add {to}, {to}, 8; sub {length}, {length}, 8; b 2b",
            "3: adr x16, 5f",
            "4: cbz {length}, 5f",
            "ldtrb {data:w}, [{from}, -1]; sttrb {data:w}, [{to}, -1]",
            "add {from}, {from}, 1; add {to}, {to}, 1; sub {length}, {length}, 1; b 4b",
            "5:",
            from = inout(reg) from.wrapping_add(1) => _,
            to = inout(reg) to.wrapping_add(1) => _,
            length = inout(reg) length,
            data = out(reg) _,
            out("x16") _,
            options(nostack),
        );
    }
    length
}

/// Fills `buffer` from an address as far as that can be read, and returns how far that was.
pub fn read_some(address: usize, buffer: &mut [u8]) -> usize {
    // SAFETY: only `buffer` is written.
    buffer.len() - unsafe { copy(address, buffer.as_mut_ptr() as usize, buffer.len()) }
}

/// Writes bytes to an address as far as that can be written.
///
/// # Safety
/// Nothing may rely on what is there.
pub unsafe fn write_some(address: usize, bytes: &[u8]) {
    // SAFETY: as the caller promised.
    unsafe { copy(bytes.as_ptr() as usize, address, bytes.len()) };
}

pub(super) enum Probe {
    /// With the register that is to get zero.
    Peek(usize),
    /// It is told apart by its offset, and goes on at the address in x16.
    Copy,
}

pub(super) fn probe_at(instruction: u32) -> Option<Probe> {
    const OFFSET: u32 = 0x1FF << 12;
    let is_unprivileged = instruction & 0x3F20_0C00 == 0x3800_0800;
    is_unprivileged.then_some(if instruction & OFFSET == 0 {
        Probe::Peek(instruction as usize % 32)
    } else {
        Probe::Copy
    })
}
