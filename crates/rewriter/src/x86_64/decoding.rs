//! What an instruction does to control, to registers and to memory.

use std::ops::Range;

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction as Machine, InstructionInfo, InstructionInfoFactory,
    MemoryOperand, Mnemonic, OpAccess, OpKind, Register, RflagsBits,
};

use crate::instruction::{Access, Decoded, Flow, Instruction, Places};
use crate::module::Module;

pub const REGISTERS: Places = 0xFFFF;
const FLAGS_SHIFT: u32 = 16;
/// Those that a comparison changes.
pub const FLAGS: Places =
    (RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF)
        << FLAGS_SHIFT;
/// The widest vector. Longer accesses save the processor's state.
const MAX_ACCESS: usize = 64;

/// A range that an instruction reads or writes.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: MemoryOperand,
    pub size: usize,
    pub is_read: bool,
    pub is_write: bool,
    /// The size is that of one of as many elements as the count register says.
    pub is_repeated: bool,
}

pub fn bit_of(register: Register) -> Places {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}

pub fn registers_of(address: MemoryOperand) -> Places {
    bit_of(address.base) | bit_of(address.index)
}

/// Whether two addresses differ at most in their displacements.
pub fn have_same_registers(one: MemoryOperand, other: MemoryOperand) -> bool {
    (one.base, one.index, one.scale) == (other.base, other.index, other.scale)
}

pub fn decoder<'a>(module: &Module<'a>, range: Range<usize>) -> Decoder<'a> {
    Decoder::with_ip(64, &module.text[range.clone()], module.start + range.start as u64, DecoderOptions::NONE)
}

pub fn decode(module: &Module, range: Range<u32>, has_frame_pointer: bool, decoded: &mut Decoded) {
    let mut factory = InstructionInfoFactory::new();
    let (mut has_call, mut copies_stack_pointer, mut reaches_below) = (false, false, false);
    for machine in decoder(module, range.start as usize..range.end as usize) {
        let (info, target) = (factory.info(&machine), machine.near_branch_target());
        let is_seen = || module.offset_of(target).is_some() || module.stubs.iter().any(|it| it.contains(&target));
        let flow = match flow_of(&machine) {
            // Code in another section may jump back to anywhere.
            Flow::Branch | Flow::Jump if !is_seen() => Flow::Unknown,
            flow => flow,
        };
        let (reads, overwrites) = effects(&machine, info);
        let access = match operands(&machine, info, has_frame_pointer).next() {
            None => Access::None,
            Some(_) if is_selective(&machine) => Access::Unchecked,
            Some(_) => Access::Checked,
        };
        decoded.instructions.push(Instruction {
            at: (machine.ip() - module.start) as u32,
            length: machine.len() as u8,
            flow,
            access,
            is_relative: machine.is_ip_rel_memory_operand(),
            target: module.offset_of(target).filter(|_| machine.op0_kind() == OpKind::NearBranch64),
            reads,
            overwrites,
            changes: info
                .used_registers()
                .iter()
                .filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead))
                .fold(0, |all, it| all | bit_of(it.register())),
        });
        note_references(module, &machine, decoded);

        let is_on_stack = machine.memory_base() == Register::RSP;
        has_call |= matches!(flow, Flow::Call | Flow::IndirectCall);
        reaches_below |= is_on_stack && (machine.memory_displacement64() as i64) < 0;
        copies_stack_pointer |=
            machine.op1_register() == Register::RSP || is_on_stack && machine.mnemonic() == Mnemonic::Lea;
    }
    decoded.uses_red_zone = reaches_below || copies_stack_pointer && !has_call;
}

fn note_references(module: &Module, machine: &Machine, decoded: &mut Decoded) {
    if machine.is_ip_rel_memory_operand() || module.is_fixed && machine.mnemonic() != Mnemonic::Nop {
        let list = if machine.mnemonic() == Mnemonic::Lea { &mut decoded.addresses_taken } else { &mut decoded.data };
        let has_memory = machine.op_kinds().any(|kind| kind == OpKind::Memory);
        list.extend(module.offset_of(machine.memory_displacement64()).filter(|_| has_memory));
    }
    if module.is_fixed && matches!(machine.code(), Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 | Code::Mov_r64_imm64) {
        decoded.addresses_taken.extend(module.offset_of(machine.immediate(1)));
    }
}

