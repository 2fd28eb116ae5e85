//! Steps out of HotSpot's generated code, which has no unwind tables.
#![forbid(unsafe_code)]

use core::ops::Range;

use seamsan_host::memory::Memory;
use seamsan_host::stacks::{Cursor, unsigned};

use super::arch::CALL_WRAPPER_SLOT;

/// Half of a thread's usual stack.
const MAX_WORDS: usize = 1 << 16;

/// The innermost frame of the JVM's `library` on a part of the stack that has called Java. Each such call returns to
/// `call_stub_return`.
pub fn native_caller(
    memory: impl Memory,
    stack: Range<usize>,
    call_stub_return: usize,
    library: &Range<usize>,
) -> Option<Cursor> {
    let slots = (stack.start & !7..stack.end).step_by(8).take(MAX_WORDS);
    slots.filter(|&slot| unsigned(memory.word(slot)) == call_stub_return).find_map(|slot| {
        // The called method saved the stub's frame pointer. A word left by an earlier call fails these checks.
        let fp = Some(memory.word(slot - 8)).filter(|fp| (slot..stack.end).contains(fp))?;
        let (wrapper, pc) = (memory.word(fp - CALL_WRAPPER_SLOT), unsigned(memory.word(fp + 8)));
        ((fp..stack.end).contains(&wrapper) && library.contains(&pc)).then(|| Cursor::new(pc, fp + 16, memory.word(fp)))
    })
}

/// An interrupted frame, and its caller if it has a frame pointer and if it has none. Each is at an instruction.
pub fn possible_tops(memory: impl Memory, top: Cursor) -> [Cursor; 3] {
    let by_frame_pointer =
        Cursor::new(unsigned(memory.word(top.fp.wrapping_add(8))), top.fp.wrapping_add(16), memory.word(top.fp));
    [top, by_frame_pointer, top.caller_at_entry()].map(|frame| Cursor { pc: frame.pc.wrapping_sub(1), ..frame })
}

#[cfg(test)]
mod tests {
    use seamsan_host::memory::Snapshot;

    use super::*;

    #[test]
    fn a_return_address_from_an_earlier_call_is_passed_over() {
        let (at, stub, library) = (|word: usize| 0x1000 + word * 8, 0x5708, 0xA000..0xB000);
        let mut words = [0; 24];
        (words[0], words[1]) = (at(10), stub);
        (words[6], words[7], words[16], words[17]) = (at(16), stub, 0xF9, 0xA123);
        words[16 - CALL_WRAPPER_SLOT / 8] = at(20);
        let caller = |from| native_caller(Snapshot { start: at(0), words: &words }, at(from)..at(24), stub, &library);
        assert_eq!([0, 8].map(caller), [Some(Cursor::new(0xA123, at(18), 0xF9)), None]);
    }
}
