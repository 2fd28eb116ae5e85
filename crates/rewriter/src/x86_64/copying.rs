//! Writes the copy of each function.

use iced_x86::{Code as Opcode, Instruction as Machine, MemoryOperand, OpKind, Register};
use seamsan_wire::image::{Constant, Place};

use super::assembler::{Assembler, CALL, Condition, Forward, JUMP, RED_ZONE, TRAP, at, constant, spill_slot};
use super::decoding::decoder;
use super::probes::{ProbePlace, Probes};
use crate::code::Code;
use crate::instruction::{Body, Flow, Instruction, Registers};
use crate::output::{Ending, Piece};
use crate::passes::Probe;
use crate::patches::Plan;
use crate::program::{Function, Program};

/// Compilers start functions at such addresses, for the processor's sake.
const FUNCTION_ALIGN: usize = 16;
const PAGE: usize = 4096;
/// A piece ends after so much code. Each costs a process two mappings, and the rewriter ten times its size for a while.
const PIECE: usize = 4 << 20;

pub struct Copier<'a> {
    code: &'a Code<'a>,
    program: &'a Program,
    plan: &'a Plan,
    out: Assembler,
    probes: Probes,
    offsets: Vec<u32>,
    /// Jumps within the copy, with the instructions that they go to: this piece's, and earlier ones' to later pieces.
    branches: Vec<(Forward, u32)>,
    late_branches: Vec<(Forward, u32)>,
}

impl<'a> Copier<'a> {
    pub fn new(code: &'a Code, program: &'a Program, plan: &'a Plan) -> Self {
        let (out, probes, offsets) = (Assembler::new(), Probes::new(code.start), vec![0; program.instructions.len()]);
        Self { code, program, plan, out, probes, offsets, branches: Vec::new(), late_branches: Vec::new() }
    }

    pub fn add(&mut self, function: &Function, body: &Body, live: &[Registers], probes: Vec<Probe>) {
        let mut probes = probes.into_iter().peekable();
        self.out.align(FUNCTION_ALIGN);
        let red_zone = if function.traits.uses_red_zone { RED_ZONE } else { 0 };
        for (number, instruction) in body.instructions.iter().enumerate() {
            self.offsets[function.instructions.start + number] = self.out.here();
            while let Some(probe) = probes.next_if(|probe| probe.before == number) {
                self.probes.add(
                    &mut self.out,
                    ProbePlace { original: instruction.at, live: live[number], red_zone },
                    probe,
                );
            }
            self.copy(function, instruction, red_zone);
        }
        if let Some(last) = body.instructions.last().filter(|last| last.falls_through() && !last.is_call()) {
            self.out.stand_for(last.end(), 0);
            let jump = self.out.long(JUMP);
            self.out.aim_at_module(jump, self.code.start + u64::from(last.end()));
        }
    }

    pub fn is_full(&self) -> bool {
        self.out.code.len() >= PIECE
    }

    fn offset_of(&self, target: u32) -> u32 {
        self.program.number_at(target).map_or(0, |number| self.offsets[number])
    }

    pub fn take_piece(&mut self) -> Piece {
        for (branch, target) in std::mem::take(&mut self.branches) {
            match self.offset_of(target) {
                0 => self.late_branches.push((branch, target)),
                offset => self.out.aim(branch, offset),
            }
        }
        let cold_start = (self.out.here() as usize).next_multiple_of(PAGE);
        self.probes.add_slow_paths(&mut self.out);
        self.out.align(PAGE);
        self.out.take_piece(cold_start)
    }

    pub fn finish(mut self) -> Ending {
        let late = std::mem::take(&mut self.late_branches).into_iter();
        let fixes = late.map(|(branch, target)| branch.fix(self.offset_of(target))).collect();
        Ending { offsets: self.offsets, fixes, sites: self.probes.sites }
    }

    fn copy(&mut self, function: &Function, instruction: &Instruction, red_zone: u16) {
        let (code, bytes) = (self.code, &self.code.text[instruction.bytes()]);
        let machine = || decoder(code, instruction.bytes()).decode();
        if instruction.is_call() || matches!(instruction.flow, Flow::Branch | Flow::Jump | Flow::IndirectJump) {
            self.out.stand_for(instruction.at, 0);
        }
        match instruction.flow {
            Flow::Call | Flow::IndirectCall if self.plan.is_intact(instruction) => {
                let jump = self.out.long(JUMP);
                self.out.aim_at_module(jump, code.start + u64::from(instruction.at));
            }
            Flow::Call | Flow::IndirectCall => self.imitate_call(instruction.at, &machine()),
            Flow::Branch | Flow::Jump => self.branch(function, instruction, &machine()),
            Flow::IndirectJump => self.indirect_jump(function, instruction.at, &machine(), red_zone),
            _ => {
                self.out.begin(Place { original: instruction.at, is_verbatim: true, ..Place::default() });
                self.out.code.extend(bytes);
                if instruction.is_relative {
                    let mut decoder = decoder(code, instruction.bytes());
                    let machine = decoder.decode();
                    let offset = decoder.get_constant_offsets(&machine).displacement_offset();
                    self.out.relocate(self.out.code.len() - bytes.len() + offset, machine.ip_rel_memory_address());
                }
            }
        }
    }

