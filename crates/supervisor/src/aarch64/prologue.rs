//! Checks that a jump can be written over the start of a function, and moves the instructions that it covers.

use seamsan_a64::{self as a64, Flow, LINK, Operation, encode};
use seamsan_wire::Prologue;

const LENGTH: u64 = a64::LENGTH as u64;
/// A jump to any address goes by this register, which holds nothing at a function's entry.
const SPARE: a64::Register = 16;

/// Code for `destination` that runs the first `length` bytes of a function and then jumps to the rest.
/// None if those bytes are a branch's target, or can't run elsewhere.
pub fn relocate(&Prologue { ref code, address, length, destination, .. }: &Prologue) -> Option<Vec<u8>> {
    let covered = address..address.checked_add(length as u64)?;
    let mut moved = Moved { destination, ..Moved::default() };
    let all = || a64::words(code).zip((0..).map(|number| address.wrapping_add(number * LENGTH)));
    let leads_inside = |(word, at): (u32, u64)| match a64::decode(word).flow {
        Flow::Branch(distance) | Flow::Jump(distance) => covered.contains(&at.wrapping_add_signed(distance)),
        _ => false,
    };
    if code.len() < length || all().any(leads_inside) {
        return None;
    }
    for (word, at) in all().take(length / a64::LENGTH) {
        let (instruction, is_last) = (a64::decode(word), at + LENGTH == covered.end);
        match instruction.flow {
            _ if matches!(instruction.operation, Operation::Literal { .. }) => return None,
            _ if let Some((register, target)) = instruction.operation.fixed_address(at) => {
                moved.load_address(register, target)?
            }
            Flow::Next | Flow::Padding | Flow::Return | Flow::IndirectJump(_) => moved.words.push(word),
            Flow::Branch(distance) | Flow::Jump(distance) => moved.branch(word, at.wrapping_add_signed(distance))?,
            // The callee returns into the function itself, which unwinders know.
            Flow::Call(distance) if is_last => {
                moved.load_address(LINK, covered.end)?;
                moved.branch(encode::JUMP, at.wrapping_add_signed(distance))?;
            }
            _ => return None,
        }
        moved.uses_spare |= instruction.changes >> SPARE & 1 != 0 && instruction.overwrites != 0;
    }
    moved.branch(encode::JUMP, covered.end)?;
    Some(moved.words.into_iter().flat_map(u32::to_le_bytes).collect())
}

#[derive(Default)]
struct Moved {
    destination: u64,
    words: Vec<u32>,
    uses_spare: bool,
}

impl Moved {
    fn here(&self) -> u64 {
        self.destination.wrapping_add(self.words.len() as u64 * LENGTH)
    }

    fn load_address(&mut self, to: a64::Register, target: u64) -> Option<()> {
        let page = encode::page(to, self.here(), target);
        if a64::decode(page).operation.fixed_address(self.here()) != Some((to, encode::page_of(target))) {
            return None;
        }
        self.words.push(page);
        self.words.extend(encode::add(to, to, (target - encode::page_of(target)) as i64));
        Some(())
    }

    fn branch(&mut self, word: u32, target: u64) -> Option<()> {
        let (skip, start) = (encode::inverted(word), self.words.len());
        self.words.extend(skip);
        let distance = target.wrapping_sub(self.here()) as i64;
        if encode::reaches(encode::JUMP, distance) {
            self.words.push(encode::aimed(encode::JUMP, distance));
        } else {
            (!self.uses_spare).then(|| self.load_address(SPARE, target))??;
            self.words.push(encode::return_to(SPARE));
        }
        if let Some(skip) = skip {
            self.words[start] = encode::aimed(skip, ((self.words.len() - start) * a64::LENGTH) as i64);
        }
        Some(())
    }
}
