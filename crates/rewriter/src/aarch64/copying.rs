//! Writes the copy of each function.

use seamsan_a64::{self as a64, LINK, Register, encode};
use seamsan_wire::image::Place;

use super::assembler::Forward;
use super::probes::Probes;
use crate::buffer::Buffer;
use crate::code::Code;
use crate::instruction::{Body, Flow, Instruction, Registers};
use crate::output::{Ending, Piece};
use crate::passes::Probe;
use crate::patches::Plan;
use crate::program::{Function, Program};

/// A piece ends after so much code. The rewriter takes ten times its size for a while.
const PIECE: usize = 4 << 20;
/// Slow paths are written between two functions once they would lie this far from their probes. In a long function they
/// are written in its midst, before they are out of a branch's reach.
const NEAR: usize = 64 << 10;
const FAR: usize = encode::BRANCH_REACH as usize / 2;
/// An indirect jump works in two of these, and its landing takes them back from the stack.
const SWITCH_REGISTERS: [Register; 2] = [14, 15];
const PAIR: u16 = 16;

pub struct Copier<'a> {
    code: &'a Code<'a>,
    program: &'a Program,
    plan: &'a Plan,
    out: Buffer,
    probes: Probes,
    offsets: Vec<u32>,
    /// Jumps within the copy, with the instructions that they go to: this piece's, and earlier ones' to later pieces.
    branches: Vec<(Forward, u32)>,
    late_branches: Vec<(Forward, u32)>,
}

impl<'a> Copier<'a> {
    pub fn new(code: &'a Code, program: &'a Program, plan: &'a Plan) -> Self {
        let (out, probes, offsets) = (Buffer::new(), Probes::new(code.start), vec![0; program.instructions.len()]);
        Self { code, program, plan, out, probes, offsets, branches: Vec::new(), late_branches: Vec::new() }
    }

    pub fn add(&mut self, function: &Function, body: &Body, live: &[Registers], probes: Vec<Probe>) {
        let mut probes = probes.into_iter().peekable();
        let has_cases = body.instructions.iter().skip(1).any(|it| self.program.open_targets[it.at as usize]);
        let landings = (function.traits.has_indirect_jump && has_cases).then(|| self.add_landings(body));
        for (number, instruction) in body.instructions.iter().enumerate() {
            if self.probes.span(&self.out) >= FAR {
                self.out.stand_for(instruction.at, 0);
                let over = self.out.forward(encode::JUMP);
                self.probes.add_slow_paths(&mut self.out);
                self.out.land(over);
            }
            self.offsets[function.instructions.start + number] = self.out.here();
            while let Some(probe) = probes.next_if(|probe| probe.before == number) {
                self.probes.add(&mut self.out, instruction.at, live[number], probe);
            }
            self.copy(function, instruction, landings);
        }
        if let Some(last) = body.instructions.last().filter(|last| last.falls_through() && !last.is_call()) {
            self.out.stand_for(last.end(), 0);
            self.out.jump_to_module(self.address_of(last.end()));
        }
        if self.probes.span(&self.out) >= NEAR {
            self.probes.add_slow_paths(&mut self.out);
        }
    }

    pub fn is_full(&self) -> bool {
        self.out.code.len() >= PIECE
    }

    fn address_of(&self, at: u32) -> u64 {
        self.code.start + u64::from(at)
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
        self.probes.add_slow_paths(&mut self.out);
        self.out.take_piece(self.out.here() as usize)
    }

    pub fn finish(mut self) -> Ending {
        let late = std::mem::take(&mut self.late_branches).into_iter();
        let fixes = late.map(|(branch, target)| branch.fix(self.offset_of(target))).collect();
        Ending { offsets: self.offsets, fixes, sites: self.probes.sites }
    }

