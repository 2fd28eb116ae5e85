//! Machine code and relocations, as bytes.

use alloc::vec::Vec;
use core::arch::asm;
use core::ops::Range;

pub const ELF_MACHINE: u16 = libc::EM_AARCH64;
/// The kinds of relocation that give a symbol's address, for data and for calls.
pub const SYMBOL_RELOCATIONS: [u32; 2] = [1025, 1026];
/// A symbol's address plus the addend, as in a table of virtual functions.
pub const ADDRESS_RELOCATION: u32 = 257;
/// The kind that only adds the module's bias.
pub const RELATIVE_RELOCATION: u32 = 1027;

pub const JUMP_LENGTH: usize = 16;
/// `br x16`, which may land on the mark that a protected function starts with.
pub(super) const JUMP_BY_X16: u32 = 0xD61F_0200;

/// Loads the register from so many instructions further on.
pub(super) const fn load_literal(register: u32, distance: u32) -> u32 {
    0x5800_0000 | distance << 5 | register
}

/// Instructions, and the words that they load.
pub(super) fn assemble(instructions: &[u32], words: &[usize]) -> Vec<u8> {
    instructions.iter().flat_map(|it| it.to_le_bytes()).chain(words.iter().flat_map(|it| it.to_ne_bytes())).collect()
}

/// Code for a function's entry that jumps to any address.
pub fn jump_to(target: usize) -> Vec<u8> {
    assemble(&[load_literal(16, 2), JUMP_BY_X16], &[target])
}

/// Has all processors run what was just written to these addresses, and not what their caches still hold.
pub fn code_written(range: Range<usize>) {
    let cache_type: usize;
    // SAFETY: Linux lets programs read the register and clean the caches, which changes no contents.
    unsafe {
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags));
        let lines = |shift: u32| {
            let line = 4 << (cache_type >> shift & 15);
            (range.start / line * line..range.end).step_by(line)
        };
        lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", options(nostack, preserves_flags));
        lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", "isb", options(nostack, preserves_flags));
    }
}

/// Where a `b` or a `bl` at an address goes.
pub(super) fn branch_target(instruction: u32, address: usize) -> usize {
    address.wrapping_add_signed(((instruction << 6) as i32 >> 4) as isize)
}

/// The page that an `adrp` at an address gives.
fn page_of(instruction: u32, address: usize) -> Option<usize> {
    let pages = (instruction << 8) as i32 >> 13 << 2 | (instruction >> 29 & 3) as i32;
    (instruction & 0x9F00_0000 == 0x9000_0000).then(|| (address & !0xFFF).wrapping_add_signed((pages as isize) << 12))
}

/// The word through which the instruction before a return address calls another module's function by its name.
/// Nothing is read but near the return address, and where `is_mapped` allows.
pub fn slot_of_call(
    return_address: usize,
    read: impl Fn(usize) -> [u8; 4],
    is_mapped: impl Fn(usize) -> bool,
) -> Option<usize> {
    const CALL: u32 = 0b10_0101;
    /// `bti c`
    const LANDING_MARK: u32 = 0xD503_245F;
    /// `ldr x17, [x16, offset]`
    const LOAD_SLOT: u32 = 0xF940_0211;
    const OFFSET: u32 = 0xFFF << 10;
    let read = |address| u32::from_le_bytes(read(address));
    let call = Some(read(return_address - 4)).filter(|call| call >> 26 == CALL)?;
    let stub = Some(branch_target(call, return_address - 4)).filter(|&stub| is_mapped(stub))?;
    let stub = if read(stub) == LANDING_MARK { stub + 4 } else { stub };
    let load = Some(read(stub + 4)).filter(|load| load & !OFFSET == LOAD_SLOT)?;
    Some(page_of(read(stub), stub)? + ((load & OFFSET) >> 10) as usize * 8).filter(|&slot| is_mapped(slot))
}

/// The addresses of this library's ELF header and dynamic section, without the table that the loader fills.
#[inline(always)]
pub fn own_header_and_dynamic() -> (usize, usize) {
    let (header, dynamic);
    // SAFETY: it only computes two addresses.
    unsafe {
        asm!("adrp {0}, __ehdr_start", "add {0}, {0}, :lo12:__ehdr_start",
             "adrp {1}, _DYNAMIC", "add {1}, {1}, :lo12:_DYNAMIC", out(reg) header, out(reg) dynamic);
    }
    (header, dynamic)
}

/// The first instruction in some code, which lies at `start`, that takes an address relative to its own.
pub fn reference_to(target: usize, code: &[u8], start: usize) -> Option<usize> {
    /// Compilers put other instructions between the two that form an address.
    const REACH: usize = 16;
    const ADD: u32 = 0x9100_0000;
    let instructions = || code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    let is_it = |&(number, first): &(usize, u32)| {
        let add = ADD | (target as u32 & 0xFFF) << 10 | (first & 31) << 5;
        page_of(first, start + number * 4) == Some(target & !0xFFF)
            && instructions().skip(number).take(REACH).any(|later| later & !31 == add)
    };
    instructions().enumerate().find(is_it).map(|(number, _)| start + number * 4)
}
