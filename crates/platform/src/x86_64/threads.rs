//! Thread-local storage.

// `thread_local!` in a shared library may call malloc; the initial-exec model is a plain load. The word lies 32 bytes
// in. So before the loader has filled in the offset, the load gives that word of the control block, which is zero.
core::arch::global_asm!(
    ".section .tbss,\"awT\",@nobits",
    ".globl seamsan_thread",
    ".hidden seamsan_thread",
    ".balign 8",
    "seamsan_thread: .zero 40",
    ".text",
);

/// The one word that the library keeps for this thread. It starts as zero.
#[inline(always)]
pub fn thread_word() -> usize {
    let word;
    // SAFETY: the word is this thread's own.
    unsafe {
        core::arch::asm!("mov {0}, [rip + seamsan_thread@GOTTPOFF]", "mov {0}, fs:[{0} + 32]", out(reg) word,
                         options(nostack, pure, readonly, preserves_flags));
    }
    word
}

/// # Safety
/// [`super::has_thread_word`] must be true, and the value what the word's readers expect.
pub unsafe fn set_thread_word(word: usize) {
    // SAFETY: the word is this thread's own.
    unsafe {
        core::arch::asm!("mov {0}, [rip + seamsan_thread@GOTTPOFF]", "mov fs:[{0} + 32], {1}",
                         out(reg) _, in(reg) word, options(nostack, preserves_flags));
    }
}

/// From a thread's control block to its countdown, a word that instrumented code and the library share. It starts as zero.
pub fn countdown_offset() -> isize {
    block_offset() + 24
}

#[inline(always)]
pub(crate) fn block_offset() -> isize {
    let offset: isize;
    // SAFETY: the word is this library's own.
    unsafe {
        core::arch::asm!("mov {}, [rip + seamsan_thread@GOTTPOFF]", out(reg) offset,
                         options(nostack, readonly, preserves_flags));
    }
    offset
}

/// The address of this thread's control block, which a child of `vfork` shares.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word of a thread's control block is that block's address.
    unsafe { core::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// What control blocks are aligned to.
pub const CONTROL_BLOCK_ALIGN: usize = 64;

/// If a mapping is a stack of glibc's, where its record of the thread starts. That lies on top, and points to itself twice.
pub fn thread_record_in(stack: &core::ops::Range<usize>) -> Option<usize> {
    let is_control_block = |&address: &usize| super::peek(address) == address && super::peek(address + 16) == address;
    (stack.end - super::MIN_PAGE..stack.end - CONTROL_BLOCK_ALIGN).step_by(CONTROL_BLOCK_ALIGN).find(is_control_block)
}
