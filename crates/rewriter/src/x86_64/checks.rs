//! The test before a group of accesses.
//!
//! It looks for the canary in their last byte, and in their shadow or, where there is none, in their first byte.
//! Data may look like the canary, so a hit only sends each access to the library, which has the records.

use std::collections::HashMap;

use iced_x86::{Code, Instruction as Machine, MemoryOperand, Register};
use seamsan_wire::image::{CANARY, Constant, Place, READ_BIT, SHADOW_SHIFT, WRITE_BIT};

use super::assembler::{Assembler, CALL, Condition, Forward, JUMP, NO_OPERATION, RED_ZONE, at, constant, spill_slot};
use super::decoding::{FLAGS, Operand, bit_of, registers_of};
use super::groups::{Group, Member};
use crate::instruction::Places;

/// No unwinder needs these, so a signal's handler may find them in use.
const SCRATCH: [Register; 9] = {
    use Register::*;
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
};
const SAVED_SCRATCH: i64 = 0;
const SAVED_RAX: i64 = 1;
const SAVED_ADDRESS: i64 = 2;

/// Where a test stands.
#[derive(Clone, Copy)]
pub struct Site {
    pub original: u32,
    pub live: Places,
    /// How far the stack pointer must go down before registers can be saved below it.
    pub red_zone: u8,
}

/// What the library is asked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Question {
    register: Register,
    size: usize,
    is_read: bool,
    is_write: bool,
    is_repeated: bool,
}

/// The way from a test that has hit to the library and back.
struct Detour {
    hits: Vec<Forward>,
    site: Site,
    lowered: u8,
    /// The lowest address is in its slot, since the flags have taken one of its registers.
    has_saved_address: bool,
    register: Register,
    group: Group,
    back: u32,
}

#[derive(Default)]
pub struct Checks(Vec<Detour>);

/// The register that a test works in, and those that it must save, each with its slot.
fn registers_for(live: Places, operand: &Operand) -> (Register, impl Iterator<Item = (Register, i64)> + Clone + use<>) {
    let keeps_flags = live & FLAGS != 0;
    let taken = registers_of(operand.address)
        | if keeps_flags { bit_of(Register::RAX) } else { 0 }
        | if operand.is_repeated { bit_of(Register::RCX) } else { 0 };
    let is_live = move |register| live & bit_of(register) != 0;
    let usable = SCRATCH.into_iter().filter(|&register| taken & bit_of(register) == 0);
    let register = usable.min_by_key(|&register| is_live(register)).expect("at most four are taken");
    let needed = [(register, SAVED_SCRATCH)].into_iter().chain(keeps_flags.then_some((Register::RAX, SAVED_RAX)));
    (register, needed.filter(move |&(register, _)| is_live(register)))
}

/// Ranks the places where a test could stand. The flags cost more to keep than any registers.
pub fn cost_at(live: Places, operand: &Operand) -> (bool, usize) {
    (live & FLAGS != 0, registers_for(live, operand).1.count())
}

impl Checks {
    pub fn add(&mut self, out: &mut Assembler, site: Site, group: Group) {
        let (operand, keeps_flags) = (group.whole(), site.live & FLAGS != 0);
        let (register, saved) = registers_for(site.live, &operand);
        let lowered = if keeps_flags || saved.clone().next().is_some() { site.red_zone } else { 0 };

        out.stand_for(site.original, 0);
        // Nothing need be saved for an address that plainly lies elsewhere.
        let is_plain = !keeps_flags && operand.address.index == Register::None && !operand.is_repeated;
        let is_elsewhere = is_plain.then(|| skip_if_above_heap(out, operand.address.base));
        out.move_stack(-i64::from(lowered));
        out.stand_for(site.original, lowered);
        saved.clone().for_each(|(register, slot)| out.store(spill_slot(slot), register));
        let is_short = group.tests_last_byte_only && is_plain;
        if !is_short {
            out.load_address(register, operand.address);
        }
        let has_saved_address = keeps_flags && registers_of(operand.address) & bit_of(Register::RAX) != 0;
        if keeps_flags {
            out.save_flags();
        }
        if has_saved_address {
            out.store(spill_slot(SAVED_ADDRESS), register);
        }

        let start = out.here();
        out.begin(Place { original: site.original, lowered, test_length: 1, ..Place::default() });
        let hits = match operand {
            Operand { is_repeated: true, .. } => vec![out.long(JUMP)],
            Operand { address, size, .. } if is_short => {
                vec![seek_canary(out, at(address.base, address.displacement + size as i64 - 1))]
            }
            _ => {
                let is_elsewhere = (!is_plain).then(|| skip_if_above_heap(out, register));
                let hits = test(out, register, operand.size);
                is_elsewhere.into_iter().for_each(|skip| out.land(skip));
                hits
            }
        };
        let back = out.here();
        out.places.last_mut().expect("the test has begun one").test_length = (back - start) as u8;
        self.0.push(Detour { hits, site, lowered, has_saved_address, register, group, back });

        out.stand_for(site.original, lowered);
        if keeps_flags {
            out.restore_flags();
        }
        saved.for_each(|(register, slot)| out.load(register, spill_slot(slot)));
        out.move_stack(lowered.into());
        is_elsewhere.into_iter().for_each(|skip| out.land(skip));
    }

