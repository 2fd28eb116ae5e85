//! Machine code and relocations, as bytes.

use alloc::vec::Vec;
use core::arch::asm;

pub const ELF_MACHINE: u16 = libc::EM_X86_64;
/// The kinds of relocation that give a symbol's address, for data and for calls.
pub const SYMBOL_RELOCATIONS: [u32; 2] = [6, 7];
/// A symbol's address plus the addend, as in a table of virtual functions.
pub const ADDRESS_RELOCATION: u32 = 1;
/// The kind that only adds the module's bias.
pub const RELATIVE_RELOCATION: u32 = 8;

/// `jmp [rip]`, which the target's address follows.
const JUMP: [u8; 6] = [0xFF, 0x25, 0, 0, 0, 0];
pub const JUMP_LENGTH: usize = JUMP.len() + 8;

/// Code that jumps to any address, and changes no register.
pub fn jump_to(target: usize) -> Vec<u8> {
    [&JUMP[..], &target.to_ne_bytes()].concat()
}

/// The processor keeps its caches of instructions in step by itself.
#[inline(always)]
pub fn code_written(_range: core::ops::Range<usize>) {}

/// The word through which the instruction before a return address calls another module's function by its name.
/// Nothing is read but near the return address, and where `is_mapped` allows.
pub fn slot_of_call(
    return_address: usize,
    read: impl Fn(usize) -> [u8; 7],
    is_mapped: impl Fn(usize) -> bool,
) -> Option<usize> {
    let relative_to = |end: usize| {
        let [_, _, _, distance @ ..] = read(end - 7);
        Some(end.wrapping_add_signed(i32::from_ne_bytes(distance) as isize)).filter(|&address| is_mapped(address))
    };
    let slot_of_stub = |stub: usize| match read(stub) {
        // `jmp [rip + slot]`, after `endbr64` and `bnd` or without them.
        [0xFF, 0x25, ..] => relative_to(stub + 6),
        [0xF3, 0x0F, 0x1E, 0xFA, 0xFF, 0x25, _] => relative_to(stub + 10),
        [0xF3, 0x0F, 0x1E, 0xFA, 0xF2, 0xFF, 0x25] => relative_to(stub + 11),
        _ => None,
    };
    match read(return_address - 7) {
        // `call stub` and `call [rip + slot]`.
        [_, _, 0xE8, ..] => relative_to(return_address).and_then(slot_of_stub),
        [_, 0xFF, 0x15, ..] => relative_to(return_address),
        _ => None,
    }
}

/// The addresses of this library's ELF header and dynamic section, without the table that the loader fills.
#[inline(always)]
pub fn own_header_and_dynamic() -> (usize, usize) {
    let (header, dynamic);
    // SAFETY: it only computes two addresses.
    unsafe { asm!("lea {}, [rip + __ehdr_start]", "lea {}, [rip + _DYNAMIC]", out(reg) header, out(reg) dynamic) };
    (header, dynamic)
}

/// The first instruction in some code, which lies at `start`, that takes an address relative to its own.
pub fn reference_to(target: usize, code: &[u8], start: usize) -> Option<usize> {
    let is_it = |&(offset, &[opcode, operands, a, b, c, d]): &(usize, &[u8; 6])| {
        let end = start + offset + 6;
        opcode == 0x8D
            && operands & 0xC7 == 5
            && end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize) == target
    };
    code.array_windows().enumerate().find(is_it).map(|(offset, _)| start + offset)
}
