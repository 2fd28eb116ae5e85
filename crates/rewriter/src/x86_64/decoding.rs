//! What an instruction does to control and to memory.

use std::ops::Range;

use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction as Machine, InstructionInfo,
    InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, UsedMemory,
};
use seamsan_wire::image::MAX_ACCESS;

use super::red_zone::RedZone;
use super::{FRAME_POINTER, STACK_POINTER, effects};
use crate::code::Code;
use crate::instruction::{Body, Effect, Flow, Instruction, Outline};
use crate::memory::{Access, Region};

pub fn decoder<'a>(code: &Code<'a>, range: Range<usize>) -> Decoder<'a> {
    Decoder::with_ip(64, &code.text[range.clone()], code.start + range.start as u64, DecoderOptions::NONE)
}

pub fn decode(code: &Code, range: Range<u32>, has_frame_pointer: bool) -> Body {
    decode_until(code, range.clone(), range.end, has_frame_pointer)
}

/// Ends with the first instruction that reaches the length.
pub fn decode_about(code: &Code, range: Range<u32>, length: u32) -> Body {
    decode_until(code, range.clone(), range.start.saturating_add(length), false)
}

fn decode_until(code: &Code, range: Range<u32>, end: u32, has_frame_pointer: bool) -> Body {
    let (mut factory, mut red_zone) = (InstructionInfoFactory::new(), RedZone::default());
    let mut instructions = Vec::<Instruction>::new();
    let machines = decoder(code, range.start as usize..range.end as usize).into_iter();
    for machine in machines.take_while(|machine| machine.ip() - code.start < end.into()) {
        let (info, destination) = (factory.info(&machine), machine.near_branch_target());
        let target = code.offset_of(destination).filter(|_| machine.op0_kind() == OpKind::NearBranch64);
        let flow = match flow_of(&machine) {
            // Code that is not known may jump back to anywhere.
            Flow::Branch | Flow::Jump if target.is_none() && !code.is_stub(destination) => Flow::Unknown,
            flow => flow,
        };
        let [reads, overwrites, changes] = effects::registers(&machine, info);
        let mut accesses = accesses(&machine, info, has_frame_pointer, code.is_fixed);
        let is_selective = is_selective(&machine) && info.used_memory().iter().any(may_be_heap);
        instructions.push(Instruction {
            outline: Outline::new((machine.ip() - code.start) as u32, machine.len() as u8, flow, target),
            reads,
            overwrites,
            changes,
            effect: effects::effect(&machine, code.is_fixed).unwrap_or(Effect::Other),
            accesses: [accesses.next(), accesses.next()],
            is_selective,
            is_relative: machine.is_ip_rel_memory_operand(),
        });
        red_zone.add(&machine);
    }
    let end = instructions.last().map_or(range.end, |last| last.end());
    Body { range: range.start..end, instructions, uses_red_zone: red_zone.may_be_used(), cases: Vec::new() }
}

/// How many instructions may touch the heap.
pub fn count_accesses(bytes: &[u8]) -> u64 {
    let mut factory = InstructionInfoFactory::new();
    let machines = Decoder::new(64, bytes, DecoderOptions::NONE).into_iter();
    machines.filter(|machine| factory.info(machine).used_memory().iter().any(may_be_heap)).count() as u64
}

fn may_be_heap(used: &UsedMemory) -> bool {
    used.base().is_gpr64() && used.base() != Register::RSP && is_access(used)
}

fn is_access(used: &UsedMemory) -> bool {
    !matches!(used.segment(), Register::FS | Register::GS)
        && !matches!(used.access(), OpAccess::None | OpAccess::NoMemAccess)
}

fn flow_of(machine: &Machine) -> Flow {
    match machine.flow_control() {
        // The checks of string instructions take them to go upwards.
        _ if machine.is_invalid() || machine.code() == Opcode::Std || machine.memory_base() == Register::EIP => {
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
        _ if machine.code() == Opcode::Syscall => Flow::Trap,
        _ => Flow::Unknown,
    }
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

fn accesses<'a>(
    machine: &'a Machine,
    info: &'a InstructionInfo,
    has_frame_pointer: bool,
    is_fixed: bool,
) -> impl Iterator<Item = Access> + 'a {
    let is_hint = matches!(machine.mnemonic(), Mnemonic::Clflush | Mnemonic::Clflushopt | Mnemonic::Clwb);
    let used = info.used_memory().iter().filter(move |used| is_access(used) && !is_hint && !is_selective(machine));
    used.filter_map(move |used| {
        let is_string = machine.is_string_instruction();
        let size = if is_string { machine.memory_size() } else { used.memory_size() }.size();
        let address = effects::address(used.base(), used.index(), used.scale(), used.displacement())?;
        let region = match address.base {
            Some(STACK_POINTER) => Region::Frame,
            Some(FRAME_POINTER) if has_frame_pointer => Region::Frame,
            Some(_) => Region::Unknown,
            // Any other constant may lie out of a probe's reach.
            None if machine.is_ip_rel_memory_operand() || is_fixed && address.index.is_some() => Region::Module,
            None => return None,
        };
        (1..=MAX_ACCESS).contains(&size).then(|| Access {
            address,
            size,
            region,
            is_read: !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite),
            is_write: !matches!(used.access(), OpAccess::Read | OpAccess::CondRead),
            is_atomic: machine.has_lock_prefix() || machine.mnemonic() == Mnemonic::Xchg,
            is_pair: false,
            is_repeated: is_string && (machine.has_rep_prefix() || machine.has_repne_prefix()),
        })
    })
}
