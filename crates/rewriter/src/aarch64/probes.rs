//! Writes each probe, and its slow path to the library.
//!
//! A check of the heap looks for the canary in the last byte, and in the shadow or, where there is none, in the first byte.
//! Data may look like the canary, so a hit only sends each access to the library, which has the records. No probe
//! changes the flags: each subtracts, and branches on a sign or a zero.

use seamsan_a64::{self as a64, Extension, FP, LINK, Register, SP, encode};
use seamsan_wire::image::{
    Base, CANARY, Constant, MAX_ACCESS, Place, ProbeSite, Purpose, SHADOW_SHIFT, SLOW_PATH_DEPTH, STACK_REACH,
    WATCHPOINT, cell_offset,
};

use super::assembler::Forward;
use crate::buffer::Buffer;
use crate::instruction::Registers;
use crate::memory::{Address, IndexWidth};
use crate::passes::{Kind, Member, Probe};

/// No unwinder needs these, so a signal's handler may find them in use.
const SCRATCH: std::ops::Range<Register> = 0..18;
/// Room for three registers, as the stack's alignment has it.
const SPILL: u16 = 32;
const DEPTH: u16 = SLOW_PATH_DEPTH as u16;
/// More than one member's slow path takes.
const SLOW_PATH_BYTES: usize = 64;

/// The registers that a probe works in. The first starts as the address.
#[derive(Clone, Copy)]
struct Scratch {
    address: Register,
    value: Register,
    /// Only some probes may use it.
    third: Register,
}

/// The way from a probe that has hit to the library and back.
struct SlowPath {
    hits: Vec<Forward>,
    original: u32,
    lowered: u16,
    register: Register,
    probe: Probe,
    back: u32,
}

pub struct Probes {
    /// Where the module's code starts, as its symbols count.
    text_start: u64,
    slow_paths: Vec<SlowPath>,
    waiting_members: usize,
    pub sites: Vec<ProbeSite>,
}

impl Probes {
    pub fn new(text_start: u64) -> Self {
        Self { text_start, slow_paths: Vec::new(), waiting_members: 0, sites: Vec::new() }
    }

    /// How far the last of the waiting slow paths would lie from the first of their probes.
    pub fn span(&self, out: &Buffer) -> usize {
        self.slow_paths
            .first()
            .map_or(0, |first| (out.here() - first.back) as usize + self.waiting_members * SLOW_PATH_BYTES)
    }

    pub fn add(&mut self, out: &mut Buffer, original: u32, live: Registers, probe: Probe) {
        let mut free: Vec<_> = SCRATCH.filter(|&it| probe.whole.address.registers() >> it & 1 == 0).collect();
        free.sort_by_key(|&register| live >> register & 1);
        let scratch = Scratch { address: free[0], value: free[1], third: free[2] };
        let is_heap = matches!(probe.kind, Kind::Heap | Kind::HeapLastByte);
        let is_live = |register: Register| live >> register & 1 != 0;
        let saves_third = !is_heap && is_live(scratch.third);
        let lowered = if is_live(scratch.value) || saves_third { SPILL } else { 0 };

        out.stand_for(original, 0);
        out.add_all((lowered != 0).then(|| encode::push(scratch.address, scratch.value, SPILL)));
        out.stand_for(original, lowered);
        out.add_all(saves_third.then(|| encode::store(scratch.third, SP, 16, 8)));
        load_address(out, scratch.address, probe.whole.address, lowered);

        let start = out.here();
        out.begin(Place { original, lowered, check_length: 1, ..Place::default() });
        let hits = match probe.kind {
            Kind::Heap | Kind::HeapLastByte => check_heap(out, scratch, probe.whole.size, probe.kind),
            Kind::Bounds { base, origin } => {
                let cell = self.add_site(ProbeSite { original, purpose: Purpose::Bounds, base, origin });
                vec![check_bounds(out, scratch, base, lowered, cell)]
            }
            Kind::Stack => vec![seek_stack(out, scratch)],
            Kind::Race { sets_watchpoints, .. } => {
                let site = ProbeSite { original, purpose: Purpose::Race, base: Base::Zero, origin: 0 };
                let weight = sets_watchpoints.then(|| self.add_site(site));
                [seek_watchpoint(out, scratch)]
                    .into_iter()
                    .chain(weight.map(|cell| count_down(out, scratch, cell)))
                    .collect()
            }
        };
        let back = out.here();
        out.places.last_mut().expect("the probe has begun one").check_length = (back - start) as u8;
        self.waiting_members += probe.members.len();
        self.slow_paths.push(SlowPath { hits, original, lowered, register: scratch.address, probe, back });

        out.stand_for(original, lowered);
        out.add_all(saves_third.then(|| encode::load(scratch.third, SP, 16, 8)));
        out.add_all((lowered != 0).then(|| encode::pop(scratch.address, scratch.value, SPILL)));
    }

