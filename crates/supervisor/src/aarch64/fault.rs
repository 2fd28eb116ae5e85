//! What the instruction that faulted was doing.

use nix::libc;
use seamsan_a64 as a64;
use seamsan_platform::arch::is_canonical;
use seamsan_report::{Access, Frame, Operation};
use seamsan_wire::Signal;

/// The kernel saves it behind the stack pointer.
const PC: a64::Register = 32;

fn register(signal: &Signal, number: a64::Register) -> u64 {
    signal.registers.get(usize::from(number)).copied().unwrap_or_default()
}

/// The kernel leaves the top byte out of a fault's address.
fn is_same(one: u64, other: u64) -> bool {
    (one ^ other) << u8::BITS == 0
}

pub fn stack_pointer(signal: &Signal) -> u64 {
    register(signal, a64::SP)
}

fn is_fetch(signal: &Signal) -> bool {
    is_same(signal.address, register(signal, PC))
}

/// Whether the fault is for a word that is no address, or no instruction's.
pub fn has_no_address(signal: &Signal) -> bool {
    !is_canonical(signal.address)
        || signal.number == libc::SIGBUS && signal.code == libc::BUS_ADRALN && is_fetch(signal)
}

/// A return faults only once it has arrived. A call would have changed x30.
pub fn is_return(signal: &Signal) -> bool {
    is_fetch(signal) && is_same(signal.address, register(signal, a64::LINK))
}

/// Whether a return led to the fault's address.
pub fn has_returned(signal: &Signal, _stack: &[Frame]) -> bool {
    signal.popped == signal.address
}

fn decoded(signal: &Signal) -> Option<a64::Access> {
    a64::decode(a64::words(&signal.instruction).next().filter(|_| !is_fetch(signal))?).access
}

/// The address and size of each of the instruction's memory operands.
pub fn operands(signal: &Signal) -> Vec<(u64, u64)> {
    let operand = |it: a64::Access| (it.address.value(|number| register(signal, number)), it.size as u64);
    decoded(signal).map(operand).into_iter().collect()
}

/// The access that faulted. It starts before the fault's address if it began on an open page.
pub fn access(signal: &Signal) -> Access {
    /// `dc zva`, and those of SVE's instructions that store.
    const OTHER_WRITES: [(u32, u32); 2] = [(0xFFFF_FFE0, 0xD50B_7420), (0xFE00_0000, 0xE400_0000)];
    let operand = operands(signal).into_iter().find(|&(start, size)| signal.address.wrapping_sub(start) < size);
    let is_other_write = |word: u32| OTHER_WRITES.iter().any(|&(mask, value)| word & mask == value);
    let operation = match decoded(signal).map(|access| access.is_write) {
        _ if is_fetch(signal) => Operation::Execute,
        Some(true) => Operation::Write,
        None if a64::words(&signal.instruction).any(is_other_write) => Operation::Write,
        _ => Operation::Read,
    };
    Access {
        operation,
        address: operand.map_or(signal.address, |(start, _)| start),
        offset: None,
        size: operand.map(|(_, size)| size),
    }
}