    /// Writes the detours, apart from the code that runs often.
    pub fn finish(self, out: &mut Assembler) {
        let mut askers = HashMap::new();
        for Detour { hits, site, lowered, has_saved_address, register, group, back } in self.0 {
            let mut asker_for = |&Member { operand: Operand { size, is_read, is_write, is_repeated, .. }, .. }| {
                let question = Question { register, size, is_read, is_write, is_repeated };
                *askers.entry(question).or_insert_with(|| ask(out, question))
            };
            let askers: Vec<_> = group.members.iter().map(&mut asker_for).collect();
            hits.into_iter().for_each(|hit| out.land(hit));
            // The call needs a word of stack too.
            let more = site.red_zone - lowered;
            for (Member { original, operand }, asker) in group.members.iter().zip(askers) {
                out.stand_for(*original, lowered);
                if has_saved_address {
                    out.load(register, spill_slot(SAVED_ADDRESS));
                    let offset = operand.address.displacement - group.whole().address.displacement;
                    out.load_address(register, at(register, offset));
                } else {
                    out.load_address(register, operand.address);
                }
                out.move_stack(-i64::from(more));
                out.stand_for(*original, site.red_zone);
                let call = out.long(CALL);
                out.aim(call, asker);
                // A report looks at the place behind the call.
                out.code.push(NO_OPERATION);
                out.move_stack(more.into());
            }
            out.stand_for(site.original, lowered);
            let jump = out.long(JUMP);
            out.aim(jump, back);
        }
    }
}

/// Stacks, libraries and mappings lie there. Reading a device's memory twice may have effects.
fn skip_if_above_heap(out: &mut Assembler, register: Register) -> Forward {
    out.add(Machine::with2(Code::Cmp_r64_rm64, register, constant(Constant::ShadowedEnd)));
    out.skip_if(Condition::NotBelow)
}

fn seek_canary(out: &mut Assembler, byte: MemoryOperand) -> Forward {
    out.add(Machine::with2(Code::Cmp_rm8_imm8, byte, u32::from(CANARY)));
    out.long_if(Condition::Equal)
}

/// Overwrites the register, which holds the address. Returns the jumps that are taken on a hit.
fn test(out: &mut Assembler, register: Register, size: usize) -> Vec<Forward> {
    let mut hits = vec![seek_canary(out, at(register, size as i64 - 1))];
    out.add(Machine::with2(Code::Cmp_r64_rm64, register, constant(Constant::ShadowedStart)));
    let has_no_shadow = out.skip_if(Condition::Below);
    out.add(Machine::with2(Code::Shr_rm64_imm8, register, SHADOW_SHIFT));
    out.add(Machine::with2(Code::Add_r64_rm64, register, constant(Constant::ShadowOffset)));
    // The last byte may lie beyond a redzone, so all the shadow before it counts.
    let length = (size - 1).div_ceil(1 << SHADOW_SHIFT);
    let is_clear = (length > 1).then(|| {
        let (code, width) = match length {
            ..4 => (Code::Cmp_rm16_imm8, 2),
            4..8 => (Code::Cmp_rm32_imm8, 4),
            _ => (Code::Cmp_rm64_imm8, 8),
        };
        for offset in (0..length).step_by(width) {
            out.add(Machine::with2(code, at(register, offset.min(length - width) as i64), 0));
            hits.push(out.long_if(Condition::NotEqual));
        }
        out.skip()
    });
    out.land(has_no_shadow);
    hits.push(seek_canary(out, at(register, 0)));
    is_clear.into_iter().for_each(|skip| out.land(skip));
    hits
}

/// Writes the code that puts a question to the library, and returns its offset.
///
/// The library finds the address in rdi and the length in rsi. On the stack are those two registers, a red zone and the
/// return address.
fn ask(out: &mut Assembler, Question { register, size, is_read, is_write, is_repeated }: Question) -> u32 {
    let start = out.here();
    out.stand_for(Place::SHARED, 0);
    out.move_stack(-i64::from(RED_ZONE));
    out.add(Machine::with1(Code::Push_r64, Register::RDI));
    out.add(Machine::with1(Code::Push_r64, Register::RSI));
    out.add(Machine::with2(Code::Mov_r64_rm64, Register::RDI, register));
    out.add(match is_repeated {
        true => Machine::with3(Code::Imul_r64_rm64_imm8, Register::RSI, Register::RCX, size as i32),
        false => Machine::with2(Code::Mov_r32_imm32, Register::ESI, size as u32),
    });
    for (_, bit) in [(is_read, READ_BIT), (is_write, WRITE_BIT)].into_iter().filter(|&(is_so, _)| is_so) {
        out.add(Machine::with2(Code::Bts_rm64_imm8, Register::RSI, bit));
    }
    out.add(Machine::with1(Code::Jmp_rm64, constant(Constant::Verify)));
    start
}
