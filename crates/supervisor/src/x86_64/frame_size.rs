//! The size of a frame, read from the code of a function that has no unwind table.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Register};

/// The words that a function has on the stack, and which of them holds the caller's frame pointer.
pub type FrameSize = (u32, u8);

/// Adds up what the code before an address has put on the stack, up to the first call or return after that.
pub fn frame_size(code: &[u8]) -> Option<FrameSize> {
    let (mut words, mut fp_word) = (1u32, None);
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        let on_stack_pointer = instruction.op0_register() == Register::RSP;
        match instruction.code() {
            Code::Push_r64 => {
                words += 1;
                fp_word = fp_word.or((instruction.op0_register() == Register::RBP).then_some(words));
            }
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 if on_stack_pointer => {
                words = words.checked_add(u32::try_from(instruction.immediate(1) / 8).ok()?)?;
            }
            // A function that realigns its stack keeps a frame pointer, which the unwinder follows by itself.
            Code::And_rm64_imm8 | Code::And_rm64_imm32 if on_stack_pointer => return None,
            _ if words > 1 && instruction.flow_control() != FlowControl::Next => break,
            _ => {}
        }
    }
    Some((words, fp_word.and_then(|word| u8::try_from(word).ok()).filter(|word| word.cast_signed() > 0).unwrap_or(0)))
}
