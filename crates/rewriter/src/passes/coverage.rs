//! What the checks since the last label have shown, so that the next access to the same block needs less of one.

use std::ops::Range;

use crate::instruction::{Flow, Instruction};
use crate::memory::{Access, Address};

/// The canary follows each block for at least so many bytes.
const REDZONE: i64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// The block is live and the access does not start before it, so only the last byte is in question.
    LastByte,
    Whole,
}

struct Checked {
    address: Address,
    offsets: Range<i64>,
    /// A read may reach past its block if it is aligned, and then says too little of a write.
    written: Range<i64>,
}

#[derive(Default)]
pub struct Coverage(Vec<Checked>);

impl Coverage {
    /// The access counts as checked from now on.
    pub fn need_of(&mut self, access: &Access) -> Need {
        let (address, start) = (access.address, access.address.offset);
        let offsets = start..start + access.size as i64;
        let written = if access.is_write { offsets.clone() } else { 0..0 };
        if access.is_repeated || i32::try_from(offsets.end).is_err() {
            return Need::Whole;
        }
        let is_near = |it: &&mut Checked| {
            it.address.has_registers_of(address) && it.offsets.start <= start && offsets.end <= it.offsets.end + REDZONE
        };
        let Some(checked) = self.0.iter_mut().find(is_near) else {
            self.0.push(Checked { address, offsets, written });
            return Need::Whole;
        };
        // A hunt's bait lies in one byte, so a read of only a part is checked again.
        let is_known =
            if access.is_write { checked.written == written && !access.is_read } else { checked.offsets == offsets };
        (checked.offsets.end, checked.written) = (checked.offsets.end.max(offsets.end), written);
        match address.index {
            _ if is_known => Need::Nothing,
            None => Need::LastByte,
            _ => Need::Whole,
        }
    }

    pub fn pass(&mut self, instruction: &Instruction) {
        let goes_on = matches!(instruction.flow, Flow::Next | Flow::Branch);
        self.0.retain(|it| goes_on && it.address.registers() & instruction.changes == 0);
    }

    pub fn forget(&mut self) {
        self.0.clear();
    }
}
