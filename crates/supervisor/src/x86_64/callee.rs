//! Reads from a call instruction which function of another module it calls.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::{Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, ReadRef, RelocationTarget};

use crate::elf::Elf;

/// Of a call to a stub, and of one through the table of imports.
const CALL_LENGTHS: [u64; 2] = [5, 6];
/// Enough for `endbr64` and a jump.
const STUB_LENGTH: u64 = 16;

/// `offset` is the last byte of the call.
pub fn imported(elf: &Elf, offset: u64) -> Option<String> {
    let end = offset.checked_add(1)?;
    let slot = CALL_LENGTHS.into_iter().find_map(|length| {
        let call = *decode(elf, end.checked_sub(length)?, length)?.first()?;
        (call.mnemonic() == Mnemonic::Call && call.next_ip() == end).then(|| slot_of(elf, call))?
    })?;
    let (_, relocation) = elf.file.dynamic_relocations()?.find(|&(address, _)| address == slot)?;
    let RelocationTarget::Symbol(index) = relocation.target() else { return None };
    Some(elf.file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?.to_owned())
}

/// Where the loader puts the address that a call ends up at.
fn slot_of(elf: &Elf, call: Instruction) -> Option<u64> {
    let jump = match call.is_call_near() {
        true => decode(elf, call.near_branch_target(), STUB_LENGTH)?
            .into_iter()
            .find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)
            .filter(Instruction::is_jmp_near_indirect)?,
        false => call,
    };
    jump.is_ip_rel_memory_operand().then(|| jump.ip_rel_memory_address())
}

fn decode(elf: &Elf, address: u64, length: u64) -> Option<Vec<Instruction>> {
    let position = elf.file.segments().find_map(|segment| {
        let (start, size) = segment.file_range();
        start.checked_add(address.checked_sub(segment.address()).filter(|&distance| distance < size)?)
    })?;
    let code = elf.file.data().read_bytes_at(position, length).ok()?;
    Some(Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().collect())
}
