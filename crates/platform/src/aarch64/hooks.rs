//! Stubs that are made at run time, and put a hook before any function or around it.

use alloc::vec::Vec;
use core::ops::Range;

use super::code::{JUMP_BY_X16, assemble, load_literal};
use crate::hooks::{self, Hook, Hooked};

impl Hooked {
    /// Code that can be called in the function's place.
    pub fn stub(&'static self) -> Vec<u8> {
        let words = [core::ptr::from_ref(self) as usize, run_hook as *const () as usize];
        assemble(&[load_literal(17, 3), load_literal(16, 4), JUMP_BY_X16], &words)
    }
}

/// Code for a function's entry. It jumps to `function` if a direct call in a range has led here, and else goes on.
pub fn bypass_for_direct_calls_in(callers: &Range<usize>, function: usize) -> Vec<u8> {
    let instructions = [
        load_literal(16, 12),
        0xCB10_03D0, // sub x16, x30, x16
        load_literal(17, 12),
        0xEB11_021F, // cmp x16, x17
        0x5400_01C2, // b.hs to behind the words
        0xB85F_C3D0, // ldur w16, [x30, -4]
        0x531A_7E10, // lsr w16, w16, 26
        0x7100_961F, // cmp w16, the code of `bl`
        0x5400_0141, // b.ne to behind the words
        load_literal(16, 7),
        JUMP_BY_X16,
        0,
    ];
    assemble(&instructions, &[callers.start, callers.len(), function])
}

/// It is given the [`Hooked`] in x17. Its frame holds the floating-point arguments, that at 128, and the call at 144.
#[unsafe(naked)]
unsafe extern "C" fn run_hook() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        crate::hold!(),
        "sub sp, sp, 144; .cfi_adjust_cfa_offset 144",
        "stp q0, q1, [sp]; stp q2, q3, [sp, 32]; stp q4, q5, [sp, 64]; stp q6, q7, [sp, 96]",
        "str x17, [sp, 128]",
        "add x0, sp, 144; mov x1, x17",
        "bl {enter}",
        "mov x16, x0; mov x17, x1",
        "ldp q0, q1, [sp]; ldp q2, q3, [sp, 32]; ldp q4, q5, [sp, 64]; ldp q6, q7, [sp, 96]",
        "add x9, sp, 144",
        crate::load_arguments!("x9"),
        "cbnz x17, 2f",
        ".cfi_remember_state",
        "add sp, sp, 144; .cfi_adjust_cfa_offset -144",
        crate::leave_frame!(112),
        "br x16",
        ".cfi_restore_state",
        "2: sub sp, sp, 8 * {copied}; .cfi_def_cfa_offset 112 + 144 + 8 * {copied}",
        "ldp q16, q17, [x9, 112]; ldp q18, q19, [x9, 144]; stp q16, q17, [sp]; stp q18, q19, [sp, 32]",
        "blr x16",
        "add sp, sp, 8 * {copied}; .cfi_adjust_cfa_offset -8 * {copied}",
        "str x0, [sp, 144 + 72]; str x1, [sp, 136]; stp q0, q1, [sp]; stp q2, q3, [sp, 32]",
        "add x0, sp, 144; ldr x1, [sp, 128]",
        "bl {leave}",
        "ldr x0, [sp, 144 + 72]; ldr x1, [sp, 136]; ldp q0, q1, [sp]; ldp q2, q3, [sp, 32]",
        "add sp, sp, 144; .cfi_adjust_cfa_offset -144",
        crate::leave_frame!(112),
        "ret",
        ".cfi_endproc",
        copied = const Hook::STACK_ARGUMENTS,
        enter = sym hooks::enter,
        leave = sym hooks::leave,
    )
}

const _: () = assert!(Hook::STACK_ARGUMENTS == 8, "so many are copied");
