//! Surveys a module, and decides which of its functions are understood well enough to be copied.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use crate::arch::{self, FLAGS, REGISTERS};
use crate::code::Code;
use crate::instruction::{Body, Effect, Flow, Outline};
use crate::liveness::{self, Boundary, EVERYTHING, FlagPassing};
use crate::{Options, Refusal, passes, self_reading};

/// The index of instructions has an entry for so many bytes.
const INDEX_STEP: usize = 32;
/// Few functions have a table of more cases.
const MAX_CASES: usize = 1 << 14;

pub struct Function {
    pub range: Range<u32>,
    /// Its part of [`Program::instructions`].
    pub instructions: Range<usize>,
    pub has_frame_pointer: bool,
    /// No unwind table covers it.
    pub is_gap: bool,
    /// The first of the functions that jump into each other, as a hot part and its cold part do.
    group: usize,
    pub traits: Traits,
    pub is_copied: bool,
    is_left_alone: bool,
    /// It runs in the copy even where it has nothing to check, so that its bytes can hold a neighbour's jump.
    pub lends_room: bool,
}

/// They hold for a whole group.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub uses_red_zone: bool,
    pub has_indirect_jump: bool,
    /// Such a jump may lead to an instruction that reads the flags.
    pub jumps_with_flags: bool,
    has_probe: bool,
}

impl Traits {
    fn or(self, other: Self) -> Self {
        Self {
            uses_red_zone: self.uses_red_zone || other.uses_red_zone,
            has_indirect_jump: self.has_indirect_jump || other.has_indirect_jump,
            jumps_with_flags: self.jumps_with_flags || other.jumps_with_flags,
            has_probe: self.has_probe || other.has_probe,
        }
    }
}

pub struct Program {
    pub text_length: usize,
    /// In order, and with the gaps between them as functions that are not copied.
    pub functions: Vec<Function>,
    pub instructions: Vec<Outline>,
    /// For each step of bytes, the number of the first instruction that starts there or later.
    index: Vec<u32>,
    /// Where control enters other than by a branch or a return.
    pub entries: Vec<u32>,
    /// The bytes to which a direct branch leads.
    pub branch_targets: FixedBitSet,
    /// Those to which control may come from anywhere: the entries, the cases of tables, and where another function jumps.
    pub open_targets: FixedBitSet,
    passing: FlagPassing,
    pub accesses: u64,
}

/// What the survey notes of addresses, until all instructions are known.
#[derive(Default)]
struct Findings {
    /// Addresses in functions that must be left alone.
    doubts: Vec<u32>,
    taken: Vec<u32>,
    /// For each function, the data whose address it takes. That may be a table of cases.
    tables: Vec<(usize, u64)>,
    cases: Vec<u32>,
    read: Vec<Range<u32>>,
}

impl Program {
    pub fn survey(code: &Code, options: Options) -> Result<Self, Refusal> {
        let length = code.text.len();
        let mut program = Self {
            text_length: length,
            functions: Vec::new(),
            // Growing would copy it. What stays unused costs no memory.
            instructions: Vec::with_capacity(length / 2),
            index: Vec::new(),
            entries: code.symbols.clone(),
            branch_targets: FixedBitSet::with_capacity(length),
            open_targets: FixedBitSet::with_capacity(length),
            passing: FlagPassing::default(),
            accesses: code.elsewhere.iter().map(|bytes| arch::count_accesses(bytes)).sum(),
        };
        let mut findings = Findings { read: code.exposed.clone(), ..Findings::default() };
        let mut end = 0;
        for function in &code.functions {
            program.add_gap(code, end..function.range.start, options, &mut findings)?;
            let body = arch::decode(code, function.range.clone(), function.has_frame_pointer);
            program.add(code, &body, options, &mut findings)?;
            program.entries.push(function.range.start);
            match function.landing_pads.as_ref().filter(|pads| pads.iter().all(|pad| function.range.contains(pad))) {
                Some(pads) => program.entries.extend(pads),
                None => findings.doubts.push(function.range.start),
            }
            end = function.range.end;
        }
        program.add_gap(code, end..length as u32, options, &mut findings)?;
        let first_from = |at: usize| program.instructions.partition_point(|it| (it.at as usize) < at) as u32;
        program.index = (0..length).step_by(INDEX_STEP).map(first_from).collect();
        program.join_groups(&mut findings.doubts);
        program.share_traits();
        program.find_cases(code, &findings);
        program.share_traits();
        program.functions.iter_mut().for_each(|function| function.is_copied = function.traits.has_probe);
        program.settle_doubts(code, findings);
        Ok(program)
    }

