//! Branches, traps and hints.

use crate::{D, Flow, Instruction, LINK, N, SP, Word, encode, set_of};

/// What a hint may sign or sign with: x16, x17 and the return address.
const SIGNED: u32 = 1 << 16 | 1 << 17 | 1 << LINK;

pub fn decode(word: Word) -> Instruction {
    let reading = |register, flow| Instruction { reads: set_of([register]), ..Instruction::with_flow(flow) };
    let calling = |instruction| Instruction { overwrites: 1 << LINK, changes: 1 << LINK, ..instruction };
    let (tested, target) = (word.register(D), word.register(N));
    match word.0 {
        _ if word.is(0xFC00_0000, encode::JUMP) => Instruction::with_flow(Flow::Jump(word.signed(0, 26) * 4)),
        _ if word.is(0xFC00_0000, encode::CALL) => calling(Instruction::with_flow(Flow::Call(word.signed(0, 26) * 4))),
        _ if word.is(0xFF00_0000, 0x5400_0000) => reading(None, Flow::Branch(word.signed(5, 19) * 4)),
        _ if word.is(0x7E00_0000, 0x3400_0000) => reading(tested, Flow::Branch(word.signed(5, 19) * 4)),
        _ if word.is(0x7E00_0000, 0x3600_0000) => reading(tested, Flow::Branch(word.signed(5, 14) * 4)),
        _ if word.is(0xFFFF_FC1F, 0xD61F_0000) => reading(target, target.map_or(Flow::Unknown, Flow::IndirectJump)),
        _ if word.is(0xFFFF_FC1F, 0xD63F_0000) => {
            calling(reading(target, target.filter(|&it| it != LINK).map_or(Flow::Unknown, Flow::IndirectCall)))
        }
        // `ret`, and the two that check a signature.
        0xD65F_03C0 | 0xD65F_0BFF | 0xD65F_0FFF => reading(Some(LINK), Flow::Return),
        _ if word.is(0xFF00_0000, 0xD400_0000) => {
            Instruction { reads: !0, changes: set_of([Some(0)]), ..Instruction::with_flow(Flow::Trap) }
        }
        encode::NOP => Instruction::with_flow(Flow::Padding),
        _ if word.is(0xFFFF_F01F, encode::NOP & !0xFE0) => {
            Instruction { reads: SIGNED | 1 << SP, changes: SIGNED, ..Instruction::default() }
        }
        // Barriers, the care of caches, and system registers.
        _ if word.is(0xFFC0_0000, 0xD500_0000) => {
            Instruction { changes: set_of([tested.filter(|_| word.has(21))]), ..reading(tested, Flow::Next) }
        }
        _ => Instruction::with_flow(Flow::Unknown),
    }
}
