//! Writes each probe, and its slow path to the library.
//!
//! A check of the heap looks for the canary in the last byte, and in the shadow or, where there is none, in the first byte.
//! Data may look like the canary, so a hit only sends each access to the library, which has the records.

use std::collections::HashMap;

use iced_x86::{Code, Instruction as Machine, MemoryOperand, Register};
use seamsan_wire::image::{
    Base, CANARY, Constant, MAX_ACCESS, Place, ProbeSite, Purpose, Question, Relocation, SHADOW_SHIFT, SLOW_PATH_DEPTH,
    STACK_REACH, WATCHPOINT, cell_offset,
};

use super::FLAGS;
use super::assembler::{Assembler, CALL, Condition, Forward, JUMP, at, constant, in_copy, operand, spill_slot};
use super::effects::{bit_of, named};
use crate::instruction::Registers;
use crate::memory::Access;
use crate::passes::{Kind, Member, Probe};

/// No unwinder needs these, so a signal's handler may find them in use.
const SCRATCH: [Register; 9] = {
    use Register::*;
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
};
const SAVED_SCRATCH: i64 = 0;
const SAVED_RAX: i64 = 1;
const SAVED_ADDRESS: i64 = 2;
const WORD: u16 = 8;
const DEPTH: u16 = SLOW_PATH_DEPTH as u16;
/// A `nop` that has four bytes of data behind these.
const NOP_WITH_DATA: [u8; 3] = [0x0F, 0x1F, 0x80];

/// Where a probe stands.
#[derive(Clone, Copy)]
pub struct ProbePlace {
    pub original: u32,
    pub live: Registers,
    /// How far the stack pointer must go down before registers can be saved below it.
    pub red_zone: u16,
}

/// What the slow paths that call one stub have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stub {
    register: Register,
    size: usize,
    is_repeated: bool,
    question: Question,
}

/// The way from a probe that has hit to the library and back.
struct SlowPath {
    hits: Vec<Forward>,
    original: u32,
    lowered: u16,
    /// The lowest address is in its slot, since the flags have taken one of its registers.
    has_saved_address: bool,
    register: Register,
    probe: Probe,
    back: u32,
}

pub struct Probes {
    /// Where the module's code starts, as its symbols count.
    text_start: u64,
    slow_paths: Vec<SlowPath>,
    stubs: HashMap<Stub, u32>,
    pub sites: Vec<ProbeSite>,
}

/// The register that a probe works in, and those that it must save, each with its slot.
fn registers_for(
    live: Registers,
    access: &Access,
) -> (Register, impl Iterator<Item = (Register, i64)> + Clone + use<>) {
    let keeps_flags = live & FLAGS != 0;
    let taken = access.address.registers()
        | if keeps_flags { bit_of(Register::RAX) } else { 0 }
        | if access.is_repeated { bit_of(Register::RCX) } else { 0 };
    let is_live = move |register| live & bit_of(register) != 0;
    let usable = SCRATCH.into_iter().filter(|&register| taken & bit_of(register) == 0);
    let register = usable.min_by_key(|&register| is_live(register)).expect("at most four are taken");
    let needed = [(register, SAVED_SCRATCH)].into_iter().chain(keeps_flags.then_some((Register::RAX, SAVED_RAX)));
    (register, needed.filter(move |&(register, _)| is_live(register)))
}

/// Ranks the places where a probe could stand. The flags cost more to keep than any registers.
pub fn cost_at(live: Registers, access: &Access) -> (bool, usize) {
    (live & FLAGS != 0, registers_for(live, access).1.count())
}

impl Probes {
    pub fn new(text_start: u64) -> Self {
        Self { text_start, slow_paths: Vec::new(), stubs: HashMap::new(), sites: Vec::new() }
    }

