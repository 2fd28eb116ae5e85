//! The library's side of instrumented code: the jumps into a copy, and the call that comes out of one.

use libc::{REG_RDI, REG_RIP, REG_RSI, REG_RSP};

use super::{RED_ZONE, SignalFrame, peek};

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

/// Defines `$name`, to which a copy jumps with an address and a length. It keeps every register, and faults if `$is_fine`
/// says no. That function must call none outside the library, which might change the upper halves of vectors.
#[macro_export]
macro_rules! access_verifier {
    ($visibility:vis fn $name:ident => $is_fine:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                "push rbp; mov rbp, rsp",
                "push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10; push r11",
                "sub rsp, 256; and rsp, -16",
                ".irp number,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps [rsp + 16 * \\number], xmm\\number",
                ".endr",
                "call {}",
                "test al, al",
                ".irp number,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps xmm\\number, [rsp + 16 * \\number]",
                ".endr",
                "lea rsp, [rbp - 72]",
                "pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax; pop rbp",
                "jnz 2f",
                "hlt",
                "2: pop rsi; pop rdi",
                "lea rsp, [rsp + 128]",
                "ret",
                sym $is_fine,
            )
        }
    };
}

/// Where a thread stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub pc: usize,
    pub sp: usize,
}

/// An access for which [`access_verifier`] has faulted.
pub struct RefusedAccess {
    pub address: usize,
    pub length: usize,
    /// Where the copy goes on.
    pub caller: Position,
    /// Where the verifier does.
    pub next: Position,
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

    /// For a fault in this library's code.
    pub fn refused_access(self) -> Option<RefusedAccess> {
        let Position { pc, sp } = self.position();
        let return_place = sp + 2 * size_of::<usize>() + RED_ZONE;
        (peek(pc) as u8 == HALT).then(|| RefusedAccess {
            address: self.register(REG_RDI),
            length: self.register(REG_RSI),
            caller: Position { pc: peek(return_place), sp: return_place + size_of::<usize>() },
            next: Position { pc: pc + 1, sp },
        })
    }
}
