//! Code that stands between Go and this library. Go must know each return address on a goroutine's stack, so
//! what runs there only jumps. No Go function expects anything in r12.

use alloc::{vec, vec::Vec};
use core::arch::naked_asm;
use core::ops::Range;
use core::sync::atomic::AtomicBool;

use seamsan_host::calls::call_address;
use seamsan_host::memory;
use seamsan_host::patch::jump_to;

const CALL: u8 = 0xE8;
const CALL_LENGTH: usize = 5;

unsafe extern "C" {
    /// This library's own, which makes the last checks.
    fn _exit(status: i32) -> !;
}

/// The instruction at `place` that calls a function.
pub fn call_of(function: usize, place: usize) -> [u8; CALL_LENGTH] {
    let [a, b, c, d] = (function.wrapping_sub(place + CALL_LENGTH) as u32).to_le_bytes();
    [CALL, a, b, c, d]
}

/// The first direct call of a function in some code.
pub fn find_call(caller: Range<usize>, callee: usize) -> Option<usize> {
    memory::bytes_of(caller.clone())
        .array_windows()
        .zip(caller)
        .find(|&(bytes, place)| *bytes == call_of(callee, place))
        .map(|(_, place)| place)
}

fn load_r12(word: usize) -> Vec<u8> {
    [&[0x49, 0xBC][..], &word.to_ne_bytes()].concat()
}

fn jump_with_r12(word: usize, target: unsafe extern "C" fn()) -> Vec<u8> {
    [load_r12(word), jump_to(target as usize)].concat()
}

/// Sets a flag, and goes on to a function.
pub fn setting(flag: &'static AtomicBool, value: bool, function: usize) -> Vec<u8> {
    let store_at_r12 = vec![0x41, 0xC6, 0x04, 0x24, value.into()];
    [load_r12(flag.as_ptr() as usize), store_at_r12, jump_to(function)].concat()
}

/// Stands in for `runtime.exit`. `asmcgocall` takes it to the thread's own stack.
pub fn exit_through_c(asmcgocall: usize) -> Vec<u8> {
    #[unsafe(naked)]
    unsafe extern "C" fn exit() {
        naked_asm!(
            "mov eax, [rsp + 8]",
            "push rax; push rax",
            "push qword ptr [rip + {}@GOTPCREL]",
            "call r12",
            "ud2",
            sym _exit,
        )
    }
    jump_with_r12(asmcgocall, exit)
}

/// A call of Go's that goes by way of a hook, which runs on the thread's own stack. Go takes the goroutine for running
/// meanwhile, and so leaves its stack alone.
#[repr(C)]
pub struct HookedCall {
    pub asmcgocall: usize,
    pub hook: extern "C" fn(&mut Stop),
    /// It takes at most one word.
    pub callee: usize,
    pub errorf: usize,
}

/// What a [`HookedCall`]'s hook sees.
#[repr(C)]
pub struct Stop {
    pub argument: usize,
    pub goroutine: usize,
    format: *const u8,
    format_length: usize,
}

impl Stop {
    /// Has the argument's `Errorf` called in the callee's place.
    pub fn fail_with(&mut self, format: &'static str) {
        (self.format, self.format_length) = (format.as_ptr(), format.len());
    }
}

pub fn hooked_call(hooked_call: &'static HookedCall) -> Vec<u8> {
    #[unsafe(naked)]
    unsafe extern "C" fn go_round() {
        naked_asm!(
            "push r12; push 0; push 0; push r14; push rax",
            "mov rax, rsp; push 0; push rax; push qword ptr [r12 + 8]",
            "call [r12]",
            "add rsp, 24; pop rax; pop r14; pop rbx; pop rcx; pop r12",
            "xorps xmm15, xmm15",
            "test rcx, rcx; jnz 2f",
            "jmp [r12 + 16]",
            "2: xor edi, edi; xor esi, esi; xor r8d, r8d",
            "jmp [r12 + 24]",
        )
    }
    jump_with_r12(hooked_call as *const _ as usize, go_round)
}

/// The offset of the string that a getter returns: its code loads two words that lie side by side.
pub fn string_field(getter: &[u8]) -> Option<usize> {
    // `mov reg, [reg + offset]`, with an offset of four bytes and not from the stack pointer
    let offset = |&[prefix, opcode, operands, a, b, c, d]: &[u8; 7]| {
        let is_load = (prefix, opcode, operands >> 6) == (0x48, 0x8B, 2) && operands & 7 != 4;
        is_load.then(|| u32::from_le_bytes([a, b, c, d]) as usize)
    };
    let offsets: Vec<_> = getter.array_windows().filter_map(offset).collect();
    offsets.iter().copied().find(|offset| offsets.contains(&(offset + 8)))
}

/// Stands in for the pad through which `asmcgocall` jumps to a C function. `hook` may change that one's argument.
pub fn before_c_function(hook: extern "C" fn(usize) -> usize) -> Vec<u8> {
    #[unsafe(naked)]
    unsafe extern "C" fn pad() {
        naked_asm!(
            ".cfi_startproc",
            "push rax; .cfi_adjust_cfa_offset 8",
            "mov rdi, rbx",
            "call r12",
            "mov rdi, rax",
            "pop rax; .cfi_adjust_cfa_offset -8",
            "jmp rax",
            ".cfi_endproc",
        )
    }
    jump_with_r12(hook as usize, pad)
}

/// Calls a Go function through `crosscall2`. That one's caller has room for the function to save three words.
///
/// # Safety
/// As for `Program::call_back`.
pub unsafe fn call_go(crosscall: usize, function: usize, [first, second, third]: [usize; 3]) {
    #[unsafe(naked)]
    unsafe extern "C" fn unpack() {
        naked_asm!("mov r12, [rax]; mov rbx, [rax + 16]; mov rcx, [rax + 24]; mov rax, [rax + 8]", "jmp r12")
    }
    let call = [function, first, second, third];
    // SAFETY: it calls `unpack` as a Go function, with the second argument. The last is a context for tracebacks.
    unsafe { call_address(crosscall, [unpack as *const () as usize, call.as_ptr() as usize, 0, 0]) };
}
