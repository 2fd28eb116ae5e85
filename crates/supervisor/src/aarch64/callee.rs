//! Reads from a call instruction which function of another module, or which entry of a table, it calls.

use seamsan_a64::{self as a64, Flow, Instruction, Operation, Register};

use crate::elf::Elf;

const LENGTH: u64 = a64::LENGTH as u64;
/// A landing mark, the page of the slot, and the load.
const STUB_INSTRUCTIONS: u64 = 3;
/// Arguments are set up between the load of a function's address and its call.
const REACH: u64 = 24;

/// `offset` is the last byte of the call.
pub fn imported(elf: &Elf, offset: u64) -> Option<String> {
    let call = offset.checked_sub(LENGTH - 1)?;
    let slot = match decode(elf, call)?.flow {
        Flow::Call(distance) => {
            let mut stub =
                (0..STUB_INSTRUCTIONS).map(|number| call.wrapping_add_signed(distance).wrapping_add(number * LENGTH));
            stub.find_map(|at| fixed_address_of(elf, at))?
        }
        Flow::IndirectCall(register) => fixed_address_of(elf, setter_of(elf, call, register)?)?,
        _ => return None,
    };
    elf.import_in(slot)
}

/// For a call through a table to which a global variable points, as in `ldr x0, [table]; ldr x1, [x0, 8 * index]; blr x1`.
pub fn table_index(elf: &Elf, offset: u64) -> Option<u64> {
    let call = offset.checked_sub(LENGTH - 1)?;
    let Flow::IndirectCall(register) = decode(elf, call)?.flow else { return None };
    let load = setter_of(elf, call, register)?;
    let entry = loaded_from(elf, load)?;
    fixed_address_of(elf, setter_of(elf, load, entry.base)?)?;
    u64::try_from(entry.offset).ok().map(|offset| offset / size_of::<u64>() as u64)
}

/// The address of the last instruction before one that changes a register.
fn setter_of(elf: &Elf, user: u64, register: Register) -> Option<u64> {
    let mut before = (1..=REACH).map_while(|count| user.checked_sub(count * LENGTH));
    before.find(|&at| decode(elf, at).is_some_and(|it| it.changes >> register & 1 != 0))
}

fn loaded_from(elf: &Elf, load: u64) -> Option<a64::Address> {
    let instruction = decode(elf, load).filter(|it| matches!(it.operation, Operation::Load(_)))?;
    Some(instruction.access?.address).filter(|address| address.index.is_none())
}

/// What an instruction loads a word from, if that is a fixed place.
fn fixed_address_of(elf: &Elf, load: u64) -> Option<u64> {
    let address = loaded_from(elf, load)?;
    let setter = setter_of(elf, load, address.base)?;
    Some(decode(elf, setter)?.operation.fixed_address(setter)?.1.wrapping_add_signed(address.offset))
}

fn decode(elf: &Elf, address: u64) -> Option<Instruction> {
    a64::words(elf.bytes_at(address, LENGTH)?).next().map(a64::decode)
}