    pub fn add(&mut self, out: &mut Assembler, ProbePlace { original, live, red_zone }: ProbePlace, probe: Probe) {
        let (whole, keeps_flags) = (probe.whole, live & FLAGS != 0);
        let (register, saved) = registers_for(live, &whole);
        let lowered = if keeps_flags || saved.clone().next().is_some() { red_zone } else { 0 };
        let is_heap = matches!(probe.kind, Kind::Heap | Kind::HeapLastByte);

        out.stand_for(original, 0);
        // Nothing need be saved for an address that plainly lies elsewhere.
        let is_plain = is_heap && !keeps_flags && whole.address.index.is_none() && !whole.is_repeated;
        let is_elsewhere = is_plain.then(|| skip_if_above_heap(out, named(whole.address.base)));
        out.move_stack(-i64::from(lowered));
        out.stand_for(original, lowered);
        saved.clone().for_each(|(register, slot)| out.store(spill_slot(slot), register));
        let is_short = probe.kind == Kind::HeapLastByte && is_plain;
        if !is_short {
            out.add_relocated(Machine::with2(Code::Lea_r64_m, register, operand(whole.address, lowered)));
        }
        let has_saved_address = keeps_flags && whole.address.registers() & bit_of(Register::RAX) != 0;
        if keeps_flags {
            out.save_flags();
        }
        if has_saved_address {
            out.store(spill_slot(SAVED_ADDRESS), register);
        }

        let start = out.here();
        out.begin(Place { original, lowered, check_length: 1, ..Place::default() });
        let hits = match probe.kind {
            Kind::Bounds { base, origin } => {
                let cell = self.add_site(ProbeSite { original, purpose: Purpose::Bounds, base, origin });
                vec![if whole.is_repeated { out.long(JUMP) } else { check_bounds(out, register, base, lowered, cell) }]
            }
            Kind::Stack => vec![seek_stack(out, register)],
            Kind::Race { sets_watchpoints, .. } => {
                let site = ProbeSite { original, purpose: Purpose::Race, base: Base::Zero, origin: 0 };
                let weight = sets_watchpoints.then(|| self.add_site(site));
                [seek_watchpoint(out, register)]
                    .into_iter()
                    .chain(weight.map(|cell| count_down(out, register, cell)))
                    .collect()
            }
            _ if whole.is_repeated => vec![out.long(JUMP)],
            _ if is_short => vec![seek_canary(out, at(named(whole.address.base), whole.offsets().end - 1))],
            Kind::Heap | Kind::HeapLastByte => {
                let is_elsewhere = (!is_plain).then(|| skip_if_above_heap(out, register));
                let hits = check_heap(out, register, whole.size);
                if let Some(skip) = is_elsewhere {
                    out.land(skip);
                }
                hits
            }
        };
        let back = out.here();
        out.places.last_mut().expect("the probe has begun one").check_length = (back - start) as u8;
        self.slow_paths.push(SlowPath { hits, original, lowered, has_saved_address, register, probe, back });

        out.stand_for(original, lowered);
        if keeps_flags {
            out.restore_flags();
        }
        saved.for_each(|(register, slot)| out.load(register, spill_slot(slot)));
        out.move_stack(lowered.into());
        if let Some(skip) = is_elsewhere {
            out.land(skip);
        }
    }

    /// Returns where its cell is.
    fn add_site(&mut self, site: ProbeSite) -> isize {
        self.sites.push(site);
        cell_offset(self.sites.len() - 1)
    }

    /// Writes the slow paths so far, apart from the code that runs often.
    pub fn add_slow_paths(&mut self, out: &mut Assembler) {
        for SlowPath { hits, original, lowered, has_saved_address, register, probe, back } in
            std::mem::take(&mut self.slow_paths)
        {
            let mut stub_for = |member: &Member| {
                let Access { size, is_repeated, .. } = member.access;
                let stub = Stub { register, size, is_repeated, question: member.question(probe.kind) };
                *self.stubs.entry(stub).or_insert_with(|| add_stub(out, stub))
            };
            let stubs: Vec<_> = probe.members.iter().map(&mut stub_for).collect();
            for hit in hits {
                out.land(hit);
            }
            for (&Member { original, access, .. }, stub) in probe.members.iter().zip(stubs) {
                out.stand_for(original, lowered);
                if has_saved_address {
                    out.load(register, spill_slot(SAVED_ADDRESS));
                    out.load_address(register, at(register, access.address.offset - probe.whole.address.offset));
                } else if access.address.registers() == 0 {
                    // This code has no relocations.
                    out.load(register, constant(Constant::TextStart));
                    out.load_address(
                        register,
                        at(register, (access.address.offset as u64).wrapping_sub(self.text_start) as i32 as i64),
                    );
                } else {
                    out.load_address(register, operand(access.address, lowered));
                }
                out.move_stack(-i64::from(DEPTH - lowered));
                out.stand_for(original, DEPTH);
                let call = out.long(CALL);
                out.aim(call, stub);
                out.code.extend(NOP_WITH_DATA.into_iter().chain((original + 1).to_le_bytes()));
                out.move_stack((DEPTH - lowered).into());
            }
            out.stand_for(original, lowered);
            let jump = out.long(JUMP);
            out.aim(jump, back);
        }
    }
}

/// Stacks, libraries and mappings lie there. Reading a device's memory twice may have effects.
fn skip_if_above_heap(out: &mut Assembler, register: Register) -> Forward {
    out.add(Machine::with2(Code::Cmp_r64_rm64, register, constant(Constant::ShadowedEnd)));
    out.skip_if(Condition::NotBelow)
}

fn seek_canary(out: &mut Assembler, byte: MemoryOperand) -> Forward {
    out.add(Machine::with2(Code::Cmp_rm8_imm8, byte, u32::from(CANARY)));
    out.long_if(Condition::Equal)
}

// Each of these overwrites the register, which holds the address, and returns the jumps that are taken on a hit.

