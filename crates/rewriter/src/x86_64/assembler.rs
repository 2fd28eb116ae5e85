//! Writes the copy's code.

use iced_x86::{Code, Encoder, IcedError, Instruction as Machine, MemoryOperand, Register};
use seamsan_wire::image::{Constant, Relocation};

use super::effects::named;
use crate::buffer::Buffer;
use crate::memory::Address;

/// What a function may keep below the stack pointer, where no signal's frame reaches.
pub const RED_ZONE: u16 = 128;

pub const JUMP: &[u8] = &[0xE9];
pub const CALL: &[u8] = &[0xE8];
pub const TRAP: u8 = 0xCC;

/// As the instructions encode them.
#[derive(Clone, Copy)]
pub enum Condition {
    Below = 2,
    NotBelow = 3,
    Equal = 4,
    NotEqual = 5,
    Negative = 8,
}

pub struct Assembler {
    buffer: Buffer,
    encoder: Encoder,
}

impl std::ops::Deref for Assembler {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl std::ops::DerefMut for Assembler {
    fn deref_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}

/// A distance that is filled in once its target is known.
#[must_use]
pub struct Forward {
    end: usize,
    width: usize,
}

impl Forward {
    /// For a long one: the place of its word, and what that must hold.
    pub fn fix(self, target: u32) -> (u32, u32) {
        ((self.end - self.width) as u32, target.wrapping_sub(self.end as u32))
    }
}

pub fn constant(constant: Constant) -> MemoryOperand {
    in_copy(constant.offset() as isize)
}

pub fn in_copy(offset: isize) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, offset as i64)
}

/// For a stack pointer that has gone down. One with no register counts from the instruction.
pub fn operand(address: Address, lowered: u16) -> MemoryOperand {
    let base = if address.registers() == 0 { Register::RIP } else { named(address.base) };
    let offset = address.offset + if base == Register::RSP { lowered.into() } else { 0 };
    let size = if address.base.is_none() { 8 } else { (offset != 0).into() };
    MemoryOperand::with_base_index_scale_displ_size(base, named(address.index), address.scale.into(), offset, size)
}

pub fn at(base: Register, displacement: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ_size(base, displacement, (displacement != 0).into())
}

/// A word for saving a register. They lie at the far end of the red zone, so that a call leaves them alone.
pub fn spill_slot(number: i64) -> MemoryOperand {
    at(Register::RSP, number * 8 - i64::from(RED_ZONE))
}

impl Assembler {
    pub fn new() -> Self {
        Self { buffer: Buffer::new(), encoder: Encoder::new(64) }
    }

    pub fn align(&mut self, multiple: usize) {
        self.buffer.code.resize((self.buffer.here() as usize).next_multiple_of(multiple) - self.buffer.start, TRAP);
    }

    pub fn add(&mut self, instruction: Result<Machine, IcedError>) {
        let encoded = instruction.and_then(|instruction| self.encoder.encode(&instruction, self.buffer.here().into()));
        encoded.expect("the operands come from instructions that were decoded");
        let mut buffer = self.encoder.take_buffer();
        self.buffer.code.append(&mut buffer);
        self.encoder.set_buffer(buffer);
    }

    pub fn load(&mut self, register: Register, from: MemoryOperand) {
        self.add(Machine::with2(Code::Mov_r64_rm64, register, from));
    }

    pub fn store(&mut self, to: MemoryOperand, register: Register) {
        self.add(Machine::with2(Code::Mov_rm64_r64, to, register));
    }

    pub fn load_address(&mut self, register: Register, address: MemoryOperand) {
        self.add(Machine::with2(Code::Lea_r64_m, register, address));
    }

    /// Changes no flag.
    pub fn move_stack(&mut self, distance: i64) {
        if distance != 0 {
            self.load_address(Register::RSP, at(Register::RSP, distance));
        }
    }

    /// Puts the flags in rax, which is many times faster than `pushf` and `popf`.
    pub fn save_flags(&mut self) {
        self.add(Ok(Machine::with(Code::Lahf)));
        self.add(Machine::with1(Code::Seto_rm8, Register::AL));
    }

    pub fn restore_flags(&mut self) {
        // This overflows if `seto` gave one.
        self.add(Machine::with2(Code::Add_AL_imm8, Register::AL, i32::from(i8::MAX)));
        self.add(Ok(Machine::with(Code::Sahf)));
    }

    fn forward(&mut self, opcode: &[u8], width: usize) -> Forward {
        self.buffer.code.extend(opcode);
        self.buffer.code.resize(self.buffer.code.len() + width, 0);
        Forward { end: self.here() as usize, width }
    }

    pub fn long(&mut self, opcode: &[u8]) -> Forward {
        self.forward(opcode, 4)
    }

    pub fn long_if(&mut self, condition: Condition) -> Forward {
        self.long(&[0x0F, 0x80 | condition as u8])
    }

    pub fn skip(&mut self) -> Forward {
        self.forward(&[0xEB], 1)
    }

    pub fn skip_if(&mut self, condition: Condition) -> Forward {
        self.forward(&[0x70 | condition as u8], 1)
    }

    pub fn aim(&mut self, Forward { end, width }: Forward, target: u32) {
        let distance = target.wrapping_sub(end as u32);
        assert!(width > 1 || distance <= i8::MAX as u32, "a short jump stays within one probe");
        self.buffer.code[end - self.buffer.start - width..end - self.buffer.start]
            .copy_from_slice(&distance.to_le_bytes()[..width]);
    }

    pub fn land(&mut self, forward: Forward) {
        self.aim(forward, self.here());
    }

    /// The target is an address as the module's symbols count.
    pub fn aim_at_module(&mut self, forward: Forward, target: u64) {
        self.buffer.relocations.push(Relocation::Module((forward.end - forward.width) as u32));
        self.aim(forward, target as u32);
    }

    /// Makes the distance at `position`, in the instruction that was just written, lead to an address in the module.
    pub fn relocate(&mut self, position: usize, target: u64) {
        let distance = (target as u32).wrapping_sub(self.here());
        self.buffer.code[position..position + 4].copy_from_slice(&distance.to_le_bytes());
        self.buffer.relocations.push(Relocation::Module((self.buffer.start + position) as u32));
    }

    /// Adds an instruction whose last operand may count from its address, and lies in the module if so.
    pub fn add_relocated(&mut self, instruction: Result<Machine, IcedError>) {
        let relative = instruction.as_ref().ok().filter(|it| it.is_ip_rel_memory_operand()).copied();
        let Some(mut relative) = relative else { return self.add(instruction) };
        let target = relative.ip_rel_memory_address();
        relative.set_memory_displacement64(0);
        self.add(Ok(relative));
        self.relocate(self.buffer.code.len() - 4, target);
    }
}
