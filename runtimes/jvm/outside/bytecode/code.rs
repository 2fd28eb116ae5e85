//! A method's `Code` attribute, and inserting instructions into it.

use std::collections::BTreeMap;

use super::class_file::{Attribute, Pool, Reader, put};
use super::instruction::{self, NOP, padding};
use super::stack_map;

pub struct Handler {
    pub start: u16,
    pub end: u16,
    pub target: u16,
    class: u16,
}

pub struct Code {
    pub max_stack: u16,
    pub max_locals: u16,
    pub bytes: Vec<u8>,
    pub handlers: Vec<Handler>,
    pub attributes: Vec<Attribute>,
}

/// For the old offset of each instruction, and of the end: where what was inserted before it starts, and where it does.
pub struct Moves(BTreeMap<usize, (u16, u16)>);

impl Moves {
    /// Jumps and ranges take in what was inserted.
    pub fn label(&self, old: impl Into<usize>) -> Option<u16> {
        self.0.get(&old.into()).map(|&(label, _)| label)
    }

    pub fn instruction(&self, old: impl Into<usize>) -> Option<u16> {
        self.0.get(&old.into()).map(|&(_, instruction)| instruction)
    }
}

impl Code {
    pub fn parse(body: &[u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let (max_stack, max_locals, length) = (reader.u16()?, reader.u16()?, reader.u32()?);
        // The JVM's own limit, which also bounds the work on one method.
        let bytes = reader.bytes(u16::try_from(length).ok()?.into())?.into();
        let handlers = reader.list(|reader| {
            Some(Handler { start: reader.u16()?, end: reader.u16()?, target: reader.u16()?, class: reader.u16()? })
        })?;
        Some(Self { max_stack, max_locals, bytes, handlers, attributes: Attribute::read_all(&mut reader)? })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put(&mut out, &[self.max_stack, self.max_locals]);
        out.extend((self.bytes.len() as u32).to_be_bytes());
        out.extend(&self.bytes);
        put(&mut out, &[self.handlers.len() as u16]);
        for handler in &self.handlers {
            put(&mut out, &[handler.start, handler.end, handler.target, handler.class]);
        }
        Attribute::write_all(&self.attributes, &mut out);
        out
    }

    /// Puts straight-line code before the instructions at these offsets. None if the method or a jump gets too long.
    pub fn with_insertions(mut self, insertions: &BTreeMap<usize, Vec<u8>>, pool: &Pool) -> Option<Self> {
        let instructions = instruction::decode(&self.bytes)?;
        let (mut bytes, mut moves) = (Vec::new(), Moves(BTreeMap::new()));
        let mut operand_starts = Vec::new();
        for instruction in &instructions {
            let label = bytes.len().try_into().ok()?;
            bytes.extend(insertions.get(&instruction.offset).into_iter().flatten());
            let offset = bytes.len();
            moves.0.insert(instruction.offset, (label, offset.try_into().ok()?));
            bytes.push(instruction.opcode);
            bytes.resize(bytes.len() + padding(instruction.opcode, offset), NOP);
            operand_starts.push(bytes.len());
            bytes.extend(instruction.operands);
        }
        let end = bytes.len().try_into().ok()?;
        moves.0.insert(self.bytes.len(), (end, end));

        for (instruction, operands) in instructions.iter().zip(operand_starts) {
            for (at, width) in instruction.jump_fields() {
                let to = moves.label(instruction.target((at, width))?)?;
                let distance = i32::from(to) - i32::from(moves.instruction(instruction.offset)?);
                if width != 4 && i16::try_from(distance).is_err() {
                    return None;
                }
                bytes[operands + at..][..width].copy_from_slice(&distance.to_be_bytes()[4 - width..]);
            }
        }
        for handler in &mut self.handlers {
            for offset in [&mut handler.start, &mut handler.end, &mut handler.target] {
                *offset = moves.label(*offset)?;
            }
        }
        let mut attributes = Vec::new();
        for Attribute { name, body } in self.attributes {
            let body = match pool.text(name) {
                b"StackMapTable" => stack_map::moved(&body, &moves)?,
                b"LineNumberTable" => moved_table(&body, 2, false, &moves)?,
                b"LocalVariableTable" | b"LocalVariableTypeTable" => moved_table(&body, 5, true, &moves)?,
                // The JVM reads no other, and their offsets would now be wrong.
                _ => continue,
            };
            attributes.push(Attribute { name, body });
        }
        Some(Self { bytes, attributes, ..self })
    }
}

/// Each row starts with an offset, and then perhaps a length.
fn moved_table(body: &[u8], columns: usize, has_length: bool, moves: &Moves) -> Option<Vec<u8>> {
    let rows: Vec<Vec<u16>> = Reader(body).list(|reader| (0..columns).map(|_| reader.u16()).collect())?;
    let mut out = body[..2].to_vec();
    for mut row in rows {
        let start = moves.label(row[0])?;
        if has_length {
            row[1] = moves.label(row[0].checked_add(row[1])?)? - start;
        }
        row[0] = start;
        put(&mut out, &row);
    }
    Some(out)
}
