//! What an instruction does to control and to memory.

use std::ops::Range;

use seamsan_a64::{self as a64, Extension, Operation, Ordering};

use super::constants::{self, Known};
use crate::code::Code;
use crate::instruction::{Body, Effect, Flow, Instruction, Outline};
use crate::memory::{Access, Address, IndexWidth, Region, Register};

const LENGTH: u32 = a64::LENGTH as u32;
/// How many instructions before its jump a switch adds the entry of its table.
const SWITCH_REACH: usize = 6;
/// An exclusive pair makes progress only if it has at most 128 bytes.
const MAX_EXCLUSIVE: usize = 32;

pub fn decode(code: &Code, range: Range<u32>, has_frame_pointer: bool) -> Body {
    let bytes = &code.text[range.start as usize..range.end as usize];
    let machines: Vec<_> = a64::words(bytes).map(a64::decode).collect();
    let has_table = (0..machines.len()).any(|number| is_switch(&machines[..=number]));
    let (mut instructions, mut exclusive_for) = (Vec::with_capacity(machines.len()), 0);
    constants::visit(&machines, code.start + u64::from(range.start), has_frame_pointer, has_table, |number, known| {
        let machine = &machines[number];
        let mut instruction = translate(code, range.start + number as u32 * LENGTH, machine, known);
        if exclusive_for > 0 {
            instruction.accesses = [None; 2];
        }
        exclusive_for = match machine.access.map(|access| access.ordering) {
            Some(Ordering::LoadExclusive) => MAX_EXCLUSIVE,
            Some(Ordering::StoreExclusive) => 0,
            _ => exclusive_for.saturating_sub(1),
        };
        // A switch takes the address of one of its own cases, which is no sign of data there.
        if has_table && let Effect::Compute { sum, .. } = instruction.effect {
            let is_case = sum.base.is_none() && code.offset_of(sum.offset as u64).is_some_and(|at| range.contains(&at));
            instruction.effect = if is_case { Effect::Other } else { instruction.effect };
        }
        instructions.push(instruction);
    });
    if !bytes.len().is_multiple_of(a64::LENGTH) || !range.start.is_multiple_of(LENGTH) {
        instructions.iter_mut().for_each(|instruction| instruction.outline.flow = Flow::Unknown);
    }
    // The tables have entries of any width, and are not read. So each instruction may be a case.
    let cases = instructions.iter().map(|instruction| instruction.at).filter(|_| has_table).collect();
    Body { range, instructions, uses_red_zone: false, cases }
}

/// Ends with the first instruction that reaches the length.
pub fn decode_about(code: &Code, range: Range<u32>, length: u32) -> Body {
    decode(code, range.start..range.end.min(range.start.saturating_add(length.next_multiple_of(LENGTH))), false)
}

/// How many instructions may touch the heap.
pub fn count_accesses(bytes: &[u8]) -> u64 {
    a64::words(bytes).filter_map(|word| a64::decode(word).access).filter(|it| it.address.base != a64::SP).count() as u64
}

/// Whether the last instruction jumps to a sum.
fn is_switch(machines: &[a64::Instruction]) -> bool {
    let Some((&a64::Instruction { flow: a64::Flow::IndirectJump(register), .. }, before)) = machines.split_last()
    else {
        return false;
    };
    let setter = before.iter().rev().take(SWITCH_REACH).find(|it| it.changes >> register & 1 != 0);
    setter.is_some_and(|it| matches!(it.operation, Operation::Add { sum, .. } if sum.index.is_some()))
}

fn translate(code: &Code, at: u32, machine: &a64::Instruction, known: &Known) -> Instruction {
    let own = code.start + u64::from(at);
    let destination = match machine.flow {
        a64::Flow::Branch(distance) | a64::Flow::Jump(distance) | a64::Flow::Call(distance) => {
            Some(own.wrapping_add_signed(distance))
        }
        _ => None,
    };
    let target = destination.and_then(|destination| code.offset_of(destination));
    let flow = match machine.flow {
        // What it loads lies in the code, and out of the copy's reach.
        _ if matches!(machine.operation, Operation::Literal { .. }) => Flow::Unknown,
        // Code that is not known may jump back to anywhere.
        a64::Flow::Branch(_) | a64::Flow::Jump(_)
            if target.is_none() && !destination.is_some_and(|it| code.is_stub(it)) =>
        {
            Flow::Unknown
        }
        a64::Flow::Next => Flow::Next,
        a64::Flow::Padding => Flow::Padding,
        a64::Flow::Branch(_) => Flow::Branch,
        a64::Flow::Jump(_) => Flow::Jump,
        a64::Flow::Call(_) => Flow::Call,
        a64::Flow::IndirectJump(_) => Flow::IndirectJump,
        a64::Flow::IndirectCall(_) => Flow::IndirectCall,
        a64::Flow::Return => Flow::Return,
        a64::Flow::Trap => Flow::Trap,
        a64::Flow::Unknown => Flow::Unknown,
    };
    let access = access_of(machine, own, known);
    Instruction {
        outline: Outline::new(at, LENGTH as u8, flow, target),
        reads: machine.reads,
        overwrites: machine.overwrites,
        changes: machine.changes,
        effect: effect_of(machine.operation, access, own, known).unwrap_or(Effect::Other),
        accesses: [access, None],
        is_selective: false,
        is_relative: machine.operation.fixed_address(own).is_some(),
    }
}

fn address_of(address: a64::Address, known: &Known) -> Address {
    let Some(a64::Index { register, extension, shift }) = address.index else {
        return known.resolve(address.base, address.offset);
    };
    let width = match extension {
        Extension(2) => IndexWidth::UnsignedHalf,
        Extension(6) => IndexWidth::SignedHalf,
        _ => IndexWidth::Whole,
    };
    Address { index: Some(Register(register)), scale: 1 << shift, width, ..Address::at(Register(address.base), 0) }
}

fn access_of(machine: &a64::Instruction, own: u64, known: &Known) -> Option<Access> {
    let plain = |address, size, region| Access {
        address,
        size,
        region,
        is_read: true,
        is_write: false,
        is_atomic: false,
        is_repeated: false,
        is_pair: false,
    };
    if let Operation::Literal { distance } = machine.operation {
        return Some(plain(Address::fixed(own.wrapping_add_signed(distance) as i64), a64::LENGTH, Region::Module));
    }
    let a64::Access { address, size, is_read, is_write, ordering, is_pair } = machine.access?;
    let address = address_of(address, known);
    let region =
        address.base.map_or(Region::Module, |base| if known.is_frame(base) { Region::Frame } else { Region::Unknown });
    Some(Access { is_read, is_write, is_pair, is_atomic: ordering != Ordering::Plain, ..plain(address, size, region) })
}

fn effect_of(operation: Operation, access: Option<Access>, own: u64, known: &Known) -> Option<Effect> {
    Some(match operation {
        Operation::Near { to, distance } => {
            Effect::Compute { to: Register(to), sum: Address::fixed(own.wrapping_add_signed(distance) as i64) }
        }
        Operation::Add { to, sum } => Effect::Compute { to: Register(to), sum: address_of(sum, known) },
        Operation::Subtract { to, from, other } => {
            Effect::Subtract { to: Register(to), from: Register(from), other: Register(other) }
        }
        Operation::Compare(one, other) => Effect::Compare(Register(one), Register(other)),
        Operation::Load(to) => Effect::Load { to: Register(to), from: access?.address },
        Operation::Store(from) => Effect::Store { to: access?.address, from: Register(from) },
        // A page is only a step towards an address.
        Operation::Page { .. } | Operation::Literal { .. } | Operation::Other => return None,
    })
}
