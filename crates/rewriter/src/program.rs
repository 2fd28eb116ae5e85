//! Decodes a module, and decides which of its functions are understood well enough to be copied.

use std::ops::Range;

use crate::arch;
use crate::instruction::{Access, Decoded, Flow, Instruction};
use crate::module::Module;

pub struct Function {
    pub range: Range<u32>,
    /// Its part of [`Program::instructions`].
    pub instructions: Range<usize>,
    pub has_frame_pointer: bool,
    /// No unwind table covers it.
    pub is_gap: bool,
    /// The first of the functions that jump into each other, as a hot part and its cold part do.
    group: usize,
    /// These three hold for the whole group.
    pub uses_red_zone: bool,
    pub has_indirect_jump: bool,
    pub is_copied: bool,
    is_left_alone: bool,
    /// It runs in the copy even where it has nothing to check, so that its bytes can hold a neighbour's jump.
    pub lends_room: bool,
}

pub struct Program {
    pub text_length: usize,
    /// In order, and with the gaps between them as functions that are not copied.
    pub functions: Vec<Function>,
    pub instructions: Vec<Instruction>,
    /// For each byte, one more than the number of the instruction that starts there, or zero.
    numbers: Vec<u32>,
    /// Where control enters other than by a branch or a return.
    pub entries: Vec<u32>,
    pub accesses: u64,
}

impl Program {
    pub fn decode(module: &Module) -> Self {
        let (mut decoded, mut functions, mut doubts) = (Decoded::default(), Vec::new(), Vec::new());
        let mut entries = module.symbols.clone();
        let mut add = |range: Range<u32>, has_frame_pointer, is_gap| {
            let first = decoded.instructions.len();
            arch::decode(module, range.clone(), has_frame_pointer, &mut decoded);
            let own = &decoded.instructions[first..];
            functions.push(Function {
                range,
                instructions: first..first + own.len(),
                has_frame_pointer,
                is_gap,
                group: functions.len(),
                uses_red_zone: decoded.uses_red_zone,
                has_indirect_jump: own.iter().any(|it| it.flow == Flow::IndirectJump),
                is_copied: own.iter().any(|it| it.access == Access::Checked),
                is_left_alone: false,
                lends_room: false,
            });
        };
        let mut end = 0;
        for function in module.functions.iter().map(Some).chain([None]) {
            let start = function.map_or(module.text.len() as u32, |function| function.range.start);
            if end < start {
                add(end..start, false, true);
                doubts.push(end);
            }
            let Some(function) = function else { break };
            add(function.range.clone(), function.has_frame_pointer, false);
            end = function.range.end;
            entries.push(start);
            match function.landing_pads.as_ref().filter(|pads| pads.iter().all(|pad| function.range.contains(pad))) {
                Some(pads) => entries.extend(pads),
                None => doubts.push(start),
            }
        }
        let Decoded { instructions, addresses_taken, data, .. } = decoded;
        let mut numbers = vec![0; module.text.len()];
        instructions.iter().zip(1..).for_each(|(instruction, number)| numbers[instruction.at as usize] = number);
        let accesses = instructions.iter().filter(|it| it.access != Access::None).count() as u64;
        let mut program = Self { text_length: module.text.len(), functions, instructions, numbers, entries, accesses };

        doubts.extend(program.join_groups());
        // What is pointed to inside a function may be data. Labels that the module's data lists are for a computed goto.
        let is_inside = |&at: &u32| program.function_at(at).range.start != at;
        let is_label = |at: u32| program.function_at(at).has_indirect_jump && program.number_at(at).is_some();
        doubts.extend(addresses_taken.into_iter().filter(is_inside));
        doubts.extend(module.pointers.iter().copied().filter(|at| is_inside(at) && !is_label(*at)));
        doubts.extend(data.iter().chain(&module.objects));
        doubts.extend(program.entries.iter().filter(|&&at| program.number_at(at).is_none()));
        program.leave_alone(doubts);
        program
    }

    pub fn number_at(&self, at: u32) -> Option<usize> {
        Some(self.numbers.get(at as usize)?.checked_sub(1)? as usize)
    }

    fn function_number(&self, at: u32) -> usize {
        self.functions.partition_point(|function| function.range.end <= at)
    }

    /// The address must lie in the module's code.
    pub fn function_at(&self, at: u32) -> &Function {
        &self.functions[self.function_number(at)]
    }

    pub fn copied(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_copied)
    }

    /// Copies no function that holds one of these addresses, or is in a group with one that does.
    pub fn leave_alone(&mut self, addresses: impl IntoIterator<Item = u32>) {
        let mut is_left = vec![false; self.functions.len()];
        addresses.into_iter().for_each(|at| is_left[self.function_at(at).group] = true);
        for function in self.functions.iter_mut().filter(|function| is_left[function.group]) {
            (function.is_copied, function.is_left_alone) = (false, true);
        }
    }

    /// Has the functions within a short jump of these addresses lend their room. False if none can.
    pub fn make_room_near(&mut self, addresses: &[u32]) -> bool {
        let mut is_lender = vec![false; self.functions.len()];
        for &at in addresses {
            let (reach, own) = (arch::SHORT_REACH as u32, self.function_at(at).group);
            let near = self.functions[self.function_number(at.saturating_sub(reach))..].iter();
            let near = near.take_while(|it| it.range.start < at + reach);
            let is_able = |it: &&Function| !it.is_left_alone && it.group != own;
            near.filter(is_able).for_each(|it| is_lender[it.group] = true);
        }
        for function in self.functions.iter_mut().filter(|function| is_lender[function.group]) {
            (function.is_copied, function.lends_room) = (true, true);
        }
        is_lender.contains(&true)
    }

    fn first_of_group(&mut self, mut number: usize) -> usize {
        while self.functions[number].group != number {
            self.functions[number].group = self.functions[self.functions[number].group].group;
            number = self.functions[number].group;
        }
        number
    }

    /// Returns the addresses of what can't be followed.
    fn join_groups(&mut self) -> Vec<u32> {
        let mut doubts = Vec::new();
        for number in 0..self.functions.len() {
            for index in self.functions[number].instructions.clone() {
                let Instruction { at, flow, target, .. } = self.instructions[index];
                doubts.extend((flow == Flow::Unknown).then_some(at));
                let Some(target) = target else { continue };
                let is_own = self.functions[number].range.contains(&target);
                let other = if is_own { number } else { self.function_number(target) };
                let is_entry = self.functions[other].range.start == target;
                if self.number_at(target).is_none() || flow == Flow::Call && !is_entry {
                    doubts.push(target);
                }
                if !is_own && flow != Flow::Call && (!is_entry || flow == Flow::Branch) {
                    let groups = [self.first_of_group(number), self.first_of_group(other)];
                    self.functions[groups[0].max(groups[1])].group = groups[0].min(groups[1]);
                }
            }
        }
        let traits = |function: &Function| [function.uses_red_zone, function.has_indirect_jump, function.is_copied];
        let mut of_groups = vec![[false; 3]; self.functions.len()];
        for number in 0..self.functions.len() {
            let group = self.first_of_group(number);
            self.functions[number].group = group;
            of_groups[group] = std::array::from_fn(|at| of_groups[group][at] || traits(&self.functions[number])[at]);
        }
        for function in &mut self.functions {
            [function.uses_red_zone, function.has_indirect_jump, function.is_copied] = of_groups[function.group];
        }
        doubts
    }
}
