//! Whether a function looks at a parameter at all. Bindings leave out those that it does not, and no harm comes of it.

use std::collections::HashSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, OpAccess, Register};
use seamsan_signatures::Home;

const INTEGER_REGISTERS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

/// `code` is the whole function. False only if every path returns, or overwrites the place, before it could be read.
pub fn may_read(code: &[u8], address: u64, home: Home) -> bool {
    let wanted = match home {
        Home::Integer(index) => INTEGER_REGISTERS[index],
        Home::Vector(index) => Register::ZMM0 + index as u32,
        Home::Stack(_) => return true,
    };
    let (mut waiting, mut seen, mut factory) = (vec![address], HashSet::new(), InstructionInfoFactory::new());
    while let Some(place) = waiting.pop() {
        if !seen.insert(place) {
            continue;
        }
        let Some(rest) = code.get(place.wrapping_sub(address) as usize..) else { return true };
        let instruction = Decoder::with_ip(64, rest, place, DecoderOptions::NONE).decode();
        let uses =
            factory.info(&instruction).used_registers().iter().filter(|it| it.register().full_register() == wanted);
        let accesses: Vec<_> = uses.map(|it| it.access()).collect();
        if instruction.is_invalid() || accesses.iter().any(|&access| access != OpAccess::Write) {
            return true;
        }
        match instruction.flow_control() {
            _ if !accesses.is_empty() => {}
            FlowControl::Next => waiting.push(instruction.next_ip()),
            FlowControl::UnconditionalBranch => waiting.push(instruction.near_branch_target()),
            FlowControl::ConditionalBranch => waiting.extend([instruction.next_ip(), instruction.near_branch_target()]),
            // The first vector register also holds the result, so it may be passed back untouched.
            FlowControl::Return if home != Home::Vector(0) => {}
            _ => return true,
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_unread_if_it_is_overwritten_or_left_on_every_path() {
        // test edi, edi; jz +2; mov eax, esi; xor edx, edx; add eax, edx; ret
        let code = [0x85, 0xFF, 0x74, 0x02, 0x89, 0xF0, 0x31, 0xD2, 0x01, 0xD0, 0xC3];
        assert_eq!([0, 1, 2, 3].map(|index| may_read(&code, 0x1000, Home::Integer(index))), [true, true, false, false]);
    }

    #[test]
    fn a_call_or_a_jump_out_may_read_it() {
        for code in [[0xE8, 0, 1, 0, 0, 0xC3], [0xE9, 0, 1, 0, 0, 0xC3]] {
            assert!(may_read(&code, 0x1000, Home::Integer(3)));
        }
    }
}
