//! Writes the copy's code. The copy starts at a page, so `adrp` reaches all of it and the cells below it.

use seamsan_a64::{self as a64, Register, encode};
use seamsan_wire::image::Relocation;

use crate::buffer::Buffer;

/// A branch that is aimed once its target is known.
#[must_use]
pub struct Forward {
    at: u32,
    branch: u32,
}

impl Forward {
    /// Its place, and what that must hold.
    pub fn fix(self, target: u32) -> (u32, u32) {
        let distance = i64::from(target) - i64::from(self.at);
        // A copy that a jump can't span is refused as too large.
        assert!(
            self.branch == encode::JUMP || encode::reaches(self.branch, distance),
            "slow paths lie near their probes"
        );
        (self.at, encode::aimed(self.branch, distance))
    }
}

/// The part of an address that `adrp` leaves out.
fn within_page(address: u64) -> i64 {
    address as i64 & encode::MAX_IMMEDIATE
}

impl Buffer {
    pub fn add(&mut self, instruction: u32) {
        self.code.extend(instruction.to_le_bytes());
    }

    pub fn add_all(&mut self, instructions: impl IntoIterator<Item = u32>) {
        instructions.into_iter().for_each(|instruction| self.add(instruction));
    }

    pub fn forward(&mut self, branch: u32) -> Forward {
        self.add(branch);
        Forward { at: self.here() - a64::LENGTH as u32, branch }
    }

    /// One that is taken when the given branch would not be.
    pub fn unless(&mut self, branch: u32) -> Forward {
        self.forward(encode::inverted(branch).expect("it has a condition"))
    }

    pub fn aim(&mut self, forward: Forward, target: u32) {
        let (at, branch) = forward.fix(target);
        self.code[at as usize - self.start..][..a64::LENGTH].copy_from_slice(&branch.to_le_bytes());
    }

    pub fn land(&mut self, forward: Forward) {
        self.aim(forward, self.here());
    }

    /// The target is an address as the module's symbols count.
    pub fn jump_to_module(&mut self, target: u64) {
        self.relocations.push(Relocation::Module(self.here()));
        self.add(encode::aimed(encode::JUMP, target.wrapping_sub(self.here().into()) as i64));
    }

    pub fn address_in_module(&mut self, to: Register, target: u64) {
        self.relocations.push(Relocation::Module(self.here()));
        self.address_in_copy(to, target);
    }

    pub fn address_in_copy(&mut self, to: Register, target: u64) {
        self.add(encode::page(to, self.here().into(), target));
        if within_page(target) != 0 {
            self.add_all(encode::add(to, to, within_page(target)));
        }
    }

    /// Loads one of the copy's constants or cells.
    pub fn load_word(&mut self, to: Register, offset: isize) {
        self.add(encode::page(to, self.here().into(), offset as u64));
        self.add(encode::load(to, to, within_page(offset as u64), 8));
    }
}
