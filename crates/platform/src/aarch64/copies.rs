//! The library's side of instrumented code: the jumps into a copy, and the call that comes out of one.

use super::signal_frame::{PC, SP};
use super::{Cursor, Position, SignalFrame, branch_target, peek};

/// How far apart a module and its copy may lie.
pub const JUMP_REACH: usize = (128 << 20) - 4;
pub const NEAR_JUMP_LENGTH: usize = 4;
const JUMP: u32 = 0x1400_0000;
const JUMP_DISTANCE: u32 = (1 << 26) - 1;
/// `ldar wzr, [x0]`, which raises SIGSEGV when x0 is zero. The library has it in one place.
const REFUSAL: u32 = 0x88DF_FC1F;

/// The bytes of a jump from one address to another. There is no short one.
pub fn near_jump(from: usize, to: usize, _is_short: bool) -> [u8; NEAR_JUMP_LENGTH] {
    (JUMP | (to.wrapping_sub(from) / 4) as u32 & JUMP_DISTANCE).to_le_bytes()
}

/// The address and the target of the jump that control takes first at an address.
pub fn near_jump_at(address: usize) -> Option<(usize, usize)> {
    let instruction = peek(address) as u32;
    (instruction & !JUMP_DISTANCE == JUMP).then(|| (address, branch_target(instruction, address)))
}

/// A word of a copy, once what it leads to lies further away by whole pages. It is a `b` or an `adrp`.
pub fn relocated(instruction: u32, distance: usize) -> u32 {
    if instruction & !JUMP_DISTANCE == JUMP {
        return JUMP | instruction.wrapping_add((distance / 4) as u32) & JUMP_DISTANCE;
    }
    let pages = (instruction >> 3 & 0x1F_FFFC | instruction >> 29 & 3).wrapping_add((distance >> 12) as u32);
    instruction & 0x9F00_001F | (pages & 0x1F_FFFC) << 3 | (pages & 3) << 29
}

/// How far below the program's stack pointer a probe's slow path makes its call.
pub const SLOW_PATH_DEPTH: usize = 256;
/// How much of the verifier's frame holds the registers that it keeps: x0 to x18 and the flags, and the vectors.
#[doc(hidden)]
pub const KEPT_REGISTERS: usize = 160 + 512;

/// An access that a probe has held back, as [`access_verifier`] has it on the stack. The slow path has put the last two
/// words there.
#[repr(C)]
pub struct HeldAccess {
    pub length: usize,
    pub question: usize,
    /// One more than the address of the module's instruction.
    pc: usize,
    return_address: usize,
    fp: usize,
    _padding: usize,
    pub address: usize,
    link: usize,
}

impl HeldAccess {
    /// Where the program stands.
    #[inline(always)]
    pub fn cursor(&self) -> Cursor {
        Cursor { pc: self.pc, sp: self.caller().sp + SLOW_PATH_DEPTH, fp: self.fp, link: self.link }
    }

    /// None: a walk goes on by the frame pointer, which [`access_verifier`] leaves as the program had it.
    pub fn behind_verifier(_frame: Cursor) -> Option<Cursor> {
        None
    }

    /// Where the copy goes on.
    #[inline(always)]
    pub fn caller(&self) -> Position {
        Position { pc: self.return_address, sp: &raw const self.address as usize }
    }
}

/// Defines `$name`, which a copy calls with an access. It keeps every register, and faults unless one of two functions
/// of a [`HeldAccess`] says that all is fine. To an unwinder, its caller is the module's own instruction.
///
/// Behind the call lie a jump to that instruction, which is never run, and a word with the length above the question.
#[macro_export]
macro_rules! access_verifier {
    ($visibility:vis fn $name:ident => $at_once:path, $closely:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                // The caller may be a leaf, whose x30 is still needed. So another column has the return address.
                ".cfi_startproc; .cfi_return_column x17; .cfi_undefined x17",
                "sub sp, sp, {held} + 48; .cfi_def_cfa_offset {held} + 48 + {depth}; .cfi_offset x30, 8 - {depth}",
                "stp x0, x1, [sp]; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]",
                "stp x8, x9, [sp, 64]; stp x10, x11, [sp, 80]; stp x12, x13, [sp, 96]; stp x14, x15, [sp, 112]",
                "mrs x0, nzcv; stp x16, x17, [sp, 128]; stp x18, x0, [sp, 144]",
                "add x0, sp, 160",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
                "str q\\n, [x0], 16",
                ".endr",
                "ldrh w1, [x30, 6]; ldrh w2, [x30, 4]; stp x1, x2, [x0]",
                "ldr w1, [x30]; sbfx x1, x1, 0, 26; add x1, x30, x1, lsl 2; add x1, x1, 1",
                "add x2, x30, 8; stp x1, x2, [x0, 16]; str x29, [x0, 32]; .cfi_offset x17, -32 - {depth}",
                "bl {at_once}",
                "tbnz w0, 0, 2f",
                "add x0, sp, {held}; bl {closely}",
                "tbnz w0, 0, 2f",
                "ldr x30, [sp, {held} + 56]; mov x0, 0; ldar wzr, [x0]",
                "2: add x0, sp, 160",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
                "ldr q\\n, [x0], 16",
                ".endr",
                "ldr x30, [x0, 24]",
                "ldp x18, x0, [sp, 144]; msr nzcv, x0; ldp x16, x17, [sp, 128]",
                "ldp x8, x9, [sp, 64]; ldp x10, x11, [sp, 80]; ldp x12, x13, [sp, 96]; ldp x14, x15, [sp, 112]",
                "ldp x0, x1, [sp]; ldp x2, x3, [sp, 16]; ldp x4, x5, [sp, 32]; ldp x6, x7, [sp, 48]",
                "add sp, sp, {held} + 48; .cfi_undefined x17",
                "ret",
                ".cfi_endproc",
                held = const $crate::arch::KEPT_REGISTERS,
                depth = const $crate::arch::SLOW_PATH_DEPTH,
                at_once = sym $at_once,
                closely = sym $closely,
            )
        }
    };
}

impl SignalFrame {
    pub fn position(self) -> Position {
        Position { pc: self.pc(), sp: self.register(SP) }
    }

    /// # Safety
    /// The thread must be able to go on there, or be moved again before the handler returns.
    pub unsafe fn set_position(self, Position { pc, sp }: Position) {
        // SAFETY: as the caller promised.
        unsafe {
            self.set_register(PC, pc);
            self.set_register(SP, sp);
        }
    }

    /// For a fault in this library's code: the access for which [`access_verifier`] has made it, and where that goes on.
    pub fn refused_access(&self) -> Option<(&HeldAccess, Position)> {
        let Position { pc, sp } = self.position();
        // SAFETY: the verifier faults with the access on its stack, and stands there while this frame is handled.
        let held = || unsafe { &*((sp + KEPT_REGISTERS) as *const HeldAccess) };
        (peek(pc) as u32 == REFUSAL).then(|| (held(), Position { pc: pc + 4, sp }))
    }
}