fn check_heap(out: &mut Assembler, register: Register, size: usize) -> Vec<Forward> {
    let mut hits = vec![seek_canary(out, at(register, size as i64 - 1))];
    out.add(Machine::with2(Code::Cmp_r64_rm64, register, constant(Constant::ShadowedStart)));
    let has_no_shadow = out.skip_if(Condition::Below);
    out.add(Machine::with2(Code::Shr_rm64_imm8, register, SHADOW_SHIFT));
    out.add(Machine::with2(Code::Add_r64_rm64, register, constant(Constant::ShadowOffset)));
    // The last byte may lie beyond a redzone, so all the shadow before it counts.
    let length = (size - 1).div_ceil(1 << SHADOW_SHIFT);
    let is_clear = (length > 1).then(|| {
        let (code, width) = match length {
            ..4 => (Code::Cmp_rm16_imm8, 2),
            4..8 => (Code::Cmp_rm32_imm8, 4),
            _ => (Code::Cmp_rm64_imm8, 8),
        };
        for offset in (0..length).step_by(width) {
            out.add(Machine::with2(code, at(register, offset.min(length - width) as i64), 0));
            hits.push(out.long_if(Condition::NotEqual));
        }
        out.skip()
    });
    out.land(has_no_shadow);
    hits.push(seek_canary(out, at(register, 0)));
    if let Some(skip) = is_clear {
        out.land(skip);
    }
    hits
}

fn check_bounds(out: &mut Assembler, register: Register, base: Base, lowered: u16, cell: isize) -> Forward {
    match base {
        Base::Zero => {}
        Base::FramePointer(_) => out.add(Machine::with2(Code::Sub_r64_rm64, register, Register::RBP)),
        Base::StackPointer(_) => {
            out.add(Machine::with2(Code::Sub_r64_rm64, register, Register::RSP));
            if lowered != 0 {
                out.load_address(register, at(register, -i64::from(lowered)));
            }
        }
    }
    out.add(Machine::with2(Code::Sub_r64_rm64, register, in_copy(cell)));
    out.add(Machine::with2(Code::Cmp_r64_rm64, register, in_copy(cell + WORD as isize)));
    out.long_if(Condition::NotBelow)
}

fn seek_stack(out: &mut Assembler, register: Register) -> Forward {
    out.add(Machine::with2(Code::Sub_r64_rm64, register, Register::RSP));
    out.add(Machine::with2(Code::Sub_rm64_imm32, register, STACK_REACH.start));
    out.add(Machine::with2(Code::Cmp_rm64_imm32, register, STACK_REACH.len() as i32));
    out.long_if(Condition::Below)
}

fn seek_watchpoint(out: &mut Assembler, register: Register) -> Forward {
    out.add(Machine::with2(Code::Sub_r64_rm64, register, in_copy(WATCHPOINT)));
    out.add(Machine::with2(Code::Cmp_rm64_imm32, register, 2 * MAX_ACCESS as i32));
    out.long_if(Condition::Below)
}

fn count_down(out: &mut Assembler, register: Register, cell: isize) -> Forward {
    out.load(register, in_copy(cell));
    let countdown = MemoryOperand::new(Register::None, Register::None, 1, 0, 8, false, Register::FS);
    out.add(Machine::with2(Code::Sub_rm64_r64, countdown, register));
    let displacement = out.here() - size_of::<u32>() as u32;
    out.relocations.push(Relocation::Countdown(displacement));
    out.long_if(Condition::Negative)
}

/// Writes the code that puts a question to the library, and returns its offset.
///
/// The library finds the address in rdi and the length in rsi. On the stack are the question, an address inside the
/// module's instruction, those two registers and the return address.
fn add_stub(out: &mut Assembler, Stub { register, size, is_repeated, question }: Stub) -> u32 {
    use Register::{ESI, RCX, RDI, RSI, RSP};
    let (start, mut lowered) = (out.here(), DEPTH + WORD);
    out.stand_for(Place::SHARED, lowered);
    let mut push = |out: &mut Assembler, instruction| {
        out.add(instruction);
        lowered += WORD;
        out.stand_for(Place::SHARED, lowered);
    };
    push(out, Machine::with1(Code::Push_r64, RDI));
    push(out, Machine::with1(Code::Push_r64, RSI));
    out.add(Machine::with2(Code::Mov_r64_rm64, RDI, register));
    out.load(RSI, at(RSP, (2 * WORD).into()));
    out.add(Machine::with2(Code::Mov_r32_rm32, ESI, at(RSI, NOP_WITH_DATA.len() as i64)));
    out.add(Machine::with2(Code::Add_r64_rm64, RSI, constant(Constant::TextStart)));
    push(out, Machine::with1(Code::Push_r64, RSI));
    push(out, Machine::with1(Code::Pushq_imm32, question.to_word() as i32));
    out.add(match is_repeated {
        true => Machine::with3(Code::Imul_r64_rm64_imm8, RSI, RCX, size as i32),
        false => Machine::with2(Code::Mov_r32_imm32, ESI, size as u32),
    });
    out.add(Machine::with1(Code::Jmp_rm64, constant(Constant::Verify)));
    start
}
