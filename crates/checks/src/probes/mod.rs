//! Answers the probes of instrumented code. Each kind is first asked whether all is fine, with the program's vector
//! registers live and so with no call outside the library. If not, the verifier faults, and the handler reports.

mod bounds;
mod heap;
pub mod races;
mod stack;

use seamsan_platform::access_verifier;
use seamsan_platform::arch::{Cursor, HeldAccess};
use seamsan_wire::image::{Purpose, Question};

use crate::mode;

/// What an instrumented instruction is about to do.
#[derive(Clone, Copy)]
pub struct Access {
    address: usize,
    length: usize,
    question: Question,
    cursor: Cursor,
}

impl Access {
    #[inline(always)]
    pub fn new(held: &HeldAccess) -> Self {
        Self {
            address: held.address,
            length: held.length,
            question: Question::from_word(held.question as u32),
            cursor: held.cursor(),
        }
    }

    fn instruction(&self) -> usize {
        self.cursor.pc - 1
    }

    pub fn report(self) {
        match self.question.purpose {
            Purpose::Heap => heap::report(&self),
            Purpose::Bounds => bounds::report(&self),
            Purpose::Stack => stack::report(&self),
            Purpose::Race => races::report(&self),
        }
    }
}

access_verifier!(pub fn verify => is_fine_at_once, is_fine);

/// For data that only looks like the canary.
extern "C" fn is_fine_at_once(held: &HeldAccess) -> bool {
    Question::from_word(held.question as u32).purpose == Purpose::Heap
        && !mode::is_filling()
        && seamsan_heap::is_range_fine(held.address, held.length)
}

extern "C" fn is_fine(held: &HeldAccess) -> bool {
    let access = Access::new(held);
    match access.question.purpose {
        Purpose::Heap => heap::is_fine(&access),
        Purpose::Bounds => bounds::is_fine(&access),
        Purpose::Stack => stack::is_fine(&access),
        Purpose::Race => races::is_fine(&access),
    }
}
