//! The ways into Julia's collector that must leave no Rust frame on the stack, since it may throw.

use core::arch::x86_64::__cpuid;

use seamsan_host::calls::{Caller, HeldCall};

use crate::ccalls::{self, STUBS};
use crate::entries::{BIG, ORIGINALS};
use crate::stress::{self, Collection};

const STUB_SIZE: usize = 16;

/// Starts a function with a frame pointer, and tells unwinders so.
macro_rules! begin_frame {
    () => {
        ".cfi_startproc
        push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
        mov rbp, rsp; .cfi_def_cfa_register rbp"
    };
}

pub fn has_stubs() -> bool {
    const HAS_XSAVE: u32 = 1 << 27;
    __cpuid(1).ecx & HAS_XSAVE != 0
}

/// Code that asks [`ccalls::decide`] with this index, and then does as it says.
pub fn stub(index: usize) -> usize {
    stubs as *const () as usize + index * STUB_SIZE
}

extern "C" fn decide(in_stub: usize, caller: Caller) -> ccalls::Decision {
    ccalls::decide((in_stub - stub(0)) / STUB_SIZE, caller)
}

/// Each stub passes an address within itself in r11.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".rept {count}",
        "2: lea r11, [rip]",
        ".byte 0xE9",
        ".long {through} - . - 4",
        ".skip {size} - (. - 2b), 0xCC",
        ".endr",
        ".cfi_endproc",
        count = const STUBS,
        size = const STUB_SIZE,
        through = sym collect_then_call,
    )
}

/// Keeps every register that may hold an argument, and leaves the stack as the caller made it.
#[unsafe(naked)]
unsafe extern "C" fn collect_then_call() {
    core::arch::naked_asm!(
        begin_frame!(),
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax; push r11",
        "sub rsp, {area}",
        "and rsp, -64",
        // The area's header must start as zeros.
        "lea rdi, [rsp + 512]; mov ecx, 8; xor eax, eax; rep stosq",
        "mov eax, {vectors}; xor edx, edx; xsave [rsp]",
        "mov rdi, r11; lea rsi, [rbp + 8]; mov rdx, [rbp]",
        "call {decide}",
        "mov [rbp - 64], rax",
        "mov edi, edx",
        "test edi, edi",
        "jz 2f",
        "call [rip + {collect}]",
        "2: mov eax, {vectors}; xor edx, edx; xrstor [rsp]",
        "lea rsp, [rbp - 64]",
        "pop r11; pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; pop rbp",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "jmp r11",
        ".cfi_endproc",
        // The XMM registers, and the upper parts of YMM and ZMM.
        vectors = const 0b100_0110,
        area = const 2688,
        decide = sym decide,
        collect = sym stress::COLLECT,
    )
}

/// Takes the arguments of `Entry::Big`, and writes the tag as `Entry::Typed` does.
#[unsafe(naked)]
pub unsafe extern "C" fn allocate_big_with_tag() {
    core::arch::naked_asm!(
        begin_frame!(),
        "push rdx; push rdx",
        "call [rip + {originals} + {big}]",
        "pop rdx",
        "mov [rax - 8], rdx",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        originals = sym ORIGINALS,
        big = const BIG * 8,
    )
}

impl Collection {
    /// Where a held call of up to five arguments must go for this to happen before it reaches `next`.
    pub fn before(self, call: &mut HeldCall, next: usize) -> usize {
        call.arguments[5] = next << 8 | self as usize;
        collect_then_jump as *const () as usize
    }
}

/// In assembly, because a collection may end in an `InterruptException`.
#[unsafe(naked)]
unsafe extern "C" fn collect_then_jump() {
    core::arch::naked_asm!(
        begin_frame!(),
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9",
        "movzx edi, r9b",
        "call [rip + {}]",
        "pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; pop rbp",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "shr r9, 8",
        "jmp r9",
        ".cfi_endproc",
        sym stress::COLLECT,
    )
}
