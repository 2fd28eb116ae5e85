//! Thread-local storage.

use core::arch::asm;
use core::ops::Range;

use super::peek;

// `thread_local!` in a shared library may call malloc; the initial-exec model is a plain load. The word lies 8 bytes
// in. So before the loader has filled in the offset, the load gives that word of the control block, which is zero.
core::arch::global_asm!(
    ".section .tbss,\"awT\",@nobits",
    ".globl seamsan_thread",
    ".hidden seamsan_thread",
    ".balign 8",
    "seamsan_thread: .zero 16",
    ".text",
);

#[inline(always)]
fn word() -> *mut usize {
    thread_pointer().wrapping_add_signed(block_offset() + 8) as *mut usize
}

/// The one word that the library keeps for this thread. It starts as zero.
#[inline(always)]
pub fn thread_word() -> usize {
    // SAFETY: the word is this thread's own.
    unsafe { *word() }
}

/// # Safety
/// [`super::has_thread_word`] must be true, and the value what the word's readers expect.
pub unsafe fn set_thread_word(value: usize) {
    // SAFETY: the word is this thread's own.
    unsafe { word().write_volatile(value) };
}

/// From a thread's control block to its countdown, a word that instrumented code and the library share. It starts as zero.
pub fn countdown_offset() -> isize {
    block_offset()
}

#[inline(always)]
pub(crate) fn block_offset() -> isize {
    let offset: isize;
    // SAFETY: the word is this library's own.
    unsafe {
        asm!("adrp {0}, :gottprel:seamsan_thread", "ldr {0}, [{0}, :gottprel_lo12:seamsan_thread]", out(reg) offset,
             options(nostack, readonly, preserves_flags));
    }
    offset
}

/// The address of this thread's control block, which a child of `vfork` shares.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads the register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// What control blocks are aligned to.
pub const CONTROL_BLOCK_ALIGN: usize = 16;

/// If a mapping is a stack of glibc's, where its record of the thread starts. That lies below the thread's variables,
/// and has the start and the size of the stack with its guard.
pub fn thread_record_in(stack: &Range<usize>) -> Option<usize> {
    /// Few programs have more thread-local variables in the modules that they start with.
    const REACH: usize = 32 << 10;
    /// The record has fewer bytes before those two words.
    const LEAD: usize = 1536;
    let describes_stack = |&at: &usize| peek(at) < stack.start && peek(at).wrapping_add(peek(at + 8)) == stack.end;
    let places = (stack.end.saturating_sub(REACH).max(stack.start + LEAD)..stack.end - 8).step_by(8);
    places.rev().find(|at| peek(*at) != 0 && describes_stack(at)).map(|at| at - LEAD)
}