    /// Returns where its cell is.
    fn add_site(&mut self, site: ProbeSite) -> isize {
        self.sites.push(site);
        cell_offset(self.sites.len() - 1)
    }

    /// Writes the slow paths so far, where nothing falls into them.
    pub fn add_slow_paths(&mut self, out: &mut Buffer) {
        self.waiting_members = 0;
        for SlowPath { hits, original, lowered, register, probe, back } in std::mem::take(&mut self.slow_paths) {
            hits.into_iter().for_each(|hit| out.land(hit));
            for member in &probe.members {
                self.ask_about(out, member, probe.kind, register, lowered);
            }
            out.stand_for(original, lowered);
            let jump = out.forward(encode::JUMP);
            out.aim(jump, back);
        }
    }

    /// The library finds the address and the program's x30 on the stack, and the rest behind the call.
    fn ask_about(&self, out: &mut Buffer, member: &Member, kind: Kind, register: Register, lowered: u16) {
        out.stand_for(member.original, lowered);
        load_address(out, register, member.access.address, lowered);
        out.add(encode::push(register, LINK, DEPTH - lowered));
        out.stand_for(member.original, DEPTH);
        out.load_word(LINK, Constant::Verify.offset() as isize);
        out.add(encode::call_of(LINK));
        out.jump_to_module(self.text_start + u64::from(member.original));
        out.add((member.access.size as u32) << 16 | member.question(kind).to_word());
        out.add(encode::pop(register, LINK, DEPTH - lowered));
    }
}

/// For a stack pointer that has gone down.
fn load_address(out: &mut Buffer, to: Register, address: Address, lowered: u16) {
    let Some(base) = address.base else { return out.address_in_module(to, address.offset as u64) };
    let (mut from, offset) = (base.0, address.offset + if base.0 == SP { lowered.into() } else { 0 });
    if let Some(index) = address.index {
        let extension = match address.width {
            IndexWidth::Whole => Extension::NONE,
            IndexWidth::UnsignedHalf => Extension(2),
            IndexWidth::SignedHalf => Extension(6),
        };
        out.add(encode::add_index(
            to,
            from,
            a64::Index { register: index.0, extension, shift: address.scale.ilog2() as u8 },
        ));
        from = to;
    }
    if offset != 0 || from != to {
        out.add_all(encode::add(to, from, offset));
    }
}

// Each of these overwrites the registers, and returns the branches that are taken on a hit.

fn seek_canary(out: &mut Buffer, Scratch { address, value, .. }: Scratch, offset: usize) -> Forward {
    out.add(encode::load(value, address, offset as i64, 1));
    out.add_all(encode::add(value, value, -i64::from(CANARY)));
    out.forward(encode::if_zero(value))
}

