//! The size of a frame, read from the code of a function that has no unwind table.

use seamsan_a64::{self as a64, FP, Flow, LINK, Operation, SP};

/// The words that a function has on the stack, and where it has saved its caller's registers, as the unwinder has that.
pub type FrameSize = (u32, u8);

/// Adds up what the code before an address has put on the stack, up to the first call or return after that.
pub fn frame_size(code: &[u8]) -> Option<FrameSize> {
    /// The unwinder's mark for a frame pointer that lies just below the return address.
    const WITH_FP: u8 = 0x40;
    let (mut depth, mut saved) = (0i64, 0);
    for (word, instruction) in a64::words(code).map(|word| (word, a64::decode(word))) {
        if let Some(store) = instruction.access.filter(|it| it.is_write && it.address.base == SP)
            && instruction.reads >> LINK & 1 != 0
            && saved == 0
        {
            let is_second = word % 32 != u32::from(LINK);
            let below_top = depth - store.address.offset - if is_second { 8 } else { 0 };
            saved = u8::try_from(below_top / 8).ok().filter(|&words| words < 32)?;
            saved |= if word % 32 == u32::from(FP) { WITH_FP } else { 0 };
        }
        match instruction.operation {
            Operation::Add { to: SP, sum } if sum == a64::Address::at(SP, sum.offset) => depth -= sum.offset.min(0),
            // A function that realigns its stack keeps a frame pointer, which the unwinder follows by itself.
            _ if instruction.changes >> SP & 1 != 0 => return None,
            _ if depth > 0 && instruction.flow != Flow::Next => break,
            _ => {}
        }
    }
    Some((u32::try_from(depth / 8).ok()?, saved))
}
