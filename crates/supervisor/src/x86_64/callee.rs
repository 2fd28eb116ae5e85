//! Reads from a call instruction which function of another module, or which entry of a table, it calls.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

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
    elf.import_in(slot)
}

/// For a call through a table to which a global variable points, as in `mov rax, [table]; call [rax + 8 * index]`.
pub fn table_index(elf: &Elf, offset: u64) -> Option<u64> {
    /// Of a call with a displacement of 32 bits, as all but a table's first few entries need, and of the load.
    const LENGTHS: [u64; 3] = [6, 7, 8];
    const LOAD_LENGTH: u64 = 7;
    /// Arguments are set up in between.
    const REACH: u64 = 96;
    let end = offset.checked_add(1)?;
    let ending_at = |end: u64, length| {
        decode(elf, end.checked_sub(length)?, length)?.first().copied().filter(|it| it.next_ip() == end)
    };
    let is_through_table = |call: &Instruction| call.is_call_near_indirect() && call.memory_base().is_gpr64();
    let call = LENGTHS.into_iter().filter_map(|length| ending_at(end, length)).find(is_through_table)?;
    let loads_table = |load: Instruction| {
        load.mnemonic() == Mnemonic::Mov && load.op0_register() == call.memory_base() && load.is_ip_rel_memory_operand()
    };
    let mut before = (call.ip().saturating_sub(REACH)..=call.ip()).filter_map(|end| ending_at(end, LOAD_LENGTH));
    before.any(loads_table).then_some(call.memory_displacement64() / size_of::<u64>() as u64)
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
    let code = elf.bytes_at(address, length)?;
    Some(Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().collect())
}