fn check_heap(out: &mut Buffer, scratch: Scratch, size: usize, kind: Kind) -> Vec<Forward> {
    let Scratch { address, value, .. } = scratch;
    let subtract = |out: &mut Buffer, bound: Constant| {
        out.load_word(value, bound.offset() as isize);
        out.add(encode::subtract(value, address, value));
    };
    // Stacks, libraries and mappings lie above the heap. Reading a device's memory twice may have effects.
    subtract(out, Constant::ShadowedEnd);
    let mut passes = vec![out.unless(encode::if_negative(value))];
    let mut hits = vec![seek_canary(out, scratch, size - 1)];
    if kind == Kind::Heap {
        subtract(out, Constant::ShadowedStart);
        let has_no_shadow = out.forward(encode::if_negative(value));
        out.load_word(value, Constant::ShadowOffset.offset() as isize);
        out.add(encode::add_fraction(address, value, address, SHADOW_SHIFT));
        // The last byte may lie beyond a redzone, so all the shadow before it counts.
        let length = (size - 1).div_ceil(1 << SHADOW_SHIFT);
        if length > 1 {
            let width = 1 << length.min(8).ilog2();
            for offset in (0..length).step_by(width) {
                out.add(encode::load(value, address, offset.min(length - width) as i64, width as u32));
                hits.push(out.unless(encode::if_zero(value)));
            }
            passes.push(out.forward(encode::JUMP));
        }
        out.land(has_no_shadow);
        hits.push(seek_canary(out, scratch, 0));
    }
    passes.into_iter().for_each(|pass| out.land(pass));
    hits
}

/// Leaves the address one if it is below the value, without their signs, and else zero.
fn compare_unsigned(out: &mut Buffer, Scratch { address, value, third }: Scratch) {
    out.add_all([
        // Where the highest bits differ the value's decides, and otherwise that of the difference.
        encode::xor(third, address, value),
        encode::subtract(address, address, value),
        encode::and(value, value, third),
        encode::and_not(address, address, third),
        encode::or(address, address, value),
        encode::shift_right(address, address, u64::BITS - 1),
    ]);
}

fn check_bounds(out: &mut Buffer, scratch: Scratch, base: Base, lowered: u16, cell: isize) -> Forward {
    let Scratch { address, value, .. } = scratch;
    match base {
        Base::Zero => {}
        Base::FramePointer(_) => out.add(encode::subtract(address, address, FP)),
        Base::StackPointer(_) => {
            out.add_all(encode::add(value, SP, lowered.into()));
            out.add(encode::subtract(address, address, value));
        }
    }
    out.load_word(value, cell);
    out.add(encode::subtract(address, address, value));
    out.load_word(value, cell + 8);
    compare_unsigned(out, scratch);
    out.forward(encode::if_zero(address))
}

fn seek_stack(out: &mut Buffer, scratch: Scratch) -> Forward {
    let Scratch { address, value, .. } = scratch;
    out.add_all(encode::add(value, SP, STACK_REACH.start.into()));
    out.add(encode::subtract(address, address, value));
    out.add(encode::subtract(value, value, value));
    out.add_all(encode::add(value, value, STACK_REACH.len() as i64));
    compare_unsigned(out, scratch);
    out.unless(encode::if_zero(address))
}

fn seek_watchpoint(out: &mut Buffer, Scratch { address, value, .. }: Scratch) -> Forward {
    out.load_word(value, WATCHPOINT);
    out.add(encode::subtract(address, address, value));
    out.add(encode::shift_right(address, address, (2 * MAX_ACCESS).ilog2()));
    out.forward(encode::if_zero(address))
}

fn count_down(out: &mut Buffer, Scratch { address, value, third }: Scratch, cell: isize) -> Forward {
    out.load_word(value, Constant::Countdown.offset() as isize);
    out.add(encode::thread_pointer(address));
    out.add(encode::add_fraction(address, address, value, 0));
    out.load_word(value, cell);
    out.add_all([
        encode::load(third, address, 0, 8),
        encode::subtract(third, third, value),
        encode::store(third, address, 0, 8),
        encode::shift_right(third, third, u64::BITS - 1),
    ]);
    out.unless(encode::if_zero(third))
}