    /// Only what lies in a section is decoded, and in parts, since a gap can be most of a module.
    fn add_gap(
        &mut self,
        code: &Code,
        gap: Range<u32>,
        options: Options,
        findings: &mut Findings,
    ) -> Result<(), Refusal> {
        const PART: u32 = 64 << 10;
        let mut at = gap.start;
        while at < gap.end {
            let section = code.sections.get(code.sections.partition_point(|section| section.end <= at));
            let body = match section {
                Some(section) if section.start <= at => arch::decode_about(code, at..section.end.min(gap.end), PART),
                _ => Body {
                    range: at..section.map_or(gap.end, |it| it.start.min(gap.end)),
                    instructions: Vec::new(),
                    uses_red_zone: false,
                    cases: Vec::new(),
                },
            };
            self.add(code, &body, options, findings)?;
            findings.doubts.push(at);
            at = body.range.end;
        }
        Ok(())
    }

    fn add(&mut self, code: &Code, body: &Body, options: Options, findings: &mut Findings) -> Result<(), Refusal> {
        // What is only taken to be live, as at an indirect jump, shows no passing of flags.
        let boundary =
            Boundary { code, passing: &FlagPassing::default(), at_indirect_jump: REGISTERS, unknown: REGISTERS };
        let live = liveness::before_each(body, &boundary);
        let (first, unwound) = (self.instructions.len(), code.function_starting_at(body.range.start));
        let mut traits = Traits { uses_red_zone: body.uses_red_zone, ..Traits::default() };
        for (number, instruction) in body.instructions.iter().enumerate() {
            let mut outline = instruction.outline;
            outline.is_probed = instruction.accesses().any(|access| passes::may_probe(&access, code, options));
            outline.needs_flags = live[number] & FLAGS != 0;
            self.instructions.push(outline);
            self.accesses += u64::from(outline.is_probed || instruction.is_selective);
            traits.has_probe |= outline.is_probed;
            traits.has_indirect_jump |= outline.flow == Flow::IndirectJump;
            if outline.is_call() && live.get(number + 1).is_some_and(|next| next & FLAGS != 0) {
                self.passing.givers.extend(outline.target());
            }
            let sum = if let Effect::Compute { sum, .. } = instruction.effect { Some(sum) } else { None };
            let has_address = |address: &crate::memory::Address| address.registers() == 0 || code.is_fixed;
            let (taken, used) =
                (sum.filter(has_address), instruction.accesses().map(|it| it.address).filter(has_address));
            findings.taken.extend(taken.and_then(|sum| code.offset_of(sum.offset as u64)));
            for address in taken.into_iter().chain(used.clone().filter(|it| it.index.is_some())) {
                findings.tables.extend(
                    code.segment_at(address.offset as u64).map(|_| (self.functions.len(), address.offset as u64)),
                );
            }
            findings.doubts.extend(used.filter_map(|address| code.offset_of(address.offset as u64)));
        }
        if live.first().is_some_and(|live| live & FLAGS != 0) {
            self.passing.takers.insert(body.range.start);
        }
        findings.cases.extend(&body.cases);
        if unwound.is_some() {
            findings.read.extend(self_reading::ranges_read_by(body, code)?);
        }
        self.functions.push(Function {
            range: body.range.clone(),
            instructions: first..self.instructions.len(),
            has_frame_pointer: unwound.is_some_and(|function| function.has_frame_pointer),
            is_gap: unwound.is_none(),
            group: self.functions.len(),
            traits,
            is_copied: false,
            is_left_alone: false,
            lends_room: false,
        });
        Ok(())
    }

    fn settle_doubts(&mut self, code: &Code, Findings { mut doubts, taken, read, .. }: Findings) {
        // What is pointed to inside a function may be data. Labels that the module's data lists are for a computed goto.
        let is_inside = |&at: &u32| self.function_at(at).range.start != at;
        let is_label = |at: u32| self.function_at(at).traits.has_indirect_jump && self.number_at(at).is_some();
        doubts.extend(taken.into_iter().filter(is_inside));
        doubts.extend(code.pointers.iter().copied().filter(|at| is_inside(at) && !is_label(*at)));
        doubts.extend(&code.objects);
        doubts.extend(self.entries.iter().filter(|&&at| self.number_at(at).is_none()));
        for range in read {
            let functions = self.functions[self.function_number(range.start)..].iter().map(|it| it.range.start);
            doubts.extend(functions.take_while(|&start| start < range.end));
        }
        self.leave_alone(doubts);
    }

    pub fn boundary<'a>(&'a self, code: &'a Code, function: &Function) -> Boundary<'a> {
        let at_indirect_jump = if function.traits.jumps_with_flags { EVERYTHING } else { REGISTERS };
        Boundary { code, passing: &self.passing, at_indirect_jump, unknown: EVERYTHING }
    }

