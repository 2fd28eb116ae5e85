//! What the kernel tells a handler of its signal.

use alloc::string::String;
use core::ops::Deref;

use seamsan_heap::Block;
use seamsan_platform::arch::{Cursor, HeldAccess, LONGEST_INSTRUCTION, SignalFrame};
use seamsan_platform::{loader, memory, os};
use seamsan_process::{copies, modules, moved, stacks};
use seamsan_wire::{Cause, Place, Signal};

use crate::{incidents, mappings, probes};

/// A signal that this thread is handling.
#[derive(Clone, Copy)]
pub struct Delivery(pub SignalFrame);

impl Deref for Delivery {
    type Target = SignalFrame;

    fn deref(&self) -> &SignalFrame {
        &self.0
    }
}

impl Delivery {
    pub fn is_fault(self) -> bool {
        self.info().si_code > 0
    }

    pub fn address(self) -> usize {
        // SAFETY: the field is a plain number, whichever member of the union is in use.
        if self.is_fault() { unsafe { self.info().si_addr() as usize } } else { 0 }
    }

    pub fn cursor(self) -> Cursor {
        let cursor = self.innermost_frame();
        behind_probe(cursor).unwrap_or(cursor)
    }

    fn innermost_frame(self) -> Cursor {
        let cursor = Cursor::interrupted(self.context(), memory::peek);
        if matches!(self.info().si_signo, libc::SIGSEGV | libc::SIGBUS) && self.is_fault() && self.is_at(self.address())
        {
            // A call through a bad pointer has left its return address and done nothing else.
            return cursor.caller_at_entry();
        }
        moved::origin_of(self.pc()).map_or(cursor, |pc| Cursor { pc: pc + 1, ..cursor })
    }

    /// Whether a stack ran out in this library's code, and not for the depth of the program's calls.
    fn is_in_library(self) -> bool {
        const LARGEST_FRAME: usize = 16 << 10;
        const DEEP: usize = 100;
        let cursor = self.innermost_frame();
        self.address().abs_diff(cursor.sp) < LARGEST_FRAME
            && stacks::frames(cursor).take(2).any(|frame| loader::is_own(frame.pc))
            && stacks::frames(self.cursor()).take(DEEP).count() < DEEP
    }

    pub fn report(self, block: Option<Block>, place: impl FnOnce() -> Place) {
        incidents::report(block, self.cursor(), Some(self.0), || self.describe(place()));
    }

    pub fn describe(self, place: Place) -> Cause {
        let mut instruction = alloc::vec![0; LONGEST_INSTRUCTION];
        let length = memory::read_some(self.pc(), &mut instruction);
        instruction.truncate(length);
        copies::undo_patches_in(&mut instruction, self.pc());
        Cause::Signal(Signal {
            number: self.info().si_signo,
            code: self.info().si_code,
            // SAFETY: as in `address`.
            sent_by_self: !self.is_fault() && unsafe { self.info().si_pid() } as u32 == os::pid(),
            address: self.address() as u64,
            registers: self.all_registers().collect(),
            instruction,
            popped: self.last_return_address() as u64,
            place,
            is_in_library: self.is_in_library(),
        })
    }

    /// What lies at the address of a fault outside the heap.
    pub fn place(self) -> Place {
        let address = self.address();
        match os::mappings().unwrap_or_default().into_iter().find(|mapping| mapping.range.contains(&address)) {
            Some(mapping) => Place::Mapping {
                permissions: String::from_utf8_lossy(&mapping.permissions[..3]).into_owned(),
                name: String::from_utf8_lossy(&mapping.name).into_owned(),
            },
            None => mappings::unmapped_at(address).unwrap_or(Place::Unknown),
        }
    }
}

/// The program's frame, if a stack has run out while one of its accesses was verified.
fn behind_probe(cursor: Cursor) -> Option<Cursor> {
    let library = loader::is_own(cursor.pc).then(|| modules::at(cursor.pc))??;
    let verifier = stacks::function_at(library, probes::verify as *const () as usize)?;
    let mut inside = stacks::frames(cursor).take_while(|frame| loader::is_own(frame.pc));
    // Its first instruction saves the frame pointer.
    inside.find(|frame| (verifier.start + 2..verifier.end).contains(&frame.pc)).and_then(HeldAccess::behind_verifier)
}
