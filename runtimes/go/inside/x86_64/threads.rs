//! The way from a thread to its goroutine.

use core::ops::Range;

use seamsan_host::memory::{peek, read_array};
use seamsan_host::thread;

/// The offsets in a `g` of the bounds of its stack, its thread, and its stack pointer as it last left that stack.
const STACK: usize = 0;
const THREAD: usize = 0x30;
const SAVED_STACK_POINTER: usize = 0x38;

pub struct Threads {
    /// From the thread pointer to the running `g`. In C code, that is one which stands for the thread's own stack.
    running: isize,
    /// Where an `m` has the goroutine that it works for.
    goroutine: usize,
}

/// One that has called C.
pub struct Goroutine {
    pub stack: Range<usize>,
    /// The frame pointer of `asmcgocall`.
    pub frame: usize,
}

fn stack_of(goroutine: usize) -> Range<usize> {
    peek(goroutine + STACK)..peek(goroutine + STACK + 8)
}

impl Threads {
    /// The linker chooses one offset and each version the other. `_cgo_topofstack` has both in its code.
    pub fn from_code(top_of_stack: usize) -> Option<Self> {
        Self::decode(&read_array::<32>(top_of_stack), |offset| peek(top_of_stack.wrapping_add_signed(offset)))
    }

    fn decode(code: &[u8], word_at: impl Fn(isize) -> usize) -> Option<Self> {
        /// `mov rax, fs:[rcx]`
        const LOAD_THROUGH_RCX: &[u8] = &[0x64, 0x48, 0x8B, 0x01];
        /// `mov rax, [rax + THREAD]`, and the start of `mov rax, [rax + ...]`
        const FOLLOW: &[u8] = &[0x48, 0x8B, 0x40, THREAD as u8, 0x48, 0x8B, 0x80];
        let number = |a, b, c, d| i32::from_le_bytes([a, b, c, d]) as isize;
        let (running, rest) = match *code {
            // `mov rax, fs:[...]`, in an executable at a fixed address
            [0x64, 0x48, 0x8B, 0x04, 0x25, a, b, c, d, ref rest @ ..] => (number(a, b, c, d), rest),
            // `mov rcx, ...`, in any other
            [0x48, 0xC7, 0xC1, a, b, c, d, ref rest @ ..] => (number(a, b, c, d), rest.strip_prefix(LOAD_THROUGH_RCX)?),
            // `mov rcx, [rip + ...]`, in a library
            [0x48, 0x8B, 0x0D, a, b, c, d, ref rest @ ..] => {
                (word_at(7 + number(a, b, c, d)) as isize, rest.strip_prefix(LOAD_THROUGH_RCX)?)
            }
            _ => return None,
        };
        let goroutine = u32::from_le_bytes(*rest.strip_prefix(FOLLOW)?.first_chunk()?) as usize;
        Some(Self { running, goroutine })
    }

    #[inline(always)]
    fn running(&self) -> Option<usize> {
        Some(peek(thread::identity().wrapping_add_signed(self.running))).filter(|&running| running != 0)
    }

    /// The stack on which Go code is running.
    pub fn stack(&self) -> Range<usize> {
        self.running().map_or(0..0, stack_of)
    }

    /// The one that the thread works for.
    #[inline(always)]
    pub fn goroutine(&self) -> Option<usize> {
        let thread = Some(peek(self.running()? + THREAD)).filter(|&thread| thread != 0)?;
        Some(peek(thread + self.goroutine)).filter(|&goroutine| goroutine != 0)
    }

    /// The thread's goroutine, if it has left its stack from a call in this code.
    #[inline(always)]
    pub fn goroutine_in(&self, call: &Range<usize>) -> Option<Goroutine> {
        let goroutine = self.goroutine().filter(|&it| Some(it) != self.running())?;
        let (stack, frame) = (stack_of(goroutine), peek(goroutine + SAVED_STACK_POINTER));
        (stack.contains(&frame) && call.contains(&peek(frame + 8))).then_some(Goroutine { stack, frame })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_linking_gives_both_offsets() {
        let follow = [0x48, 0x8B, 0x40, 0x30, 0x48, 0x8B, 0x80, 0xB8, 0, 0, 0];
        let decode = |start: &[u8]| {
            let threads = Threads::decode(&[start, &follow].concat(), |offset| -offset as usize)?;
            Some((threads.running, threads.goroutine))
        };
        assert_eq!(decode(&[0x64, 0x48, 0x8B, 0x04, 0x25, 0xF8, 0xFF, 0xFF, 0xFF]), Some((-8, 0xB8)));
        assert_eq!(decode(&[0x48, 0xC7, 0xC1, 0xF0, 0xFF, 0xFF, 0xFF, 0x64, 0x48, 0x8B, 0x01]), Some((-16, 0xB8)));
        assert_eq!(decode(&[0x48, 0x8B, 0x0D, 17, 0, 0, 0, 0x64, 0x48, 0x8B, 0x01]), Some((-24, 0xB8)));
        assert_eq!(decode(&[0x55]), None);
    }
}
