//! What the instruction that faulted was doing.

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, Register};
use nix::libc;
use seamsan_report::{Access, Frame, Operation};
use seamsan_wire::Signal;

/// Where `mcontext_t` keeps the registers that the decoder numbers from rax to r15.
const SAVED_AT: [i32; 16] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15,
    ]
};
/// In a page fault's error code.
const WRITE: u64 = 1 << 1;
const FETCH: u64 = 1 << 4;

fn register(signal: &Signal, index: i32) -> u64 {
    signal.registers.get(index as usize).copied().unwrap_or_default()
}

pub fn stack_pointer(signal: &Signal) -> u64 {
    register(signal, libc::REG_RSP)
}

/// Whether the processor has named no address, as for a word that is none, or for a misaligned vector.
pub fn has_no_address(signal: &Signal) -> bool {
    signal.code == libc::SI_KERNEL
}

fn decoded(signal: &Signal) -> Instruction {
    Decoder::with_ip(64, &signal.instruction, register(signal, libc::REG_RIP), DecoderOptions::NONE).decode()
}

pub fn is_return(signal: &Signal) -> bool {
    decoded(signal).mnemonic() == Mnemonic::Ret
}

/// Whether a return led to the fault's address. A function pointer may lie below the stack pointer too, where an
/// earlier callee saved it. But a call leaves its return address, one word off the stack's alignment.
pub fn has_returned(signal: &Signal, stack: &[Frame]) -> bool {
    let has_caller = stack.first().is_some_and(|frame| frame.module.is_some() || frame.function.is_some());
    signal.popped == signal.address && (stack_pointer(signal).is_multiple_of(16) || !has_caller)
}

/// The address and size of each of the instruction's memory operands.
pub fn operands(signal: &Signal) -> Vec<(u64, u64)> {
    let instruction = decoded(signal);
    let value = |name: Register, _, _| match name {
        Register::CS | Register::DS | Register::ES | Register::SS => Some(0),
        _ => SAVED_AT.get((name as usize).checked_sub(Register::RAX as usize)?).map(|&index| register(signal, index)),
    };
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(&instruction).used_memory().iter();
    used.filter_map(|operand| Some((operand.virtual_address(0, value)?, operand.memory_size().size() as u64))).collect()
}

/// The access that faulted. It starts before the fault's address if it began on an open page.
pub fn access(signal: &Signal) -> Access {
    let operand = operands(signal).into_iter().find(|&(start, size)| signal.address.wrapping_sub(start) < size);
    let operation = match register(signal, libc::REG_ERR) {
        code if code & FETCH != 0 => Operation::Execute,
        code if code & WRITE != 0 => Operation::Write,
        _ => Operation::Read,
    };
    Access {
        operation,
        address: operand.map_or(signal.address, |(start, _)| start),
        offset: None,
        size: operand.map(|(_, size)| size),
    }
}