    pub fn number_at(&self, at: u32) -> Option<usize> {
        let first = *self.index.get(at as usize / INDEX_STEP)? as usize;
        let further = self.instructions[first..].iter().position(|instruction| instruction.at >= at)?;
        Some(first + further).filter(|&number| self.instructions[number].at == at)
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
        for at in addresses {
            is_left[self.function_at(at).group] = true;
        }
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

    /// Adds the addresses of what can't be followed to the doubts.
    fn join_groups(&mut self, doubts: &mut Vec<u32>) {
        for number in 0..self.functions.len() {
            for index in self.functions[number].instructions.clone() {
                let instruction = self.instructions[index];
                let flow = instruction.flow;
                doubts.extend((flow == Flow::Unknown).then_some(instruction.at));
                let Some(target) = instruction.target() else { continue };
                let is_own = self.functions[number].range.contains(&target);
                let other = if is_own { number } else { self.function_number(target) };
                let is_entry = self.functions[other].range.start == target;
                self.branch_targets.insert(target as usize);
                if !is_own {
                    self.open_targets.insert(target as usize);
                }
                if self.number_at(target).is_none() || flow == Flow::Call && !is_entry {
                    doubts.push(target);
                }
                if !is_own && flow != Flow::Call && (!is_entry || flow == Flow::Branch) {
                    let groups = [self.first_of_group(number), self.first_of_group(other)];
                    self.functions[groups[0].max(groups[1])].group = groups[0].min(groups[1]);
                }
            }
        }
        for number in 0..self.functions.len() {
            self.functions[number].group = self.first_of_group(number);
        }
    }

    fn share_traits(&mut self) {
        let mut of_groups = vec![Traits::default(); self.functions.len()];
        for function in &self.functions {
            of_groups[function.group] = of_groups[function.group].or(function.traits);
        }
        for function in &mut self.functions {
            function.traits = of_groups[function.group];
        }
    }

    /// Reads whatever may be a table of cases for as long as it leads to instructions. To find too many does no harm.
    fn find_cases(&mut self, code: &Code, Findings { tables, cases, .. }: &Findings) {
        let mut cases = [&code.pointers[..], cases].concat();
        for &(_, table) in tables.iter().filter(|&&(function, _)| self.functions[function].traits.has_indirect_jump) {
            let data = code.data_from(table);
            let relative =
                data.as_chunks().0.iter().map(|&entry| table.wrapping_add_signed(i32::from_le_bytes(entry).into()));
            let absolute = data.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry));
            let case = |address| code.offset_of(address).filter(|&at| self.number_at(at).is_some());
            cases.extend(relative.map_while(case).take(MAX_CASES).chain(absolute.map_while(case).take(MAX_CASES)));
        }
        self.open_targets.extend(self.entries.iter().map(|&at| at as usize));
        for at in cases {
            self.open_targets.insert(at as usize);
            let function = self.function_number(at);
            self.functions[function].traits.jumps_with_flags |=
                self.number_at(at).is_some_and(|it| self.instructions[it].needs_flags);
        }
        // A table that was not found leads to what nothing else does.
        for function in self.functions.iter_mut().filter(|function| function.traits.has_indirect_jump) {
            let is_unreached = |[before, it]: &[Outline; 2]| {
                (!before.falls_through() || before.flow == Flow::Padding) && !self.branch_targets[it.at as usize]
            };
            let mut pairs = self.instructions[function.instructions.clone()].array_windows();
            let passes_flags = self.passing.givers.contains(&function.range.start);
            function.traits.jumps_with_flags |=
                code.segments.is_empty() || passes_flags || pairs.any(|pair| pair[1].needs_flags && is_unreached(pair));
        }
    }
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests {
    use super::*;
    use crate::testing::Sample;

    const SWITCH: &str = "lea rdx, [rip + 1f]; movsxd rax, [rdx + rsi * 4]; add rax, rdx; jmp rax
        .pushsection .rodata; 1: .long 2f - 1b, 3f - 1b; .popsection
        2: mov eax, [rdi]; 3:";

    fn survey(functions: &[(&str, &str)]) -> Program {
        Program::survey(&Sample::new(functions).code(), Options::default()).unwrap()
    }

    #[test]
    fn a_case_that_is_fallen_into_is_found_and_says_whether_flags_are_kept() {
        for (case, keeps) in [("mov eax, [rdi + 4]", false), ("adc eax, [rdi + 4]", true)] {
            let program = survey(&[("switch", &format!("{SWITCH} {case}"))]);
            assert!(program.open_targets[program.instructions[5].at as usize]);
            assert_eq!(program.functions[0].traits.jumps_with_flags, keeps);
        }
    }

    #[test]
    fn a_function_with_data_inside_is_left_alone_with_its_cold_part() {
        let cold = "mov eax, [rdi]; jmp back; 1: .byte 0xC3; lea rax, [rip + 1b]";
        let program = survey(&[("hot", "jz cold; back: mov eax, [rdi]"), ("cold", cold), ("other", "mov eax, [rdi]")]);
        assert_eq!(program.copied().count(), 1);
    }
}
