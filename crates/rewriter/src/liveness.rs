//! Which registers and flags hold a value that is still needed, so that a probe must keep them.
//!
//! The calling convention is not trusted with registers: compilers keep values in those that they know a callee to leave
//! alone. Flags count as dead at a call and a return, unless the module is seen to pass them there.

use std::collections::HashSet;

use crate::arch::{FLAGS, REGISTERS};
use crate::code::Code;
use crate::instruction::{Body, Flow, Registers};

pub const EVERYTHING: Registers = FLAGS | REGISTERS;

/// The functions that read their caller's flags, and those whose callers read theirs.
#[derive(Default)]
pub struct FlagPassing {
    pub takers: HashSet<u32>,
    pub givers: HashSet<u32>,
}

/// What is live where control leaves a function.
pub struct Boundary<'a> {
    pub code: &'a Code<'a>,
    pub passing: &'a FlagPassing,
    pub at_indirect_jump: Registers,
    /// Wherever else control can't be followed.
    pub unknown: Registers,
}

pub fn before_each(body: &Body, boundary: &Boundary) -> Vec<Registers> {
    let Boundary { code, passing, at_indirect_jump, unknown } = *boundary;
    let flags_if = |is_so: bool| if is_so { EVERYTHING } else { REGISTERS };
    let at_return = flags_if(passing.givers.contains(&body.range.start));
    let at_entry = |target: Option<u32>| flags_if(target.is_some_and(|target| passing.takers.contains(&target)));
    let mut live = vec![0; body.instructions.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (number, instruction) in body.instructions.iter().enumerate().rev() {
            let target = instruction.target();
            let after = match instruction.flow {
                Flow::Return => at_return,
                Flow::Call if live.get(number + 1).is_some_and(|next| next & FLAGS != 0) => unknown,
                Flow::Call | Flow::IndirectCall => at_entry(target),
                Flow::IndirectJump => at_indirect_jump | at_return,
                Flow::Trap | Flow::Unknown => unknown,
                Flow::Jump if target.is_none_or(|it| code.function_starting_at(it).is_some()) => {
                    at_entry(target) | at_return
                }
                _ => body.successors(number).fold(0, |all, successor| all | successor.map_or(unknown, |it| live[it])),
            };
            let before = live[number] | after & !instruction.overwrites | instruction.reads;
            has_changed |= std::mem::replace(&mut live[number], before) != before;
        }
    }
    live
}
