//! Checks that a jump can be written over the start of a function, and moves the instructions that it covers.

use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionBlock,
    MemoryOperand, Register,
};
use seamsan_wire::Prologue;

/// Code for `destination` that runs at least the first `length` bytes of a function and then jumps to the rest.
/// None if those bytes are a branch's target, or can't run elsewhere.
pub fn relocate(prologue: &Prologue) -> Option<Vec<u8>> {
    let &Prologue { code: ref function, address, length, destination, needs_frame_pointer } = prologue;
    let end = address.checked_add(length as u64)?;
    let all: Vec<_> = Decoder::with_ip(64, function, address, DecoderOptions::NONE).into_iter().collect();
    let (moved, rest) = all.split_at(all.iter().position(|instruction| instruction.next_ip() >= end)? + 1);
    let covered = address..moved[moved.len() - 1].next_ip();
    let sets_frame_pointer = |instruction: &Instruction| {
        matches!(instruction.code(), Code::Mov_rm64_r64 | Code::Mov_r64_rm64)
            && (instruction.op0_register(), instruction.op1_register()) == (Register::RBP, Register::RSP)
    };
    let is_jump = |instruction: &Instruction| {
        let is_direct =
            matches!(instruction.flow_control(), FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch);
        is_direct && !covered.contains(&instruction.near_branch_target())
    };
    let is_call = |it: &Instruction| {
        !needs_frame_pointer && (it.is_call_near() || it.is_call_near_indirect() && it.is_ip_rel_memory_operand())
    };
    let (straight, call) = match moved {
        [straight @ .., last] if is_call(last) => (straight, Some(last)),
        _ => (moved, None),
    };
    let is_as_expected =
        straight.iter().all(|it| it.flow_control() == FlowControl::Next || !needs_frame_pointer && is_jump(it))
            && (!needs_frame_pointer || moved.iter().any(sets_frame_pointer))
            && rest
                .iter()
                .all(|instruction| !instruction.is_invalid() && !covered.contains(&instruction.near_branch_target()));
    if !is_as_expected {
        return None;
    }
    let ending = match call {
        Some(call) => imitate(call)?.into(),
        None => vec![Instruction::with_branch(Code::Jmp_rel32_64, covered.end).ok()?],
    };
    let code = [straight, &ending].concat();
    let encoded = BlockEncoder::encode(64, InstructionBlock::new(&code, destination), BlockEncoderOptions::NONE);
    Some(encoded.ok()?.code_buffer)
}

/// The callee returns into the function itself, which unwinders know.
fn imitate(call: &Instruction) -> Option<[Instruction; 3]> {
    let (high_half, back) = (MemoryOperand::with_base_displ(Register::RSP, 4), call.next_ip());
    let jump = match call.is_call_near() {
        true => Instruction::with_branch(Code::Jmp_rel32_64, call.near_branch64()),
        false => Instruction::with1(
            Code::Jmp_rm64,
            MemoryOperand::with_base_displ(Register::RIP, call.ip_rel_memory_address() as i64),
        ),
    };
    let push = Instruction::with1(Code::Pushq_imm32, back as i32);
    Some([push.ok()?, Instruction::with2(Code::Mov_rm32_imm32, high_half, (back >> 32) as u32).ok()?, jump.ok()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// push rbp; mov rbp, rsp
    const FRAME: [u8; 4] = [0x55, 0x48, 0x89, 0xE5];
    /// pop rbp; ret
    const RETURN: [u8; 2] = [0x5D, 0xC3];

    fn moved(body: &[u8], length: usize) -> Option<Vec<u8>> {
        relocate(&prologue([&FRAME, body, &RETURN].concat(), length))
    }

    fn prologue(code: Vec<u8>, length: usize) -> Prologue {
        Prologue { code, address: 0x1000, length, destination: 0x2000, needs_frame_pointer: true }
    }

    #[test]
    fn a_relative_operand_still_names_its_address() {
        // mov rax, [rip + 0x2000]
        let code = moved(&[0x48, 0x8B, 0x05, 0, 0x20, 0, 0], 5).unwrap();
        assert_eq!(code[4..11], [0x48, 0x8B, 0x05, 0, 0x10, 0, 0]);
        assert_eq!(code[11..], [0xE9, 0xFB, 0xEF, 0xFF, 0xFF]);
    }

    #[test]
    fn unexpected_code_is_refused() {
        assert_eq!(moved(&[], 14), None, "too short");
        assert_eq!(moved(&[0x90, 0x75, 0xFD], 5), None, "a loop back into the jump");
        assert_eq!(moved(&[0xE8, 0, 0, 0, 0], 5), None, "a call");
        let frameless = || prologue(vec![0x90; 20], 5);
        assert_eq!(relocate(&frameless()), None);
        assert!(relocate(&Prologue { needs_frame_pointer: false, ..frameless() }).is_some());
    }
}