    fn copy(&mut self, function: &Function, instruction: &Instruction, landings: Option<u32>) {
        let word = a64::words(&self.code.text[instruction.bytes()]).next().expect("an instruction is one word");
        let (machine, own) = (a64::decode(word), self.address_of(instruction.at));
        let is_switch = instruction.flow == Flow::IndirectJump && landings.is_some();
        if instruction.is_relative
            || instruction.is_call()
            || is_switch
            || matches!(instruction.flow, Flow::Branch | Flow::Jump)
        {
            self.out.stand_for(instruction.at, 0);
        }
        match (machine.flow, landings) {
            _ if instruction.is_call() && self.plan.is_intact(instruction) => self.out.jump_to_module(own),
            // A patch covers the call. The callee still finds the module's return address.
            (a64::Flow::Call(distance), _) => {
                self.out.address_in_module(LINK, self.address_of(instruction.end()));
                self.out.jump_to_module(own.wrapping_add_signed(distance));
            }
            (a64::Flow::IndirectCall(register), _) => {
                self.out.address_in_module(LINK, self.address_of(instruction.end()));
                self.out.add(encode::jump_to(register));
            }
            (a64::Flow::Branch(distance) | a64::Flow::Jump(distance), _) => {
                self.branch(function, instruction, word, own.wrapping_add_signed(distance));
            }
            (a64::Flow::IndirectJump(register), Some(landings)) => {
                self.switch(function, instruction.at, register, landings)
            }
            _ if let Some((register, address)) = machine.operation.fixed_address(own) => {
                self.out.address_in_module(register, address);
            }
            _ => {
                self.out.begin(Place { original: instruction.at, is_verbatim: true, ..Place::default() });
                self.out.add(word);
            }
        }
    }

    fn branch(&mut self, function: &Function, instruction: &Instruction, word: u32, destination: u64) {
        // A jump to a function goes by way of its entry, which a plug-in may divert.
        let stays_in_copy = |&target: &u32| {
            function.range.contains(&target) || {
                let other = self.program.function_at(target);
                other.is_copied && other.range.start != target
            }
        };
        let target = instruction.target().filter(stays_in_copy);
        // A loop's branch mostly reaches its start, which is known by now.
        let behind = target.map(|target| self.offset_of(target)).filter(|&offset| offset != 0);
        let distance = behind.map(|offset| i64::from(offset) - i64::from(self.out.here()));
        if let Some(distance) = distance.filter(|&distance| encode::reaches(word, distance)) {
            return self.out.add(encode::aimed(word, distance));
        }
        let not_taken = encode::inverted(word).map(|branch| self.out.forward(branch));
        match target {
            Some(target) => self.branches.push((self.out.forward(encode::JUMP), target)),
            None => self.out.jump_to_module(destination),
        }
        if let Some(skip) = not_taken {
            self.out.land(skip);
        }
    }

    /// A jump needs a register, and the program's must all keep their values. So each instruction gets a landing of two
    /// words, which restores those that the jump has worked in. Returns where they start.
    fn add_landings(&mut self, body: &Body) -> u32 {
        let (start, [first, second]) = (self.out.here(), SWITCH_REGISTERS);
        for instruction in &body.instructions {
            self.out.stand_for(instruction.at, PAIR);
            self.out.add(encode::pop(first, second, PAIR));
            self.out.stand_for(instruction.at, 0);
            self.branches.push((self.out.forward(encode::JUMP), instruction.at));
        }
        start
    }

    /// Goes to the target's copy, if that lies in this function.
    fn switch(&mut self, function: &Function, original: u32, target: Register, landings: u32) {
        let ([first, second], start) = (SWITCH_REGISTERS, self.address_of(function.range.start));
        let (distance, other) = if target == second { (second, first) } else { (first, second) };
        let out = &mut self.out;
        out.add(encode::push(first, second, PAIR));
        out.stand_for(original, PAIR);
        out.address_in_module(other, start);
        out.add(encode::subtract(distance, target, other));
        let is_before = out.forward(encode::if_negative(distance));
        out.add_all(encode::add(other, distance, -(function.range.len() as i64)));
        let is_behind = out.unless(encode::if_negative(other));
        out.address_in_copy(other, landings.into());
        let doubled = a64::Index { register: distance, extension: a64::Extension::NONE, shift: 1 };
        out.add_all([encode::add_index(other, other, doubled), encode::jump_to(other)]);
        out.land(is_before);
        out.land(is_behind);
        out.add(encode::pop(first, second, PAIR));
        out.stand_for(original, 0);
        out.add(encode::jump_to(target));
    }
}
