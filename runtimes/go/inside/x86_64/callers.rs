//! Follows the frame pointers on a goroutine's stack, past the C frames that a callback has left on the thread's.

use core::ops::Range;

use seamsan_host::memory::Memory;
use seamsan_host::stacks::Cursor;

/// A saved frame pointer and a return address.
const LINK_SIZE: usize = 16;
/// `cgocallback` takes so much of the goroutine's stack, right below the frame that has called C.
const CALLBACK_FRAME_SIZE: usize = 40;

#[derive(Debug, PartialEq, Eq)]
pub enum Link {
    /// A return address.
    Call(usize),
    /// The frames so far were called by this one of C's.
    Callback(Cursor),
}

pub struct Callers<'a, M> {
    memory: M,
    /// The return address of an interrupted function that has no frame.
    first: Option<usize>,
    frame: usize,
    stack: Range<usize>,
    callback: &'a Range<usize>,
}

impl<'a, M: Memory> Callers<'a, M> {
    /// `callback` is the code of `cgocallback`.
    #[inline(always)]
    pub fn new(memory: M, frame: usize, stack: Range<usize>, callback: &'a Range<usize>) -> Self {
        Self { memory, first: None, frame, stack, callback }
    }

    pub fn interrupted(
        memory: M,
        at: Cursor,
        has_frame: bool,
        stack: Range<usize>,
        callback: &'a Range<usize>,
    ) -> Self {
        Self { first: (!has_frame).then(|| memory.word(at.sp)), ..Self::new(memory, at.fp, stack, callback) }
    }
}

impl<M: Memory> Iterator for Callers<'_, M> {
    type Item = Link;

    #[inline(always)]
    fn next(&mut self) -> Option<Link> {
        if let Some(first) = self.first.take() {
            return Some(Link::Call(first));
        }
        let (memory, frame) = (self.memory, self.frame);
        if self.stack.start > frame || frame >= self.stack.end.saturating_sub(8) {
            return None;
        }
        let (outer, return_address) = (memory.word(frame), memory.word(frame + 8));
        // Each frame lies above the last, so a damaged stack ends too.
        self.stack.start = frame + LINK_SIZE;
        if !self.callback.contains(&return_address) {
            self.frame = outer;
            return (return_address != 0).then_some(Link::Call(return_address));
        }
        // The saved pointer leads to the thread's stack: to the frame of `cgocallback`, and on to `crosscall2`, which
        // saves the pointer twice.
        let entry = memory.word(memory.word(outer));
        self.frame = frame + LINK_SIZE + CALLBACK_FRAME_SIZE;
        // The goroutine of a thread that C has started has no frames there.
        if memory.word(self.frame) == 0 {
            self.frame = 0;
        }
        Some(Link::Callback(Cursor { pc: memory.word(entry + 8), sp: entry + LINK_SIZE, fp: memory.word(entry) }))
    }
}

#[cfg(test)]
mod tests {
    use seamsan_host::memory::Snapshot;

    use super::*;

    const CALLBACK: Range<usize> = 0x900..0xA00;

    const fn word(index: usize) -> usize {
        0x7000_0000 + 8 * index
    }

    fn links(words: &[usize], stack: Range<usize>) -> Vec<Link> {
        Callers::new(Snapshot { start: word(0), words }, word(0), stack, &CALLBACK).collect()
    }

    #[test]
    fn a_callback_leads_to_its_c_caller_and_on_to_the_go_code_that_called_c() {
        let goroutine = [word(2), 0x100, word(13), 0x950, 0, 0, 0, 0, 0, word(11), 0x200, 0, 0x300];
        let words = [&goroutine[..], &[word(15), 0x400, word(16), 77, 0x500]].concat();
        let caller = Cursor { pc: 0x500, sp: word(18), fp: 77 };
        let expected = [Link::Call(0x100), Link::Callback(caller), Link::Call(0x200), Link::Call(0x300)];
        assert_eq!(links(&words, word(0)..word(13)), expected);
    }

    #[test]
    fn a_frame_pointer_that_leads_back_or_off_the_stack_ends_it() {
        assert_eq!(links(&[word(0), 0x100], word(0)..word(9)), [Link::Call(0x100)]);
        assert_eq!(links(&[word(2), 0x100, 0, 0x200], word(0)..word(2)), [Link::Call(0x100)]);
    }

    #[test]
    fn a_function_without_a_frame_has_its_return_address_on_top() {
        let (memory, at) =
            (Snapshot { start: word(0), words: &[0x100, 0, 0x200] }, Cursor { pc: 1, sp: word(0), fp: word(1) });
        let links: Vec<_> = Callers::interrupted(memory, at, false, word(0)..word(3), &CALLBACK).collect();
        assert_eq!(links, [Link::Call(0x100), Link::Call(0x200)]);
    }
}