    fn branch(&mut self, function: &Function, instruction: &Instruction, machine: &Machine) {
        let (bytes, out) = (&self.code.text[instruction.bytes()], &mut self.out);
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
        if let Some(skip) = not_taken {
            out.land(skip);
        }
        // A jump to a function goes by way of its entry, which a plug-in may divert.
        let stays_in_copy = |&target: &u32| {
            function.range.contains(&target) || {
                let other = self.program.function_at(target);
                other.is_copied && other.range.start != target
            }
        };
        match instruction.target().filter(stays_in_copy) {
            Some(target) => self.branches.push((jump, target)),
            None => out.aim_at_module(jump, machine.near_branch64()),
        }
    }

    /// For a call that a patch covers. The callee still finds the module's return address.
    fn imitate_call(&mut self, original: u32, machine: &Machine) {
        const WORD: u16 = 8;
        let out = &mut self.out;
        // A real call keeps the processor's record of return addresses in step, but not one to the very next byte.
        let call = out.long(CALL);
        out.code.push(TRAP);
        out.land(call);
        out.stand_for(original, WORD);
        out.store(spill_slot(0), Register::RAX);
        let return_address = MemoryOperand::with_base_displ(Register::RIP, machine.next_ip() as i64);
        out.add_relocated(Machine::with2(Opcode::Lea_r64_m, Register::RAX, return_address));
        out.store(at(Register::RSP, 0), Register::RAX);
        out.load(Register::RAX, spill_slot(0));
        match machine.op0_kind() {
            OpKind::Register => out.add(Machine::with1(Opcode::Jmp_rm64, machine.op0_register())),
            OpKind::Memory => out.add_relocated(Machine::with1(Opcode::Jmp_rm64, memory_of(machine, WORD))),
            _ => {
                let jump = out.long(JUMP);
                out.aim_at_module(jump, machine.near_branch64());
            }
        }
    }

    /// Goes to the target's copy, if it has one.
    fn indirect_jump(&mut self, function: &Function, original: u32, machine: &Machine, red_zone: u16) {
        use Register::{ECX, RAX, RCX};
        let (out, [saved_rax, saved_rcx, target]) = (&mut self.out, [0, 1, 2].map(spill_slot));
        out.move_stack(-i64::from(red_zone));
        out.stand_for(original, red_zone);
        out.store(saved_rcx, RCX);
        out.add_relocated(match machine.op0_kind() {
            OpKind::Register => Machine::with2(Opcode::Mov_r64_rm64, RCX, machine.op0_register()),
            _ => Machine::with2(Opcode::Mov_r64_rm64, RCX, memory_of(machine, red_zone)),
        });
        out.store(target, RCX);
        if function.traits.jumps_with_flags {
            out.store(saved_rax, RAX);
            out.save_flags();
        }
        out.add(Machine::with2(Opcode::Sub_r64_rm64, RCX, constant(Constant::TextStart)));
        out.add(Machine::with2(Opcode::Cmp_rm64_imm32, RCX, self.code.text.len() as i32));
        let is_outside = out.skip_if(Condition::NotBelow);
        out.add(Machine::with2(Opcode::Shl_rm64_imm8, RCX, size_of::<u32>().ilog2()));
        out.add(Machine::with2(Opcode::Add_r64_rm64, RCX, constant(Constant::Translations)));
        out.add(Machine::with2(Opcode::Mov_r32_rm32, ECX, at(RCX, 0)));
        out.add(Machine::with2(Opcode::Test_rm32_r32, ECX, ECX));
        let has_no_copy = out.skip_if(Condition::Equal);
        out.add(Machine::with2(Opcode::Add_r64_rm64, RCX, constant(Constant::CopyStart)));
        out.store(target, RCX);
        out.land(is_outside);
        out.land(has_no_copy);
        if function.traits.jumps_with_flags {
            out.restore_flags();
            out.load(RAX, saved_rax);
        }
        out.load(RCX, saved_rcx);
        if red_zone == 0 {
            return out.add(Machine::with1(Opcode::Jmp_rm64, target));
        }
        // Only a return can raise the stack pointer and jump in one step, so that no signal overwrites the target.
        out.add(Machine::with1(Opcode::Push_rm64, target));
        out.stand_for(original, red_zone + 8);
        out.add(Machine::with1(Opcode::Retnq_imm16, u32::from(red_zone)));
    }
}

/// An instruction's operand, for a stack pointer that has gone down.
fn memory_of(machine: &Machine, lowered: u16) -> MemoryOperand {
    let (base, index, scale) = (machine.memory_base(), machine.memory_index(), machine.memory_index_scale());
    let displacement = machine.memory_displacement64() as i64 + if base == Register::RSP { lowered.into() } else { 0 };
    MemoryOperand::new(base, index, scale, displacement, 8, false, machine.segment_prefix())
}
