//! Steps out of HotSpot's generated code, which has no unwind tables.
#![forbid(unsafe_code)]

use core::ops::Range;

use seamsan_host::memory::Memory;
use seamsan_host::stacks::Cursor;

/// How far below an entry frame's frame pointer the address of its `JavaCallWrapper` lies.
const CALL_WRAPPER_SLOT: usize = 48;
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
    slots.filter(|&slot| memory.word(slot) == call_stub_return).find_map(|slot| {
        // The called method saved the stub's frame pointer. A word left by an earlier call fails these checks.
        let fp = Some(memory.word(slot - 8)).filter(|fp| (slot..stack.end).contains(fp))?;
        let (wrapper, pc) = (memory.word(fp - CALL_WRAPPER_SLOT), memory.word(fp + 8));
        ((fp..stack.end).contains(&wrapper) && library.contains(&pc)).then(|| Cursor {
            pc,
            sp: fp + 16,
            fp: memory.word(fp),
        })
    })
}

/// An interrupted frame, and its caller if it has a frame pointer and if it has none. Each is at an instruction.
pub fn possible_tops(memory: impl Memory, Cursor { pc, sp, fp }: Cursor) -> [Cursor; 3] {
    [
        Cursor { pc: pc - 1, sp, fp },
        Cursor { pc: memory.word(fp.wrapping_add(8)).wrapping_sub(1), sp: fp.wrapping_add(16), fp: memory.word(fp) },
        Cursor { pc: memory.word(sp).wrapping_sub(1), sp: sp + 8, fp },
    ]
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
        (words[6], words[7], words[10], words[16], words[17]) = (at(16), stub, at(20), 0xF9, 0xA123);
        let caller = |from| native_caller(Snapshot { start: at(0), words: &words }, at(from)..at(24), stub, &library);
        assert_eq!([0, 8].map(caller), [Some(Cursor { pc: 0xA123, sp: at(18), fp: 0xF9 }), None]);
    }
}
