//! What the tests since the last label have shown, so that the next access to the same block needs less of one.

use std::ops::Range;

use iced_x86::{MemoryOperand, Register};

use super::decoding::{Operand, have_same_registers, registers_of};
use crate::instruction::{Flow, Instruction};

/// The canary follows each block for at least so many bytes.
const REDZONE: i64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// The block is live and the access does not start before it, so only the last byte is in question.
    LastByte,
    WholeTest,
}

struct Tested {
    address: MemoryOperand,
    offsets: Range<i64>,
    /// A read may reach past its block if it is aligned, and then says too little of a write.
    written: Range<i64>,
}

#[derive(Default)]
pub struct Coverage(Vec<Tested>);

impl Coverage {
    /// The access counts as tested from now on.
    pub fn need_of(&mut self, operand: &Operand) -> Need {
        let (address, start) = (operand.address, operand.address.displacement);
        let offsets = start..start + operand.size as i64;
        let written = if operand.is_write { offsets.clone() } else { 0..0 };
        if operand.is_repeated || i32::try_from(offsets.end).is_err() {
            return Need::WholeTest;
        }
        let is_near = |it: &&mut Tested| {
            have_same_registers(it.address, address)
                && it.offsets.start <= start
                && offsets.end <= it.offsets.end + REDZONE
        };
        let Some(tested) = self.0.iter_mut().find(is_near) else {
            self.0.push(Tested { address, offsets, written });
            return Need::WholeTest;
        };
        // A hunt's bait lies in one byte, so a read of only a part is tested again.
        let is_known =
            if operand.is_write { tested.written == written && !operand.is_read } else { tested.offsets == offsets };
        (tested.offsets.end, tested.written) = (tested.offsets.end.max(offsets.end), written);
        match address.index {
            _ if is_known => Need::Nothing,
            Register::None => Need::LastByte,
            _ => Need::WholeTest,
        }
    }

    pub fn pass(&mut self, instruction: &Instruction) {
        let goes_on = matches!(instruction.flow, Flow::Next | Flow::Branch);
        self.0.retain(|it| goes_on && registers_of(it.address) & instruction.changes == 0);
    }

    pub fn forget(&mut self) {
        self.0.clear();
    }
}
