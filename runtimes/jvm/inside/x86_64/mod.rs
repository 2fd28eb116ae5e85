//! HotSpot's frames and instructions on this architecture, and a way into a native method that collects first.

use alloc::vec::Vec;

use seamsan_host::patch::jump_to;

use crate::stress::before_native_call;

/// How far below an entry frame's frame pointer the address of its `JavaCallWrapper` lies.
pub const CALL_WRAPPER_SLOT: usize = 48;

/// Whether the code loads from its first argument, and is followed by code that returns the second.
pub fn is_safe_fetch(code: [u8; 8]) -> bool {
    const FORMS: [&[u8]; 4] = [
        // In the library: `mov eax, [rdi]; ret; mov eax, esi; ret`, and the same for a word.
        &[0x8B, 0x07, 0xC3, 0x89, 0xF0, 0xC3],
        &[0x48, 0x8B, 0x07, 0xC3, 0x48, 0x89, 0xF0, 0xC3],
        // Generated, by early updates of Java 17: `mov esi, [rdi]; mov rax, rsi; ret`, and the same for a word.
        &[0x8B, 0x37, 0x48, 0x8B, 0xC6, 0xC3],
        &[0x48, 0x8B, 0x37, 0x48, 0x8B, 0xC6, 0xC3],
    ];
    FORMS.iter().any(|form| code.starts_with(form))
}

/// Code that calls [`before_native_call`], and then jumps to `target`.
pub fn stub_for(target: usize) -> Vec<u8> {
    const LOAD_R11: [u8; 2] = [0x49, 0xBB];
    [&LOAD_R11[..], &target.to_ne_bytes(), &jump_to(enter_native as *const () as usize)].concat()
}

/// Calls [`before_native_call`], then jumps to r11 with the arguments and the stack as they were.
#[unsafe(naked)]
unsafe extern "C" fn enter_native() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 120",
        ".cfi_adjust_cfa_offset 120",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
        "mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 48], r11",
        "movq [rsp + 56], xmm0; movq [rsp + 64], xmm1; movq [rsp + 72], xmm2; movq [rsp + 80], xmm3",
        "movq [rsp + 88], xmm4; movq [rsp + 96], xmm5; movq [rsp + 104], xmm6; movq [rsp + 112], xmm7",
        "call {}",
        "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]",
        "mov r8, [rsp + 32]; mov r9, [rsp + 40]; mov r11, [rsp + 48]",
        "movq xmm0, [rsp + 56]; movq xmm1, [rsp + 64]; movq xmm2, [rsp + 72]; movq xmm3, [rsp + 80]",
        "movq xmm4, [rsp + 88]; movq xmm5, [rsp + 96]; movq xmm6, [rsp + 104]; movq xmm7, [rsp + 112]",
        "add rsp, 120",
        ".cfi_adjust_cfa_offset -120",
        "jmp r11",
        ".cfi_endproc",
        sym before_native_call,
    )
}
