//! Chooses the jumps that lead from the module into its copy.
//!
//! An entry is a place where control comes to the module's own code. Each gets a jump: a long one, or a short one to a
//! long one in dead code nearby. One that has no room runs in place, and then what follows it is an entry too.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use crate::arch::{LONG_JUMP, SHORT_JUMP, SHORT_REACH};
use crate::instruction::{Flow, Outline};
use crate::program::Program;

pub struct Jump {
    pub at: u32,
    /// The instruction whose copy it goes to or, for a short one, the long jump.
    pub to: u32,
    pub is_short: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    /// It may be run or read where it is.
    Kept,
    Dead,
    /// Part of a call, which runs where it is unless a jump covers it.
    Call,
    Patched,
}

pub struct Plan {
    pub jumps: Vec<Jump>,
    /// The bytes to whose copies the jumps lead.
    pub entries: FixedBitSet,
    bytes: Vec<Byte>,
    /// How many accesses are checked however control comes to them.
    pub checked: u64,
}

impl Plan {
    pub fn is_patched(&self, at: u32) -> bool {
        self.bytes[at as usize] == Byte::Patched
    }

    pub fn is_intact(&self, instruction: &Outline) -> bool {
        !self.bytes[instruction.bytes()].contains(&Byte::Patched)
    }
}

pub fn plan(program: &mut Program) -> Plan {
    // One more round finds room for nearly all tiny functions, and each round takes as long as the first.
    let mut has_made_room = false;
    loop {
        match Planner::new(program).finish() {
            Ok((_, tiny)) if !has_made_room && program.make_room_near(&tiny) => has_made_room = true,
            Ok((plan, _)) => return plan,
            Err(lost) => program.leave_alone(lost),
        }
    }
}

struct Planner<'a> {
    program: &'a Program,
    is_copied: Vec<bool>,
    /// For each instruction, whether it runs where it is.
    is_pinned: Vec<bool>,
    entries: BTreeSet<u32>,
    /// The indirect jumps that run in place, and so might land in the middle of a patch.
    lost: Vec<u32>,
}

impl<'a> Planner<'a> {
    fn new(program: &'a Program) -> Self {
        let none = vec![false; program.instructions.len()];
        let mut planner =
            Self { program, is_copied: none.clone(), is_pinned: none, entries: BTreeSet::new(), lost: Vec::new() };
        program.copied().for_each(|function| planner.is_copied[function.instructions.clone()].fill(true));
        planner.pin_unreached();
        let calls = program.copied().flat_map(|function| &program.instructions[function.instructions.clone()]);
        let returns = calls.filter(|instruction| instruction.is_call()).map(Outline::end);
        returns.chain(program.entries.iter().copied()).for_each(|at| planner.enter(at));
        planner
    }

    fn copied_at(&self, at: u32) -> Option<usize> {
        self.program.number_at(at).filter(|&number| self.is_copied[number])
    }

    /// What no branch leads to may be data, or code that is entered unseen.
    fn pin_unreached(&mut self) {
        let program = self.program;
        let mut is_reached = vec![false; program.instructions.len()];
        let mut pending = program.entries.clone();
        while let Some(at) = pending.pop() {
            if let Some(number) = self.copied_at(at).filter(|&it| !std::mem::replace(&mut is_reached[it], true)) {
                pending.extend(program.instructions[number].successors());
            }
        }
        for function in program.copied().filter(|function| !function.traits.has_indirect_jump) {
            let unreached = function.instructions.clone().filter(|&number| !is_reached[number]);
            if unreached.clone().any(|number| program.instructions[number].flow != Flow::Padding) {
                unreached.for_each(|number| self.pin(number));
            }
        }
    }

    fn enter(&mut self, at: u32) {
        let Some(first) = self.copied_at(at).filter(|&number| !self.is_pinned[number]) else { return };
        // Up to the next call or return there is often nothing to check. Staying in place then saves two jumps.
        const FEW: usize = 8;
        let is_plain = |it: &Outline| it.is_straight() && !it.is_probed;
        let run = self.program.instructions[first..].iter().take(FEW).position(|it| !is_plain(it));
        let last = run.map(|length| first + length).filter(|&last| {
            let last = &self.program.instructions[last];
            (last.is_call() || last.flow == Flow::Return) && !last.is_probed
        });
        let last = last.filter(|_| !self.program.function_at(at).lends_room);
        match last.filter(|&last| !self.is_copied[first..=last].contains(&false)) {
            Some(last) => self.is_pinned[first..=last].fill(true),
            None => _ = self.entries.insert(at),
        }
    }

