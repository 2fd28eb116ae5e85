//! Which registers hold a known address. It takes two instructions to form one, and compilers then keep it for long.

use seamsan_a64::{self as a64, Flow, Operation};

use super::{FRAME_POINTER, REGISTER_COUNT, STACK_POINTER, VOLATILE};
use crate::memory::{Address, Register};

/// For each register: a fixed address, or one that counts from the frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Known {
    values: [Option<(Option<Register>, i64)>; REGISTER_COUNT],
    has_frame_pointer: bool,
}

impl Known {
    /// The address that so much more than a register is.
    pub fn resolve(&self, register: a64::Register, offset: i64) -> Address {
        match self.values[usize::from(register)] {
            Some((base, known)) => Address { base, ..Address::fixed(known.wrapping_add(offset)) },
            None => Address::at(Register(register), offset),
        }
    }

    pub fn is_frame(&self, register: Register) -> bool {
        register == STACK_POINTER || register == FRAME_POINTER && self.has_frame_pointer
    }

    fn pass(&mut self, instruction: &a64::Instruction, address: u64) {
        let result = match instruction.operation {
            Operation::Add { to, sum } if sum.index.is_none() => Some((to, self.resolve(sum.base, sum.offset))),
            operation => operation.fixed_address(address).map(|(to, address)| (to, Address::fixed(address as i64))),
        };
        let is_call = matches!(instruction.flow, Flow::Call(_) | Flow::IndirectCall(_));
        let lost = instruction.changes | if is_call { VOLATILE } else { 0 };
        let is_lost = |base: Option<Register>| base.is_some_and(|base| lost & base.bit() != 0);
        for (number, value) in self.values.iter_mut().enumerate() {
            value.take_if(|&mut (base, _)| lost >> number & 1 != 0 || is_lost(base));
        }
        if let Some((to, Address { base, offset, .. })) = result
            && base.is_none_or(|base| self.is_frame(base))
            && !is_lost(base)
            && !self.is_frame(Register(to))
        {
            self.values[usize::from(to)] = Some((base, offset));
        }
    }

    /// For where two paths meet.
    fn or(mut self, other: &Self) -> Self {
        self.values.iter_mut().zip(other.values).for_each(|(value, other)| *value = value.filter(|_| *value == other));
        self
    }
}

/// Visits each instruction of some code in order, with what is known before it.
///
/// Code that no branch leads to, as a case of a table, starts with nothing known. So does every label in a function with
/// such a table.
pub fn visit(
    instructions: &[a64::Instruction],
    start: u64,
    has_frame_pointer: bool,
    has_table: bool,
    mut visit: impl FnMut(usize, &Known),
) {
    let nothing = Known { values: [None; _], has_frame_pointer };
    let address_of = |number: usize| start + (number * a64::LENGTH) as u64;
    let target_of = |number: usize| match instructions[number].flow {
        Flow::Branch(distance) | Flow::Jump(distance) => {
            number.checked_add_signed(distance as isize / a64::LENGTH as isize).filter(|&it| it < instructions.len())
        }
        _ => None,
    };
    let falls_through =
        |number: usize| !matches!(instructions[number].flow, Flow::Jump(_) | Flow::IndirectJump(_) | Flow::Return);
    let mut labels: std::collections::BTreeMap<usize, Option<Known>> =
        (0..instructions.len()).filter_map(target_of).map(|label| (label, has_table.then_some(nothing))).collect();
    labels.insert(0, Some(nothing));
    // What is known only shrinks, and a few rounds settle it. The round after the last change is the one that counts.
    let mut is_settled = false;
    loop {
        let (mut state, mut has_changed, mut is_after_end) = (None::<Known>, false, false);
        let mut arrive = |label: &mut Option<Known>, state: Option<Known>| {
            let merged = state.map(|state| label.map_or(state, |known| known.or(&state))).or(*label);
            has_changed |= std::mem::replace(label, merged) != merged;
            merged
        };
        for (number, instruction) in instructions.iter().enumerate() {
            state = match labels.get_mut(&number) {
                Some(label) => arrive(label, state),
                None if is_after_end && instruction.flow != Flow::Padding => Some(nothing),
                None => state,
            };
            if is_settled {
                visit(number, state.as_ref().unwrap_or(&nothing));
            }
            if let Some(state) = &mut state {
                state.pass(instruction, address_of(number));
            }
            if let Some(label) = target_of(number).and_then(|target| labels.get_mut(&target)) {
                arrive(label, state);
            }
            is_after_end = !falls_through(number) || is_after_end && instruction.flow == Flow::Padding;
            state = state.filter(|_| falls_through(number));
        }
        if is_settled {
            return;
        }
        is_settled = !has_changed;
    }
}
