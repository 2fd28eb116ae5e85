//! Which registers and flags hold a value that is still needed, so that a test must keep them.
//!
//! The calling convention is not trusted with registers: compilers keep values in those that they know a callee to leave
//! alone. Flags count as dead at a call and a return, unless the module is seen to pass them there.

use std::collections::HashSet;

use crate::arch::{FLAGS, REGISTERS};
use crate::instruction::{Flow, Places};
use crate::program::{Function, Program};

const EVERYTHING: Places = FLAGS | REGISTERS;

/// The functions that read their caller's flags, and those whose callers read theirs.
#[derive(Default)]
struct Passing {
    takers: HashSet<u32>,
    givers: HashSet<u32>,
}

/// For each instruction, what is live before it.
pub fn before_each(program: &Program) -> Vec<Places> {
    let (mut live, mut passing) = (vec![0; program.instructions.len()], Passing::default());
    // What is only taken to be live, as at an indirect jump, shows no such passing.
    program.functions.iter().for_each(|function| solve(program, function, &passing, REGISTERS, &mut live));
    for (index, instruction) in program.instructions.iter().enumerate() {
        let has_flags = |index: usize| live.get(index).is_some_and(|live| live & FLAGS != 0);
        if let Some(target) = instruction.target {
            passing.takers.extend(program.number_at(target).is_some_and(has_flags).then_some(target));
            passing.givers.extend((instruction.is_call() && has_flags(index + 1)).then_some(target));
        }
    }
    program.copied().for_each(|function| solve(program, function, &passing, EVERYTHING, &mut live));
    live
}

/// `unknown` is what is live where control can't be followed.
fn solve(program: &Program, function: &Function, passing: &Passing, unknown: Places, live: &mut [Places]) {
    let flags_if = |is_so: bool| if is_so { EVERYTHING } else { REGISTERS };
    let at_return = flags_if(passing.givers.contains(&function.range.start));
    let at_entry = |target: Option<u32>| flags_if(target.is_some_and(|target| passing.takers.contains(&target)));
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for index in function.instructions.clone().rev() {
            let instruction = &program.instructions[index];
            let at = |address: u32| match program.number_at(address) {
                Some(number) if function.instructions.contains(&number) => live[number],
                _ => unknown,
            };
            let after = match instruction.flow {
                Flow::Return => at_return,
                Flow::Call if at(instruction.end()) & FLAGS != 0 && instruction.end() < function.range.end => unknown,
                Flow::Call | Flow::IndirectCall => at_entry(instruction.target),
                Flow::IndirectJump | Flow::Trap | Flow::Unknown => unknown,
                Flow::Jump if instruction.target.is_none_or(|it| program.function_at(it).range.start == it) => {
                    at_entry(instruction.target) | at_return
                }
                Flow::Branch if instruction.target.is_none() => unknown,
                _ => instruction.successors().fold(0, |all, successor| all | at(successor)),
            };
            let before = live[index] | after & !instruction.overwrites | instruction.reads;
            has_changed |= std::mem::replace(&mut live[index], before) != before;
        }
    }
}
