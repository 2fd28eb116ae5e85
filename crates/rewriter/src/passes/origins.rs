//! Follows the addresses that a function forms of its locals and of globals, through its registers and its pointers.

use std::collections::HashMap;

use super::Context;
use crate::arch::{REGISTER_COUNT, VOLATILE};
use crate::instruction::{Effect, Instruction};
use crate::memory::{Address, Register};
use crate::variables::Frame;

/// The place from which an address was formed, whatever was added since. It may lie beside the variable that is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Counted from the frame's top.
    Frame(i64),
    Module(i64),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Value {
    #[default]
    Unknown,
    From(Origin),
    /// The distance from such a place to another, which leads out of a variable on purpose.
    Distance,
}

impl Value {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, value) | (value, Self::Unknown) => value,
            _ => Self::Distance,
        }
    }

    /// For where two paths meet.
    fn or(self, other: Self) -> Self {
        if self == other {
            self
        } else if [self, other].contains(&Self::Distance) {
            Self::Distance
        } else {
            Self::Unknown
        }
    }
}

/// The registers, and then the followed pointers in the frame.
type State = Vec<Value>;

struct Analysis<'a> {
    context: &'a Context<'a>,
    frame: &'a Frame<'a>,
    /// The places of the pointers whose own addresses are never taken.
    pointers: Vec<i64>,
}

/// For each instruction, the origins of its accesses.
pub fn of_accesses(context: &Context, frame: &Frame) -> Vec<[Option<Origin>; 2]> {
    let instructions = &context.body.instructions;
    let taken =
        |it: &Instruction| if let Effect::Compute { sum, .. } = it.effect { frame.place_of(sum, it.at) } else { None };
    let taken: Vec<_> = instructions.iter().filter_map(taken).collect();
    let pointers = frame.pointers.iter().copied().filter(|place| !taken.contains(place)).collect();
    let analysis = Analysis { context, frame, pointers };
    let unknown = vec![Value::Unknown; REGISTER_COUNT + analysis.pointers.len()];
    let is_open = |&number: &usize| number == 0 || context.program.open_targets[instructions[number].at as usize];
    let mut pending: Vec<_> = (0..instructions.len()).filter(is_open).collect();
    let mut states: HashMap<usize, State> = pending.iter().map(|&number| (number, unknown.clone())).collect();
    let mut origins = vec![[None; 2]; instructions.len()];
    while let Some(start) = pending.pop() {
        let (mut state, mut next) = (states[&start].clone(), Some(start));
        while let Some(number) = next.take() {
            let instruction = &instructions[number];
            origins[number] =
                instruction.accesses.map(|access| match analysis.value_of(access?.address, instruction.at, &state) {
                    Value::From(origin) => Some(origin),
                    _ => None,
                });
            analysis.step(instruction, &mut state);
            for successor in context.body.successors(number).flatten() {
                if !context.is_label(instructions[successor].at) {
                    next = Some(successor);
                    continue;
                }
                let known = states.get(&successor);
                let merged = known
                    .map_or_else(|| state.clone(), |known| known.iter().zip(&state).map(|(&a, &b)| a.or(b)).collect());
                if known != Some(&merged) {
                    states.insert(successor, merged);
                    pending.push(successor);
                }
            }
        }
    }
    origins
}

impl Analysis<'_> {
    fn value_of(&self, address: Address, at: u32, state: &State) -> Value {
        let code = self.context.code;
        let of_register = |register: Option<Register>| register.map_or(Value::Unknown, |it| state[usize::from(it.0)]);
        let is_in_data =
            code.segment_at(address.offset as u64).is_some() && code.offset_of(address.offset as u64).is_none();
        let index = match self.frame.place_of(Address { base: address.index, ..address }, at) {
            Some(place) => Value::From(Origin::Frame(place)),
            None => of_register(address.index),
        };
        let base = match self.frame.place_of(address, at) {
            Some(place) => Value::From(Origin::Frame(place)),
            None if is_in_data && (address.registers() == 0 || code.is_fixed) => {
                Value::From(Origin::Module(address.offset)).plus(of_register(address.base))
            }
            None => of_register(address.base),
        };
        base.plus(if address.scale == 1 || index == Value::Unknown { index } else { Value::Distance })
    }

    /// Where the state has the pointer that lies at an address.
    fn slot_of(&self, address: Address, at: u32) -> Option<usize> {
        let place = self.frame.place_of(address, at).filter(|_| address.index.is_none())?;
        Some(REGISTER_COUNT + self.pointers.iter().position(|&pointer| pointer == place)?)
    }

    fn step(&self, instruction: &Instruction, state: &mut State) {
        let (at, slot) = (instruction.at, |register: Register| usize::from(register.0));
        let result = match instruction.effect {
            Effect::Compute { to, sum } => Some((slot(to), self.value_of(sum, at, state))),
            Effect::Advance(register) => Some((slot(register), state[slot(register)])),
            Effect::Subtract { to, from, other } => match self.value_of(Address::at(other, 0), at, state) {
                Value::Unknown => Some((slot(to), state[slot(from)])),
                // That between two pointers into one variable is an index.
                subtrahend if subtrahend == state[slot(from)] && subtrahend != Value::Distance => None,
                _ => Some((slot(to), Value::Distance)),
            },
            Effect::Load { to, from } if from.registers() == 0 => self
                .context
                .code
                .imports
                .get(&(from.offset as u64))
                .map(|&it| (slot(to), Value::From(Origin::Module(it as i64)))),
            Effect::Load { to, from } => self.slot_of(from, at).map(|from| (slot(to), state[from])),
            Effect::Store { to, from } => self.slot_of(to, at).map(|to| (to, state[slot(from)])),
            Effect::AdvanceStored(address) => self.slot_of(address, at).map(|pointer| (pointer, state[pointer])),
            Effect::Compare(..) | Effect::LoadCanary(_) | Effect::Other => None,
        };
        let lost = instruction.changes | if instruction.is_call() { VOLATILE } else { 0 };
        for (number, value) in state.iter_mut().enumerate().take(REGISTER_COUNT) {
            if lost >> number & 1 != 0 {
                *value = Value::Unknown;
            }
        }
        for written in instruction.accesses().filter(|it| it.is_write).filter_map(|it| self.slot_of(it.address, at)) {
            state[written] = Value::Unknown;
        }
        if let Some((slot, value)) = result {
            state[slot] = value;
        }
    }
}
