//! Splits bytecode into instructions, and knows how each uses locals and where it goes next.

use super::class_file::Reader;

pub const NOP: u8 = 0x00;
pub const ACONST_NULL: u8 = 0x01;
pub const ALOAD_0: u8 = 0x2A;
const ASTORE: u8 = 0x3A;
const ASTORE_0: u8 = 0x4B;
const IINC: u8 = 0x84;
const GOTO: u8 = 0xA7;
const JSR: u8 = 0xA8;
const RET: u8 = 0xA9;
const TABLESWITCH: u8 = 0xAA;
const LOOKUPSWITCH: u8 = 0xAB;
pub const RETURN: u8 = 0xB1;
pub const INVOKEVIRTUAL: u8 = 0xB6;
pub const INVOKESTATIC: u8 = 0xB8;
const INVOKEDYNAMIC: u8 = 0xBA;
const ATHROW: u8 = 0xBF;
const WIDE: u8 = 0xC4;
const GOTO_W: u8 = 0xC8;
const JSR_W: u8 = 0xC9;

/// Loads and stores come in this order: int, long, float, double, reference.
const REFERENCE: u8 = 4;

#[derive(Clone, Copy)]
pub enum LocalUse {
    LoadsReference(usize),
    StoresReference(usize),
    /// The first slot, and how many it takes.
    StoresPrimitive(usize, usize),
}

pub struct Instruction<'a> {
    pub offset: usize,
    pub opcode: u8,
    /// Without a switch's padding.
    pub operands: &'a [u8],
}

fn is_switch(opcode: u8) -> bool {
    matches!(opcode, TABLESWITCH | LOOKUPSWITCH)
}

/// A switch's operands start at a multiple of four.
pub fn padding(opcode: u8, offset: usize) -> usize {
    if is_switch(opcode) { 3 - offset % 4 } else { 0 }
}

/// None for broken code, and for the subroutines of old compilers, which make the use of locals hard to follow.
pub fn decode(code: &[u8]) -> Option<Vec<Instruction<'_>>> {
    let (mut reader, mut instructions) = (Reader(code), Vec::new());
    while let Some(opcode) = reader.u8() {
        let offset = code.len() - reader.0.len() - 1;
        reader.bytes(padding(opcode, offset))?;
        let word = |index: usize| Reader(reader.0.get(index * 4..)?).u32().map(|word| i64::from(word as i32));
        let length = match opcode {
            JSR | JSR_W | RET | 0xCA.. => return None,
            0x10 | 0x12 | 0x15..=0x19 | 0x36..=ASTORE | 0xBC => 1,
            0x11 | 0x13 | 0x14 | IINC | 0x99..=GOTO | 0xB2..=INVOKESTATIC | 0xBB | 0xBD | 0xC0 | 0xC1 | 0xC6 | 0xC7 => {
                2
            }
            0xC5 => 3,
            0xB9 | INVOKEDYNAMIC | GOTO_W => 4,
            WIDE if reader.0.first() == Some(&IINC) => 5,
            WIDE => 3,
            TABLESWITCH => 12 + 4 * usize::try_from(word(2)? - word(1)? + 1).ok()?,
            LOOKUPSWITCH => 8 + 8 * usize::try_from(word(1)?).ok()?,
            _ => 0,
        };
        instructions.push(Instruction { offset, opcode, operands: reader.bytes(length)? });
    }
    Some(instructions)
}

pub fn store_null(slot: usize) -> Vec<u8> {
    match (slot as u16).to_be_bytes() {
        [0, low @ 0..4] => vec![ACONST_NULL, ASTORE_0 + low],
        [0, low] => vec![ACONST_NULL, ASTORE, low],
        [high, low] => vec![ACONST_NULL, WIDE, ASTORE, high, low],
    }
}

impl Instruction<'_> {
    pub fn is_call(&self) -> bool {
        (INVOKEVIRTUAL..=INVOKEDYNAMIC).contains(&self.opcode)
    }

    pub fn leaves_method(&self) -> bool {
        (0xAC..=RETURN).contains(&self.opcode)
    }

    pub fn falls_through(&self) -> bool {
        !(self.leaves_method() || is_switch(self.opcode) || matches!(self.opcode, GOTO | GOTO_W | ATHROW))
    }

    /// The index of the constant that a call or a load names.
    pub fn constant(&self) -> Option<u16> {
        Reader(self.operands).u16()
    }

    /// Where in the operands each jump's distance lies, and how many bytes it has.
    pub fn jump_fields(&self) -> Vec<(usize, usize)> {
        let cases = |step| [0].into_iter().chain((12..self.operands.len()).step_by(step)).map(|at| (at, 4)).collect();
        match self.opcode {
            0x99..=GOTO | 0xC6 | 0xC7 => vec![(0, 2)],
            GOTO_W => vec![(0, 4)],
            TABLESWITCH => cases(4),
            LOOKUPSWITCH => cases(8),
            _ => Vec::new(),
        }
    }

    /// The offset to which one of [`Self::jump_fields`] leads.
    pub fn target(&self, (at, width): (usize, usize)) -> Option<usize> {
        let mut field = Reader(&self.operands[at..]);
        let distance = if width == 2 { field.u16()? as i16 as isize } else { field.u32()? as i32 as isize };
        self.offset.checked_add_signed(distance)
    }

    pub fn local_use(&self) -> Option<LocalUse> {
        let (opcode, operand) = match (self.opcode, self.operands) {
            (WIDE, &[opcode, high, low, ..]) => (opcode, usize::from(u16::from_be_bytes([high, low]))),
            (opcode, operands) => (opcode, operands.first().map_or(0, |&slot| slot.into())),
        };
        let (kind, slot) = match opcode {
            0x19 => return Some(LocalUse::LoadsReference(operand)),
            0x2A..=0x2D => return Some(LocalUse::LoadsReference((opcode - 0x2A).into())),
            0x36..=ASTORE => (opcode - 0x36, operand),
            0x3B..=0x4E => ((opcode - 0x3B) / 4, ((opcode - 0x3B) % 4).into()),
            _ => return None,
        };
        Some(match kind {
            REFERENCE => LocalUse::StoresReference(slot),
            _ => LocalUse::StoresPrimitive(slot, 1 + usize::from(kind % 2)),
        })
    }
}