    fn pin(&mut self, number: usize) {
        let instruction = self.program.instructions[number];
        self.is_pinned[number] = true;
        self.lost.extend((instruction.flow == Flow::IndirectJump).then_some(instruction.at));
        instruction.successors().for_each(|successor| self.enter(successor));
    }

    /// Also returns the functions that are too short for a long jump, and found no room for one. Fails with addresses
    /// in the functions that must be left alone.
    fn finish(mut self) -> Result<(Plan, Vec<u32>), Vec<u32>> {
        let mut tiny = Vec::new();
        loop {
            let (program, is_pinned) = (self.program, &self.is_pinned);
            self.entries.retain(|&at| program.number_at(at).is_some_and(|number| !is_pinned[number]));
            let (plan, cramped) = self.lay_out();
            if cramped.is_empty() {
                return if self.lost.is_empty() { Ok((plan, tiny)) } else { Err(self.lost) };
            }
            tiny.extend(cramped.iter().filter(|&&at| program.function_at(at).range.len() < LONG_JUMP));
            cramped.into_iter().filter_map(|at| program.number_at(at)).for_each(|number| self.pin(number));
        }
    }

    fn free_bytes(&self) -> Vec<Byte> {
        let program = self.program;
        let mut bytes = vec![Byte::Kept; program.text_length];
        for (number, instruction) in program.instructions.iter().enumerate() {
            if self.is_copied[number] && !self.is_pinned[number] {
                bytes[instruction.bytes()].fill(if instruction.is_call() { Byte::Call } else { Byte::Dead });
            }
        }
        // So is the padding behind a function that ends for certain.
        for [function, gap] in program.functions.array_windows().filter(|[it, gap]| it.is_copied && gap.is_gap) {
            let has_ended = !program.instructions[function.instructions.end - 1].falls_through();
            let is_padding = program.instructions[gap.instructions.clone()].iter().all(|it| it.flow == Flow::Padding);
            if has_ended && is_padding && !gap.instructions.is_empty() {
                bytes[gap.range.start as usize..gap.range.end as usize].fill(Byte::Dead);
            }
        }
        bytes
    }

    /// Also returns the entries that got no jump.
    fn lay_out(&self) -> (Plan, Vec<u32>) {
        let (mut bytes, mut jumps, mut short, mut cramped) = (self.free_bytes(), Vec::new(), Vec::new(), Vec::new());
        let followers = self.entries.iter().skip(1).map(|&at| at as usize).chain([bytes.len()]);
        for (&at, next) in self.entries.iter().zip(followers) {
            let room = &mut bytes[at as usize..next.min(at as usize + LONG_JUMP)];
            match room.iter().take_while(|&&byte| byte != Byte::Kept).count() {
                LONG_JUMP => {
                    room.fill(Byte::Patched);
                    jumps.push(Jump { at, to: at, is_short: false });
                }
                length if length >= SHORT_JUMP => {
                    room[..SHORT_JUMP].fill(Byte::Patched);
                    short.push(at);
                }
                _ => {
                    room[0] = Byte::Kept;
                    cramped.push(at);
                }
            }
        }
        for at in short {
            let from = at as usize + SHORT_JUMP;
            let mut spots = from.saturating_sub(SHORT_REACH)..from + SHORT_REACH;
            match spots.find(|&spot| bytes.get(spot..spot + LONG_JUMP) == Some(&[Byte::Dead; LONG_JUMP])) {
                Some(spot) => {
                    bytes[spot..spot + LONG_JUMP].fill(Byte::Patched);
                    jumps.push(Jump { at: spot as u32, to: at, is_short: false });
                    jumps.push(Jump { at, to: spot as u32, is_short: true });
                }
                None => cramped.push(at),
            }
        }
        let is_checked =
            |&(number, it): &(usize, &Outline)| it.is_probed && self.is_copied[number] && !self.is_pinned[number];
        let checked = self.program.instructions.iter().enumerate().filter(is_checked).count() as u64;
        let mut entries = FixedBitSet::with_capacity(bytes.len());
        entries.extend(self.entries.iter().map(|&at| at as usize));
        (Plan { jumps, entries, bytes, checked }, cramped)
    }
}
