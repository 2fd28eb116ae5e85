//! Tells two copies of one function from two functions.

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind};

/// Whether they differ in nothing but where their callees and their data lie.
pub fn is_same_code(one: &[u8], other: &[u8]) -> bool {
    let instructions = |code| Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(without_addresses);
    one.len() == other.len() && instructions(one).eq(instructions(other))
}

fn without_addresses(mut instruction: Instruction) -> Instruction {
    if instruction.is_ip_rel_memory_operand() {
        instruction.set_memory_displacement64(0);
    }
    if instruction.op0_kind() == OpKind::NearBranch64 {
        instruction.set_near_branch64(0);
    }
    instruction
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fields_offset_counts_and_a_callees_place_does_not() {
        // mov eax, [rdi + offset]; jmp target
        let function = |offset, target| [0x8B, 0x47, offset, 0xE9, target, 0, 0, 0];
        assert!(is_same_code(&function(4, 16), &function(4, 32)));
        assert!(!is_same_code(&function(4, 16), &function(8, 16)));
    }
}
