//! The part of `arch` that is the same for every processor.

use core::arch::asm;
use core::mem::offset_of;

use libc::{siginfo_t, ucontext_t};

use crate::arch::{INFO_OFFSET, block_offset, countdown_offset, peek, thread_pointer};

/// Calls a C function with up to six integer or pointer arguments.
///
/// # Safety
/// The address must be that of a function which expects these arguments and does not unwind.
#[inline(always)]
pub unsafe fn call_address<const N: usize>(address: usize, arguments: [usize; N]) -> usize {
    let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: as the caller promised. A function ignores further arguments.
    unsafe {
        if N == 0 {
            return core::mem::transmute::<usize, extern "C" fn() -> usize>(address)();
        }
        if N <= 3 {
            return core::mem::transmute::<usize, extern "C" fn(usize, usize, usize) -> usize>(address)(
                at(0),
                at(1),
                at(2),
            );
        }
        type Function = extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
        core::mem::transmute::<usize, Function>(address)(at(0), at(1), at(2), at(3), at(4), at(5))
    }
}

/// Makes the compiler hold an address itself at this point, and not just what it can be computed from.
#[inline(always)]
pub fn held(mut address: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg) address, options(nostack, preserves_flags)) };
    address
}

/// Keeps the compiler from moving any read across this point, even of what it takes for a constant.
#[inline(always)]
pub fn barrier() {
    // SAFETY: there is no instruction.
    unsafe { asm!("") };
}

/// What a hook's entry shim passes on: the address of the call's return address, and the caller's frame pointer.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    pub sp: usize,
    pub fp: usize,
}

/// Where a thread stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub pc: usize,
    pub sp: usize,
}

/// A result for the caller, or the address of a function to jump to with the same arguments.
#[repr(C)]
pub struct Outcome {
    pub result: usize,
    /// Zero for none.
    pub jump: usize,
}

pub fn countdown() -> &'static core::sync::atomic::AtomicIsize {
    // SAFETY: the word lies in this thread's block of the library's variables, and nothing else has it.
    unsafe {
        core::sync::atomic::AtomicIsize::from_ptr(thread_pointer().wrapping_add_signed(countdown_offset()) as *mut isize)
    }
}

/// False until the loader has relocated this library.
#[inline(always)]
pub fn has_thread_word() -> bool {
    block_offset() != 0
}

/// The registers that a call preserves, which may hold the program's pointers, as `saving_registers` has pushed them.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SavedRegisters(usize);

impl SavedRegisters {
    /// From here up, the stack has them and then the program's frames.
    pub fn start(self) -> usize {
        self.0
    }
}

/// A signal that this thread is handling.
#[derive(Clone, Copy)]
pub struct SignalFrame(*mut ucontext_t);

impl SignalFrame {
    /// Whether a handler's arguments are the kernel's. Another handler may pass a signal on with made-up ones.
    pub fn is_genuine(info: usize, context: usize) -> bool {
        info == context.wrapping_add_signed(INFO_OFFSET)
    }

    /// # Safety
    /// The kernel must have given this context to a handler on this thread, which must not return while it is used.
    pub unsafe fn new(context: usize) -> Self {
        Self(context as *mut _)
    }

    pub fn context(self) -> usize {
        self.0 as usize
    }

    pub fn info(&self) -> &siginfo_t {
        // SAFETY: it is part of the frame, and nothing writes to it.
        unsafe { &*self.0.byte_offset(INFO_OFFSET).cast() }
    }

    /// Whether the thread stands at an address. A processor may have dropped its top byte.
    pub fn is_at(self, address: usize) -> bool {
        (self.pc() ^ address) << u8::BITS == 0
    }

    /// The mask that the thread gets back when the handler returns.
    pub fn mask(self) -> u64 {
        peek(self.context() + offset_of!(ucontext_t, uc_sigmask)) as u64
    }

    pub fn set_mask(self, mask: u64) {
        // SAFETY: `new` was promised the frame. The kernel's set is the first word of the C library's.
        unsafe { *(&raw mut (*self.0).uc_sigmask).cast() = mask };
    }
}

#[cfg(test)]
mod tests {
    use crate::arch::Pair;

    #[test]
    fn only_words_that_look_like_pointers_are_tagged() {
        const TAG: u64 = 0x8123 << 48;
        for (word, is_pointer) in [
            (0x7FFF_0000_1000, true),
            (0x40_0000, true),
            (0x4F_FFFF, true),
            (0x50_0000, false),
            (0x3F_FFFF, false),
            (0x1_0040_0000, false),
            (0xFFFF_FFFF_0040_0000, false),
            (0x4000, false),
            (0, false),
            (1.5f64.to_bits(), false),
        ] {
            let tagged = Pair::new(7, word).with_tagged_pointers(TAG, 0x40_0000, 0x10_0000);
            assert_eq!([tagged.first(), tagged.swapped().first()], [7, if is_pointer { word | TAG } else { word }]);
        }
    }
}
