//! Frames as x86-64 has them: a call pushes its return address, and rbp may point to the caller's.
//!
//! A step's `saved` is how many words below the caller's stack pointer its frame pointer lies, or zero if it is not saved.

mod rows;

pub use rows::step_of;
use seamsan_platform::arch::Cursor;
use seamsan_platform::memory::Memory;

pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
pub const MAX_RULES: usize = 20;
pub const SAVED_BITS: u32 = 7;

#[inline(always)]
pub fn return_place(top: usize, _distance: usize, _saved: u8) -> usize {
    top.wrapping_sub(8)
}

/// The return address and the caller's frame pointer. `top` is its stack pointer, which lies `distance` above the base.
#[inline(always)]
pub fn restored(frame: Cursor, top: usize, distance: usize, saved: u8, memory: impl Memory) -> (usize, usize) {
    let fp = memory.word(top.wrapping_sub(usize::from(saved.max(1)) * 8));
    (memory.word(return_place(top, distance, saved)), core::hint::select_unpredictable(saved == 0, frame.fp, fp))
}

#[cfg(test)]
mod tests {
    use seamsan_platform::arch::{Caller, Cursor};
    use seamsan_platform::memory::Snapshot;

    use crate::rule::MAX_FRAME;
    use crate::{Code, Rule, Step, frames, return_addresses};

    const STACK: usize = 0x7000_0000;

    /// The code at `0x10_000 * (n + 1)` has the step at `n`.
    fn unwind(steps: &[Step], fp: usize, words: &[usize]) -> Vec<(usize, usize)> {
        let rule_at = |pc: usize| Rule::new(steps.get(pc / 0x10_000 - 1).copied().unwrap_or(Step::End), Code::Library);
        let all = frames(Cursor { pc: 0x10_000, sp: STACK, fp }, Snapshot { start: STACK, words }, rule_at);
        all.skip(1).map(|frame| (frame.pc, (frame.sp - STACK) / 8)).collect()
    }

    #[test]
    fn a_frame_pointer_is_restored_through_frames_that_use_it_for_other_things() {
        let steps = [
            Step::FromSp { words: 3, saved: 2 },
            Step::FromSp { words: 1, saved: 0 },
            Step::FromFp { words: 2, saved: 2 },
        ];
        let words = [99, STACK + 6 * 8, 0x20_000, 0x30_000, 99, 99, 0, 0x40_000];
        assert_eq!(unwind(&steps, 12345, &words), [(0x20_000, 3), (0x30_000, 4), (0x40_000, 8)]);
    }

    #[test]
    fn a_realigned_frame_keeps_its_callers_stack_pointer() {
        let words = [STACK + 5 * 8, 0, 99, 99, 0x20_000];
        assert_eq!(unwind(&[Step::Realigned { words: 1 }], STACK + 8, &words), [(0x20_000, 5)]);
    }

    #[test]
    fn a_signal_frame_leads_to_the_interrupted_instruction() {
        let mut words = [0; 28];
        (words[20], words[21]) = (STACK + 800, 0x20_000);
        assert_eq!(unwind(&[Step::Signal], 0, &words), [(0x20_001, 100)]);
    }

    #[test]
    fn a_guess_needs_a_likely_frame_pointer() {
        let words = [99, 0, 0x20_000];
        assert_eq!(unwind(&[Step::Guess], STACK + 8, &words), [(0x20_000, 3)]);
        for fp in [0, STACK + 9, STACK - 8, STACK + MAX_FRAME] {
            assert_eq!(unwind(&[Step::Guess], fp, &words), []);
        }
    }

    #[test]
    fn a_stack_ends_at_what_is_no_return_address() {
        for words in [&[0][..], &[17], &[usize::MAX], &[]] {
            assert_eq!(unwind(&[Step::FromSp { words: 1, saved: 0 }], 0, words), []);
        }
    }

    #[test]
    fn a_rule_keeps_what_fits_and_ends_the_stack_at_a_frame_that_does_not() {
        let step = Step::FromFp { words: (1 << 18) - 1, saved: 127 };
        let rule = Rule::from_bits(Rule::new(step, Code::Engine).bits());
        assert_eq!((rule.step(), rule.code()), (step, Code::Engine));
        assert_eq!(Rule::new(Step::FromSp { words: 1 << 18, saved: 0 }, Code::Own).step(), Step::End);
    }

    #[test]
    fn frame_pointers_are_followed_only_up_the_stack() {
        let words = [0x10_000, STACK + 3 * 8, 0x20_000, STACK + 8, 0x30_000];
        let found = return_addresses(Caller { sp: STACK, fp: STACK + 8 }, Snapshot { start: STACK, words: &words });
        assert_eq!(found.collect::<Vec<_>>(), [(0x10_000, STACK), (0x20_000, STACK + 16), (0x30_000, STACK + 32)]);
    }
}
