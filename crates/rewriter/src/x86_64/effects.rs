//! What an instruction does to registers.

use iced_x86::{Code, Instruction as Machine, InstructionInfo, Mnemonic, OpAccess, OpKind, Register as Named};

use super::{FLAGS, FLAGS_SHIFT};
use crate::instruction::{Effect, Registers};
use crate::memory::{Address, Register};

/// Where a thread's control block has the stack protector's word.
const CANARY_OFFSET: u64 = 0x28;

pub fn bit_of(register: Named) -> Registers {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}

pub fn named(register: Option<Register>) -> Named {
    register.map_or(Named::None, |register| Named::RAX + u32::from(register.0))
}

/// None for one that counts in 32 bits or by a vector. An operand that counts from the instruction has no register.
pub fn address(base: Named, index: Named, scale: u32, displacement: u64) -> Option<Address> {
    let register = |register: Named| match register {
        Named::None | Named::RIP => Some(None),
        _ => register.is_gpr64().then(|| Some(Register(register.number() as u8))),
    };
    Some(Address {
        base: register(base)?,
        index: register(index)?,
        scale: scale as u8,
        ..Address::fixed(displacement as i64)
    })
}

/// What it reads, what it overwrites whole and for certain, and what it may change.
pub fn registers(machine: &Machine, info: &InstructionInfo) -> [Registers; 3] {
    let (mut reads, mut overwrites, mut changes) = (machine.rflags_read() << FLAGS_SHIFT & FLAGS, 0, 0);
    // With a count of zero, a shift or a repeated comparison leaves the flags as they are.
    let may_do_nothing = machine.is_string_instruction()
        || machine.op_count() > 1 && machine.op_register(machine.op_count() - 1) == Named::CL;
    if !may_do_nothing {
        overwrites = machine.rflags_modified() << FLAGS_SHIFT & FLAGS;
    }
    // Code relies on these leaving their result alone for a zero, and `tzcnt` may run as one of them.
    let may_keep = matches!(machine.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Tzcnt | Mnemonic::Lzcnt);
    for used in info.used_registers() {
        let is_whole = used.access() == OpAccess::Write && used.register().size() >= 4 && !may_keep;
        *(if is_whole { &mut overwrites } else { &mut reads }) |= bit_of(used.register());
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
            changes |= bit_of(used.register());
        }
    }
    [reads, overwrites, changes]
}

/// `is_fixed` if a constant may be an address.
pub fn effect(machine: &Machine, is_fixed: bool) -> Option<Effect> {
    let register = |operand| {
        let named = Some(machine.op_register(operand))
            .filter(|it| machine.op_kind(operand) == OpKind::Register && it.is_gpr64());
        named.map(|named| Register(named.number() as u8))
    };
    let is_thread_local = matches!(machine.memory_segment(), Named::FS | Named::GS);
    let memory = || {
        let found = address(
            machine.memory_base(),
            machine.memory_index(),
            machine.memory_index_scale(),
            machine.memory_displacement64(),
        );
        found.filter(|_| !is_thread_local)
    };
    let step = |to, offset| Effect::Compute { to, sum: Address::at(to, offset) };
    let constant = machine.try_immediate(1).ok().map(|number| number as i64);
    let is_word = machine.memory_size().size() == size_of::<u64>();
    Some(match (machine.mnemonic(), register(0), register(1)) {
        _ if machine.is_string_instruction() && machine.op0_kind() == OpKind::MemoryESRDI => {
            Effect::Advance(Register(Named::RDI.number() as u8))
        }
        (Mnemonic::Lea, Some(to), _) => Effect::Compute { to, sum: memory()? },
        (Mnemonic::Mov, Some(to), Some(from)) => Effect::Compute { to, sum: Address::at(from, 0) },
        _ if matches!(machine.code(), Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 | Code::Mov_r64_imm64) => {
            let to = Some(machine.op0_register()).filter(|to| is_fixed && to.is_gpr())?;
            Effect::Compute { to: Register(to.number() as u8), sum: Address::fixed(constant?) }
        }
        (Mnemonic::Mov, Some(to), None) if is_thread_local && machine.memory_displacement64() == CANARY_OFFSET => {
            Effect::LoadCanary(to)
        }
        (Mnemonic::Mov, Some(to), None) if machine.op1_kind() == OpKind::Memory => Effect::Load { to, from: memory()? },
        (Mnemonic::Mov, None, Some(from)) if machine.op0_kind() == OpKind::Memory => {
            Effect::Store { to: memory()?, from }
        }
        (Mnemonic::Add, Some(to), Some(other)) => {
            Effect::Compute { to, sum: Address { index: Some(other), ..Address::at(to, 0) } }
        }
        (Mnemonic::Sub, Some(to), Some(other)) => Effect::Subtract { to, from: to, other },
        (Mnemonic::Cmp, Some(one), Some(other)) => Effect::Compare(one, other),
        (Mnemonic::Add, Some(to), None) => constant.map_or(Effect::Advance(to), |number| step(to, number)),
        (Mnemonic::Sub, Some(to), None) => step(to, -constant?),
        (Mnemonic::Inc, Some(to), _) => step(to, 1),
        (Mnemonic::Dec, Some(to), _) => step(to, -1),
        (Mnemonic::Add | Mnemonic::Sub, None, None) if is_word && constant.is_some() => {
            Effect::AdvanceStored(memory()?)
        }
        _ => return None,
    })
}