fn flow_of(machine: &Machine) -> Flow {
    match machine.flow_control() {
        // The checks of string instructions take them to go upwards.
        _ if machine.is_invalid() || machine.code() == Code::Std || machine.memory_base() == Register::EIP => {
            Flow::Unknown
        }
        _ if matches!(machine.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) => Flow::Padding,
        FlowControl::Next => Flow::Next,
        FlowControl::ConditionalBranch => Flow::Branch,
        FlowControl::UnconditionalBranch if machine.is_jmp_short_or_near() => Flow::Jump,
        FlowControl::IndirectBranch if machine.is_jmp_near_indirect() => Flow::IndirectJump,
        FlowControl::Call if machine.is_call_near() => Flow::Call,
        FlowControl::IndirectCall if machine.is_call_near_indirect() => Flow::IndirectCall,
        FlowControl::Return if machine.mnemonic() == Mnemonic::Ret => Flow::Return,
        FlowControl::Interrupt | FlowControl::Exception => Flow::Trap,
        _ if machine.code() == Code::Syscall => Flow::Trap,
        _ => Flow::Unknown,
    }
}

/// What it reads, and what it overwrites whole and for certain.
fn effects(machine: &Machine, info: &InstructionInfo) -> (Places, Places) {
    let (mut reads, mut overwrites) = (machine.rflags_read() << FLAGS_SHIFT & FLAGS, 0);
    // With a count of zero, a shift or a repeated comparison leaves the flags as they are.
    let may_do_nothing = machine.is_string_instruction()
        || machine.op_count() > 1 && machine.op_register(machine.op_count() - 1) == Register::CL;
    if !may_do_nothing {
        overwrites = machine.rflags_modified() << FLAGS_SHIFT & FLAGS;
    }
    // Code relies on these leaving their result alone for a zero, and `tzcnt` may run as one of them.
    let may_keep = matches!(machine.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Tzcnt | Mnemonic::Lzcnt);
    for used in info.used_registers() {
        let is_whole = used.access() == OpAccess::Write && used.register().size() >= 4 && !may_keep;
        *(if is_whole { &mut overwrites } else { &mut reads }) |= bit_of(used.register());
    }
    (reads, overwrites)
}

/// Whether it touches only some of its operand's bytes, or others than those.
fn is_selective(machine: &Machine) -> bool {
    use Mnemonic::*;
    let has_repeat = machine.has_rep_prefix() || machine.has_repne_prefix();
    machine.op_mask() != Register::None
        || machine.is_vsib()
        || machine.is_string_instruction() && has_repeat && machine.rflags_modified() != 0
        || matches!(machine.mnemonic(), Bt | Btc | Btr | Bts) && machine.op1_kind() == OpKind::Register
        || matches!(machine.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Xlatb)
        || matches!(machine.mnemonic(), Maskmovq | Maskmovdqu | Vmaskmovdqu)
}

/// Those that may lie in the heap.
pub fn operands<'a>(
    machine: &'a Machine,
    info: &'a InstructionInfo,
    has_frame_pointer: bool,
) -> impl Iterator<Item = Operand> + 'a {
    info.used_memory().iter().filter_map(move |used| {
        let is_string = machine.is_string_instruction();
        let size = if is_string { machine.memory_size() } else { used.memory_size() }.size();
        let is_on_stack = used.base() == Register::RSP || used.base() == Register::RBP && has_frame_pointer;
        let is_hint = matches!(machine.mnemonic(), Mnemonic::Clflush | Mnemonic::Clflushopt | Mnemonic::Clwb);
        let may_be_heap = used.base().is_gpr64()
            && !is_on_stack
            && !matches!(used.segment(), Register::FS | Register::GS)
            && !matches!(used.access(), OpAccess::None | OpAccess::NoMemAccess)
            && !is_hint
            && (1..=MAX_ACCESS).contains(&size);
        let displacement = used.displacement() as i64;
        may_be_heap.then(|| Operand {
            address: MemoryOperand::with_base_index_scale_displ_size(
                used.base(),
                used.index(),
                used.scale(),
                displacement,
                (displacement != 0).into(),
            ),
            size,
            is_read: !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite),
            is_write: !matches!(used.access(), OpAccess::Read | OpAccess::CondRead),
            is_repeated: is_string && (machine.has_rep_prefix() || machine.has_repne_prefix()),
        })
    })
}
