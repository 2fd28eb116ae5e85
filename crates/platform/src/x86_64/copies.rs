//! The library's side of instrumented code: the jumps into a copy, and the call that comes out of one.

use core::mem::offset_of;

use libc::{REG_RIP, REG_RSP};

use super::{Cursor, Position, SignalFrame, peek};

/// How far apart a module and its copy may lie.
pub const JUMP_REACH: usize = i32::MAX as usize;
/// A program may not run it, so it raises SIGSEGV. The library has it in one place.
const HALT: u8 = 0xF4;

/// The bytes of a jump from one address to another. A short one has only the first two.
pub fn near_jump(from: usize, to: usize, is_short: bool) -> [u8; 5] {
    let (opcode, length) = if is_short { (0xEB, 2) } else { (0xE9, 5) };
    let [a, b, c, d] = (to.wrapping_sub(from + length) as u32).to_le_bytes();
    [opcode, a, b, c, d]
}

pub const NEAR_JUMP_LENGTH: usize = 5;

/// The address and the target of the long jump that control takes first at an address, perhaps after a short one.
pub fn near_jump_at(address: usize) -> Option<(usize, usize)> {
    let read = |address| {
        let mut bytes = [0; NEAR_JUMP_LENGTH];
        super::read_some(address, &mut bytes);
        bytes
    };
    let from = match read(address) {
        [0xEB, distance, ..] => (address + 2).wrapping_add_signed((distance as i8).into()),
        _ => address,
    };
    let [0xE9, distance @ ..] = read(from) else { return None };
    Some((from, (from + NEAR_JUMP_LENGTH).wrapping_add_signed(i32::from_le_bytes(distance) as isize)))
}

/// A word of a copy that holds a distance, once what it leads to lies further away.
pub fn relocated(word: u32, distance: usize) -> u32 {
    word.wrapping_add(distance as u32)
}

/// How far below the program's stack pointer a probe's slow path makes its call.
pub const SLOW_PATH_DEPTH: usize = 256;

/// An access that a probe has held back, as [`access_verifier`] has it on the stack.
#[repr(C)]
pub struct HeldAccess {
    pub length: usize,
    pub address: usize,
    fp: usize,
    pub question: usize,
    /// One more than the address of the module's instruction.
    pc: usize,
    saved: [usize; 2],
    return_address: usize,
}

impl HeldAccess {
    /// Where the program stands.
    #[inline(always)]
    pub fn cursor(&self) -> Cursor {
        Cursor { pc: self.pc, sp: self.caller().sp + SLOW_PATH_DEPTH, fp: self.fp }
    }

    /// Where the program stands, from a frame of [`access_verifier`] that has saved its frame pointer. The library's own
    /// unwinder stops there, since the return address is not at the top of the frame.
    pub fn behind_verifier(frame: Cursor) -> Option<Cursor> {
        let held = frame.fp.wrapping_sub(offset_of!(Self, fp));
        let sp = held.wrapping_add(size_of::<Self>() + SLOW_PATH_DEPTH);
        Some(Cursor { pc: peek(held.wrapping_add(offset_of!(Self, pc))), sp, fp: peek(frame.fp) })
    }

    /// Where the copy goes on.
    #[inline(always)]
    pub fn caller(&self) -> Position {
        Position { pc: self.return_address, sp: &raw const self.return_address as usize + size_of::<usize>() }
    }
}

/// Defines `$name`, to which a copy jumps with an access. It keeps every register, and faults unless one of two functions
/// of a [`HeldAccess`] says that all is fine. To an unwinder, its caller is the module's own instruction.
///
/// `$at_once` must use no vector register and little stack, since a coroutine's may be tiny. `$closely` must call
/// nothing outside the library, which might change the upper halves of vectors.
#[macro_export]
macro_rules! access_verifier {
    ($visibility:vis fn $name:ident => $at_once:path, $closely:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc; .cfi_def_cfa_offset {depth} + 40; .cfi_offset rip, -({depth} + 32)",
                "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -({depth} + 48)",
                "mov rbp, rsp; .cfi_def_cfa_register rbp",
                "push rdi; push rsi; push rax; push rcx; push rdx; push r8; push r9; push r10; push r11",
                "and rsp, -16",
                "lea rdi, [rbp - 16]; call {at_once}",
                "test al, al; jnz 2f",
                "sub rsp, 256",
                ".irp number,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps [rsp + 16 * \\number], xmm\\number",
                ".endr",
                "lea rdi, [rbp - 16]; call {closely}",
                "test al, al",
                ".irp number,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps xmm\\number, [rsp + 16 * \\number]",
                ".endr",
                "2: lea rsp, [rbp - 72]",
                "pop r11; pop r10; pop r9; pop r8; pop rdx; pop rcx; pop rax",
                "mov rbp, [rbp]; .cfi_def_cfa rsp, {depth} + 64; .cfi_restore rbp",
                "jnz 3f",
                "hlt",
                "3: mov rsi, [rsp + 40]; mov rdi, [rsp + 48]",
                "lea rsp, [rsp + 56]; .cfi_def_cfa_offset {depth} + 8",
                "ret",
                ".cfi_endproc",
                depth = const $crate::arch::SLOW_PATH_DEPTH,
                at_once = sym $at_once,
                closely = sym $closely,
            )
        }
    };
}

impl SignalFrame {
    pub fn position(self) -> Position {
        Position { pc: self.pc(), sp: self.register(REG_RSP) }
    }

    /// # Safety
    /// The thread must be able to go on there, or be moved again before the handler returns.
    pub unsafe fn set_position(self, Position { pc, sp }: Position) {
        // SAFETY: as the caller promised.
        unsafe {
            self.set_register(REG_RIP, pc);
            self.set_register(REG_RSP, sp);
        }
    }

    /// For a fault in this library's code: the access for which [`access_verifier`] has made it, and where that goes on.
    pub fn refused_access(&self) -> Option<(&HeldAccess, Position)> {
        let Position { pc, sp } = self.position();
        // SAFETY: the verifier halts with the stack pointer at the access, and stands there while this frame is handled.
        (peek(pc) as u8 == HALT).then(|| (unsafe { &*(sp as *const HeldAccess) }, Position { pc: pc + 1, sp }))
    }
}
