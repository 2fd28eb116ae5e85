//! Writes the copy of each function.

use iced_x86::{Code, Instruction as Machine, InstructionInfoFactory, MemoryOperand, OpKind, Register};
use seamsan_wire::image::{Constant, Place};

use super::assembler::{Assembler, CALL, Condition, Forward, JUMP, RED_ZONE, TRAP, at, constant, spill_slot};
use super::checks::{Checks, Site};
use super::decoding::decoder;
use super::groups::Grouper;
use crate::Grain;
use crate::instruction::{Flow, Instruction, Places};
use crate::module::Module;
use crate::patches::Plan;
use crate::program::{Function, Program};

/// Compilers start functions at such addresses, for the processor's sake.
const FUNCTION_ALIGN: usize = 16;

pub struct Copy {
    pub code: Vec<u8>,
    pub relocations: Vec<u32>,
    pub places: Vec<Place>,
    /// For each byte of the module's code, where its instruction lies in the copy, or zero.
    pub offsets: Vec<u32>,
}

struct Copier<'a> {
    module: &'a Module<'a>,
    program: &'a Program,
    plan: &'a Plan,
    out: Assembler,
    /// Jumps within the copy, with the instructions that they go to.
    branches: Vec<(Forward, u32)>,
}

pub fn emit(module: &Module, program: &Program, plan: &Plan, live: &[Places], grain: Grain) -> Copy {
    let mut copier = Copier { module, program, plan, out: Assembler::new(), branches: Vec::new() };
    let (mut offsets, mut checks) = (vec![0; module.text.len()], Checks::default());
    let mut is_label = vec![false; module.text.len()];
    let labels = program.instructions.iter().filter_map(|it| it.target).chain(plan.jumps.iter().map(|jump| jump.to));
    labels.chain(module.pointers.iter().copied()).for_each(|at| is_label[at as usize] = true);
    let mut grouper = Grouper { module, program, live, is_label, grain, factory: InstructionInfoFactory::new() };
    for function in program.copied() {
        let mut groups = grouper.groups_of(function).into_iter().peekable();
        let length = copier.out.code.len().next_multiple_of(FUNCTION_ALIGN);
        copier.out.code.resize(length, TRAP);
        let red_zone = if function.uses_red_zone { RED_ZONE } else { 0 };
        for number in function.instructions.clone() {
            let instruction = &program.instructions[number];
            offsets[instruction.at as usize] = copier.out.here();
            while let Some(group) = groups.next_if(|group| group.before == number) {
                checks.add(&mut copier.out, Site { original: instruction.at, live: live[number], red_zone }, group);
            }
            copier.copy(function, instruction, red_zone);
        }
        let last = &program.instructions[function.instructions.end - 1];
        if last.falls_through() && !last.is_call() {
            copier.out.stand_for(last.end(), 0);
            let jump = copier.out.long(JUMP);
            copier.out.aim_at_module(jump, module.start + u64::from(last.end()));
        }
    }
    let Copier { mut out, branches, .. } = copier;
    branches.into_iter().for_each(|(branch, target)| out.aim(branch, offsets[target as usize]));
    checks.finish(&mut out);
    Copy { code: out.code, relocations: out.relocations, places: out.places, offsets }
}

