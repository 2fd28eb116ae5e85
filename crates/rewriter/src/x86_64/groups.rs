//! Decides where a function's tests stand, and which accesses share one.
//!
//! Between two labels or jumps every instruction runs. So one test can cover all accesses there that lie near each other
//! and count from the same registers, and it can stand early, where it has the least to save.

use std::ops::Range;

use iced_x86::{Instruction as Machine, InstructionInfoFactory, MemoryOperand, Mnemonic, OpKind, Register};
use seamsan_wire::image::MAX_TESTED;

use super::checks::cost_at;
use super::coverage::{Coverage, Need};
use super::decoding::{Operand, bit_of, decoder, have_same_registers, operands, registers_of};
use crate::Grain;
use crate::instruction::{Access, Flow, Instruction, Places};
use crate::module::Module;
use crate::program::{Function, Program};

/// A test stands at most so many instructions before its first access. Flags seldom stay live for longer.
const MAX_LEAD: usize = 8;

pub struct Member {
    /// Where its instruction lies in the module.
    pub original: u32,
    /// Its address counts from the registers as they are at the test.
    pub operand: Operand,
}

pub struct Group {
    /// The number of the instruction before which the test stands.
    pub before: usize,
    pub members: Vec<Member>,
    /// The displacements that they cover together.
    span: Range<i64>,
    pub tests_last_byte_only: bool,
    /// How far the registers have moved the address since the test.
    moved: i64,
}

impl Group {
    /// An access to all that the members touch.
    pub fn whole(&self) -> Operand {
        let first = self.members[0].operand;
        let size = (self.span.end - self.span.start) as usize;
        Operand { address: displaced(first.address, self.span.start), size, ..first }
    }

    fn address(&self) -> MemoryOperand {
        self.members[0].operand.address
    }

    fn try_add(&mut self, original: u32, operand: Operand) -> bool {
        let start = operand.address.displacement + self.moved;
        let span = self.span.start.min(start)..self.span.end.max(start + operand.size as i64);
        let fits = span.end - span.start <= MAX_TESTED as i64
            && [span.start, span.end].into_iter().all(|bound| i32::try_from(bound).is_ok())
            && have_same_registers(self.address(), operand.address)
            && !operand.is_repeated
            && !self.members[0].operand.is_repeated;
        if fits {
            self.tests_last_byte_only &= span == self.span;
            self.span = span;
            self.members
                .push(Member { original, operand: Operand { address: displaced(operand.address, start), ..operand } });
        }
        fits
    }

    /// Follows an instruction that changes one of its registers. False unless that only adds a constant.
    fn follow(&mut self, machine: &Machine) -> bool {
        let sign = match machine.mnemonic() {
            Mnemonic::Add => 1,
            Mnemonic::Sub => -1,
            _ => return false,
        };
        let has_constant = matches!(machine.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64);
        if has_constant {
            let (address, register) = (self.address(), machine.op0_register());
            let weight = u32::from(address.base == register) + address.scale * u32::from(address.index == register);
            self.moved += sign * machine.immediate(1) as i64 * i64::from(weight);
        }
        has_constant
    }
}

fn displaced(address: MemoryOperand, displacement: i64) -> MemoryOperand {
    MemoryOperand { displacement, displ_size: (displacement != 0).into(), ..address }
}

pub struct Grouper<'a> {
    pub module: &'a Module<'a>,
    pub program: &'a Program,
    /// For each instruction, what is live before it.
    pub live: &'a [Places],
    /// For each byte of the module's code, whether a known jump leads there.
    pub is_label: Vec<bool>,
    pub grain: Grain,
    pub factory: InstructionInfoFactory,
}

impl Grouper<'_> {
    /// In the order of their tests.
    pub fn groups_of(&mut self, function: &Function) -> Vec<Group> {
        // A table of cases may lead anywhere, so there each access keeps a test.
        let shares = self.grain == Grain::Shared && !function.has_indirect_jump;
        // A report unwinds from an access with the registers that the test has.
        let frame = bit_of(Register::RSP) | if function.has_frame_pointer { bit_of(Register::RBP) } else { 0 };
        let (mut coverage, mut open, mut closed) = (Coverage::default(), Vec::<Group>::new(), Vec::new());
        let mut stretch_start = function.instructions.start;
        for number in function.instructions.clone() {
            let instruction = &self.program.instructions[number];
            if self.is_label[instruction.at as usize] {
                coverage.forget();
                closed.append(&mut open);
                stretch_start = number;
            }
            for operand in self.checked_operands(instruction, function) {
                let need = coverage.need_of(&operand);
                if need == Need::Nothing && !function.has_indirect_jump
                    || shares && open.iter_mut().any(|group| group.try_add(instruction.at, operand))
                {
                    continue;
                }
                let start = operand.address.displacement;
                open.push(Group {
                    before: self.cheapest_place(stretch_start..number, &operand),
                    members: vec![Member { original: instruction.at, operand }],
                    span: start..start + operand.size as i64,
                    tests_last_byte_only: need != Need::WholeTest && operand.address.index == Register::None,
                    moved: 0,
                });
            }
            coverage.pass(instruction);
            if !shares || !matches!(instruction.flow, Flow::Next | Flow::Padding) || instruction.changes & frame != 0 {
                closed.append(&mut open);
                stretch_start = number + 1;
            }
            let machine = || decoder(self.module, instruction.bytes()).decode();
            let is_lost = |group: &mut Group| {
                registers_of(group.address()) & instruction.changes != 0 && !group.follow(&machine())
            };
            closed.extend(open.extract_if(.., is_lost));
        }
        closed.append(&mut open);
        closed.sort_by_key(|group| (group.before, group.members[0].original));
        closed
    }

    fn checked_operands(&mut self, instruction: &Instruction, function: &Function) -> Vec<Operand> {
        if instruction.access != Access::Checked {
            return Vec::new();
        }
        let machine = decoder(self.module, instruction.bytes()).decode();
        operands(&machine, self.factory.info(&machine), function.has_frame_pointer).collect()
    }

    /// `earlier` has the instructions of the stretch before that of the access.
    fn cheapest_place(&self, earlier: Range<usize>, operand: &Operand) -> usize {
        let keeps_address = |&number: &usize| {
            !operand.is_repeated && self.program.instructions[number].changes & registers_of(operand.address) == 0
        };
        let places = earlier.clone().rev().take(MAX_LEAD).take_while(keeps_address);
        let cheapest =
            [earlier.end].into_iter().chain(places).min_by_key(|&number| cost_at(self.live[number], operand));
        cheapest.unwrap_or(earlier.end)
    }
}
