//! The types in which gimli hands over an unwind table.

use gimli::{
    EndianSlice, FrameDescriptionEntry, LittleEndian, Register, RegisterRule, UnwindContextStorage, UnwindTableRow,
};

pub(crate) type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub(crate) type Row = UnwindTableRow<usize, Storage>;
/// One function's table.
pub type Entry<'a> = FrameDescriptionEntry<Bytes<'a>>;

/// Small, since it may be built on a small stack. Enough for every register that a call preserves, and two remembered states.
pub struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); crate::arch::MAX_RULES];
    type Stack = [Row; 4];
}