impl Copier<'_> {
    fn copy(&mut self, function: &Function, instruction: &Instruction, red_zone: u8) {
        let (module, bytes) = (self.module, &self.module.text[instruction.bytes()]);
        let machine = || decoder(module, instruction.bytes()).decode();
        if instruction.is_call() || matches!(instruction.flow, Flow::Branch | Flow::Jump | Flow::IndirectJump) {
            self.out.stand_for(instruction.at, 0);
        }
        match instruction.flow {
            Flow::Call | Flow::IndirectCall if self.plan.is_intact(instruction) => {
                let jump = self.out.long(JUMP);
                self.out.aim_at_module(jump, module.start + u64::from(instruction.at));
            }
            Flow::Call | Flow::IndirectCall => self.imitate_call(instruction.at, &machine()),
            Flow::Branch | Flow::Jump => self.branch(function, instruction, &machine()),
            Flow::IndirectJump => self.indirect_jump(instruction.at, &machine(), red_zone),
            _ => {
                self.out.begin(Place { original: instruction.at, is_verbatim: true, ..Place::default() });
                self.out.code.extend(bytes);
                if instruction.is_relative {
                    let mut decoder = decoder(module, instruction.bytes());
                    let machine = decoder.decode();
                    let offset = decoder.get_constant_offsets(&machine).displacement_offset();
                    self.out.relocate(self.out.code.len() - bytes.len() + offset, machine.ip_rel_memory_address());
                }
            }
        }
    }

    fn branch(&mut self, function: &Function, instruction: &Instruction, machine: &Machine) {
        let (bytes, out) = (&self.module.text[instruction.bytes()], &mut self.out);
        let (jump, not_taken) = if instruction.flow == Flow::Jump {
            (out.long(JUMP), None)
        } else if machine.is_jcc_short_or_near() {
            let opcode = bytes[bytes.len() - if machine.is_jcc_short() { 2 } else { 5 }];
            (out.long(&[0x0F, 0x80 | opcode & 0x0F]), None)
        } else {
            // `loop` and `jrcxz` have only a short form, which here hops over a skip.
            out.code.extend(&bytes[..bytes.len() - 1]);
            out.code.push(super::SHORT_JUMP as u8);
            let not_taken = out.skip();
            (out.long(JUMP), Some(not_taken))
        };
        not_taken.into_iter().for_each(|skip| out.land(skip));
        // A jump to a function goes by way of its entry, which a plug-in may divert.
        let stays_in_copy = |&target: &u32| {
            function.range.contains(&target) || {
                let other = self.program.function_at(target);
                other.is_copied && other.range.start != target
            }
        };
        match instruction.target.filter(stays_in_copy) {
            Some(target) => self.branches.push((jump, target)),
            None => out.aim_at_module(jump, machine.near_branch64()),
        }
    }

    /// For a call that a patch covers. The callee still finds the module's return address.
    fn imitate_call(&mut self, original: u32, machine: &Machine) {
        const WORD: u8 = 8;
        let out = &mut self.out;
        // A real call keeps the processor's record of return addresses in step, but not one to the very next byte.
        let call = out.long(CALL);
        out.code.push(TRAP);
        out.land(call);
        out.stand_for(original, WORD);
        out.store(spill_slot(0), Register::RAX);
        let return_address = MemoryOperand::with_base_displ(Register::RIP, machine.next_ip() as i64);
        out.add_relocated(Machine::with2(Code::Lea_r64_m, Register::RAX, return_address));
        out.store(at(Register::RSP, 0), Register::RAX);
        out.load(Register::RAX, spill_slot(0));
        match machine.op0_kind() {
            OpKind::Register => out.add(Machine::with1(Code::Jmp_rm64, machine.op0_register())),
            OpKind::Memory => out.add_relocated(Machine::with1(Code::Jmp_rm64, memory_of(machine, WORD))),
            _ => {
                let jump = out.long(JUMP);
                out.aim_at_module(jump, machine.near_branch64());
            }
        }
    }

    /// Goes to the target's copy, if it has one.
    fn indirect_jump(&mut self, original: u32, machine: &Machine, red_zone: u8) {
        use Register::{ECX, RAX, RCX};
        let (out, [saved_rax, saved_rcx, target]) = (&mut self.out, [0, 1, 2].map(spill_slot));
        out.move_stack(-i64::from(red_zone));
        out.stand_for(original, red_zone);
        out.store(saved_rcx, RCX);
        out.add_relocated(match machine.op0_kind() {
            OpKind::Register => Machine::with2(Code::Mov_r64_rm64, RCX, machine.op0_register()),
            _ => Machine::with2(Code::Mov_r64_rm64, RCX, memory_of(machine, red_zone)),
        });
        out.store(target, RCX);
        // Compilers keep flags across the jump of a `switch`.
        out.store(saved_rax, RAX);
        out.save_flags();
        out.add(Machine::with2(Code::Sub_r64_rm64, RCX, constant(Constant::TextStart)));
        out.add(Machine::with2(Code::Cmp_rm64_imm32, RCX, self.module.text.len() as i32));
        let is_outside = out.skip_if(Condition::NotBelow);
        out.add(Machine::with2(Code::Shl_rm64_imm8, RCX, size_of::<u32>().ilog2()));
        out.add(Machine::with2(Code::Add_r64_rm64, RCX, constant(Constant::Translations)));
        out.add(Machine::with2(Code::Mov_r32_rm32, ECX, at(RCX, 0)));
        out.add(Machine::with2(Code::Test_rm32_r32, ECX, ECX));
        let has_no_copy = out.skip_if(Condition::Equal);
        out.add(Machine::with2(Code::Add_r64_rm64, RCX, constant(Constant::CopyStart)));
        out.store(target, RCX);
        out.land(is_outside);
        out.land(has_no_copy);
        out.restore_flags();
        out.load(RAX, saved_rax);
        out.load(RCX, saved_rcx);
        if red_zone == 0 {
            return out.add(Machine::with1(Code::Jmp_rm64, target));
        }
        // Only a return can raise the stack pointer and jump in one step, so that no signal overwrites the target.
        out.add(Machine::with1(Code::Push_rm64, target));
        out.stand_for(original, red_zone + 8);
        out.add(Machine::with1(Code::Retnq_imm16, u32::from(red_zone)));
    }
}

/// An instruction's operand, for a stack pointer that has gone down.
fn memory_of(machine: &Machine, lowered: u8) -> MemoryOperand {
    let (base, index, scale) = (machine.memory_base(), machine.memory_index(), machine.memory_index_scale());
    let displacement = machine.memory_displacement64() as i64 + if base == Register::RSP { lowered.into() } else { 0 };
    MemoryOperand::new(base, index, scale, displacement, 8, false, machine.segment_prefix())
}
