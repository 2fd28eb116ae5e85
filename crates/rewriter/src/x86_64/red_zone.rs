//! Whether a function may keep values below its stack pointer, where a probe would save its registers.

use iced_x86::{FlowControl, Instruction as Machine, Mnemonic, OpKind, Register};

#[derive(Default)]
pub struct RedZone {
    /// A call with a frame, which would overwrite the zone. A profiler's call comes before the frame, and does not count.
    has_call: bool,
    has_moved_stack: bool,
    copies_stack_pointer: bool,
    reaches_below: bool,
    /// Once the frame pointer is set: how far below it the stack pointer has gone, and how far an access has.
    depths: Option<(i64, i64)>,
}

impl RedZone {
    /// Instructions come in the order of their addresses.
    pub fn add(&mut self, machine: &Machine) {
        let (is_on_stack, displacement) =
            (machine.memory_base() == Register::RSP, machine.memory_displacement64() as i64);
        let is_call = matches!(machine.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
        let lowered = match machine.mnemonic() {
            Mnemonic::Push => size_of::<u64>() as i64,
            _ if machine.op0_register() != Register::RSP || machine.op1_kind() == OpKind::Register => 0,
            Mnemonic::Sub => machine.try_immediate(1).unwrap_or(0) as i64,
            Mnemonic::Add => -(machine.try_immediate(1).unwrap_or(0) as i64),
            _ => 0,
        };
        self.has_call |= is_call && self.has_moved_stack;
        self.has_moved_stack |= lowered > 0;
        self.reaches_below |= is_on_stack && displacement < 0;
        self.copies_stack_pointer |=
            machine.op1_register() == Register::RSP || is_on_stack && machine.mnemonic() == Mnemonic::Lea;
        if let Some((allocated, reached)) = &mut self.depths {
            // What is pushed behind a call is an argument of the next.
            *allocated += if self.has_call { 0 } else { lowered.max(0) };
            *reached = (*reached).max(if machine.memory_base() == Register::RBP { -displacement } else { 0 });
        } else if (machine.op0_register(), machine.op1_register()) == (Register::RBP, Register::RSP) {
            self.depths = Some((0, 0));
        }
    }

    pub fn may_be_used(&self) -> bool {
        self.reaches_below
            || self.copies_stack_pointer && !self.has_call
            || self.depths.is_some_and(|(allocated, reached)| reached > allocated)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Sample;

    fn may_be_used(lines: &str) -> bool {
        let sample = Sample::new(&[("function", lines)]);
        sample.body(&sample.code()).uses_red_zone
    }

    #[test]
    fn a_call_does_not_rule_it_out() {
        assert!(may_be_used("call rax; mov rdx, rsp; mov [rdx - 8], eax"));
        assert!(may_be_used("push rbp; mov rbp, rsp; sub rsp, 16; call rax; mov [rbp - 24], eax"));
        assert!(!may_be_used("push rbp; mov rbp, rsp; sub rsp, 32; call rax; mov [rbp - 24], eax"));
    }
}
