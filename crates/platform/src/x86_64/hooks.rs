//! Stubs that are made at run time, and put a hook before any function or around it.

use alloc::vec::Vec;
use core::ops::Range;

use super::jump_to;
use crate::hooks::{Hook, Hooked, enter, leave};

const MOVE_TO_R10: [u8; 2] = [0x49, 0xBA];

impl Hooked {
    /// Code that can be called in the function's place. No C function expects anything in r10.
    pub fn stub(&'static self) -> Vec<u8> {
        let address = core::ptr::from_ref(self) as usize;
        [&MOVE_TO_R10[..], &address.to_ne_bytes(), &jump_to(run_hook as *const () as usize)].concat()
    }
}

/// Code for a function's entry. It jumps to `function` if a direct call in a range of less than 2 GiB has led here, and
/// else goes on. It changes only the flags: compilers count on registers that a known callee leaves alone.
pub fn bypass_for_direct_calls_in(callers: &Range<usize>, function: usize) -> Vec<u8> {
    const SAVE_R10: [u8; 5] = [0x4C, 0x89, 0x54, 0x24, 0xF8];
    const ADD_RETURN_ADDRESS: [u8; 4] = [0x4C, 0x03, 0x14, 0x24];
    const COMPARE_R10: [u8; 3] = [0x49, 0x81, 0xFA];
    const LOAD_RETURN_ADDRESS: [u8; 4] = [0x4C, 0x8B, 0x14, 0x24];
    /// `cmp byte [r10 - 5], 0xE8`
    const COMPARE_WITH_CALL: [u8; 5] = [0x41, 0x80, 0x7A, 0xFB, 0xE8];
    const RESTORE_R10: [u8; 5] = [0x4C, 0x8B, 0x54, 0x24, 0xF8];
    const SKIP_IF_NOT_BELOW: u8 = 0x73;
    const SKIP_IF_NOT_EQUAL: u8 = 0x75;
    let (start, length) = (callers.start.wrapping_neg().to_ne_bytes(), (callers.len() as u32).to_ne_bytes());
    let bypass = [&RESTORE_R10[..], &jump_to(function)].concat();
    let if_direct =
        [&LOAD_RETURN_ADDRESS[..], &COMPARE_WITH_CALL, &[SKIP_IF_NOT_EQUAL, bypass.len() as u8], &bypass].concat();
    let in_range = [&SAVE_R10[..], &MOVE_TO_R10, &start, &ADD_RETURN_ADDRESS, &COMPARE_R10, &length].concat();
    [&in_range[..], &[SKIP_IF_NOT_BELOW, if_direct.len() as u8], &if_direct].concat()
}

/// Its frame holds the floating-point arguments, the [`Hooked`] at 128, and the call at 144.
#[unsafe(naked)]
unsafe extern "C" fn run_hook() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 216; .cfi_adjust_cfa_offset 216",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps [rsp + 16 * \\n], xmm\\n; .endr",
        "mov [rsp + 128], r10",
        "mov [rsp + 144], rdi; mov [rsp + 152], rsi; mov [rsp + 160], rdx; mov [rsp + 168], rcx",
        "mov [rsp + 176], r8; mov [rsp + 184], r9; mov [rsp + 192], rax; mov [rsp + 200], rbp",
        "lea rdi, [rsp + 144]; mov rsi, r10",
        "call {enter}",
        "mov r11, rax; test rdx, rdx",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps xmm\\n, [rsp + 16 * \\n]; .endr",
        "mov rdi, [rsp + 144]; mov rsi, [rsp + 152]; mov rdx, [rsp + 160]; mov rcx, [rsp + 168]",
        "mov r8, [rsp + 176]; mov r9, [rsp + 184]; mov rax, [rsp + 192]",
        "jnz 2f",
        "add rsp, 216; .cfi_adjust_cfa_offset -216",
        "jmp r11",
        ".cfi_adjust_cfa_offset 216",
        "2: .rept {copied}; push [rsp + 216 + 8 * {copied}]; .cfi_adjust_cfa_offset 8; .endr",
        "call r11",
        "add rsp, 8 * {copied}; .cfi_adjust_cfa_offset -8 * {copied}",
        "mov [rsp + 192], rax; mov [rsp + 136], rdx; movaps [rsp], xmm0; movaps [rsp + 16], xmm1",
        "lea rdi, [rsp + 144]; mov rsi, [rsp + 128]",
        "call {leave}",
        "mov rax, [rsp + 192]; mov rdx, [rsp + 136]; movaps xmm0, [rsp]; movaps xmm1, [rsp + 16]",
        "add rsp, 216; .cfi_adjust_cfa_offset -216",
        "ret",
        ".cfi_endproc",
        copied = const Hook::STACK_ARGUMENTS,
        enter = sym enter,
        leave = sym leave,
    )
}
