//! Entry points in assembly. They show a hook its caller's registers, and keep Rust frames off the stack of a call
//! that may be unwound by an exception or a thread's cancellation.

use super::{Caller, SavedRegisters};

/// Defines `$name`, which jumps to `$target` with a [`Caller`] as one more argument after its own `$count`.
#[macro_export]
macro_rules! with_caller {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($count:tt) => $target:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                $crate::with_caller!(@pass $count),
                "jmp {}",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
    (@pass 0) => { "mov rdi, rsp; mov rsi, rbp" };
    (@pass 1) => { "mov rsi, rsp; mov rdx, rbp" };
    (@pass 2) => { "mov rdx, rsp; mov rcx, rbp" };
    (@pass 3) => { "mov rcx, rsp; mov r8, rbp" };
    (@pass 4) => { "mov r8, rsp; mov r9, rbp" };
}

/// Defines `$name`, a variadic function with `$named` integers before the dots. It calls `$target` with those, a `va_list`
/// of the rest, and a [`Caller`].
#[macro_export]
macro_rules! variadic {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($named:literal) => $target:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 216; .cfi_adjust_cfa_offset 216",
                "mov [rsp + 32], rdi; mov [rsp + 40], rsi; mov [rsp + 48], rdx",
                "mov [rsp + 56], rcx; mov [rsp + 64], r8; mov [rsp + 72], r9",
                ".irp number,0,1,2,3,4,5,6,7",
                "movups [rsp + 80 + 16 * \\number], xmm\\number",
                ".endr",
                "mov dword ptr [rsp], 8 * {named}; mov dword ptr [rsp + 4], 48",
                "lea rax, [rsp + 224]; mov [rsp + 8], rax",
                "lea rdi, [rsp + 32]; mov [rsp + 16], rdi",
                "mov rsi, rsp; lea rdx, [rsp + 216]; mov rcx, rbp",
                "call {target}",
                "add rsp, 216; .cfi_adjust_cfa_offset -216",
                "ret",
                ".cfi_endproc",
                named = const $named,
                target = sym $target,
            )
        }
    };
}

/// A call that is held before it starts: its arguments, which may be changed, and what lies above them on the stack.
#[repr(C)]
pub struct HeldCall {
    pub arguments: [usize; 6],
    /// Once the call has returned, its result.
    pub result: usize,
    fp: usize,
    /// A word for the hook's own use.
    pub spare: usize,
    return_address: usize,
}

impl HeldCall {
    pub fn caller(&self) -> Caller {
        Caller { sp: &raw const self.return_address as usize, fp: self.fp }
    }

    /// One of the registers that pass integers.
    pub fn register(&self, index: usize) -> Option<usize> {
        self.arguments.get(index).copied()
    }

    /// Where a result goes that is too large for registers.
    pub fn result_place(&self) -> usize {
        self.arguments[0]
    }

    /// For a handler's call. The kernel gives all three, whatever the action's flags say.
    pub fn complete_signal_arguments(&mut self) {}

    pub fn seventh_argument(&self) -> usize {
        super::peek(self.caller().sp + 8)
    }

    /// # Safety
    /// The function must have one.
    pub unsafe fn set_seventh_argument(&mut self, value: usize) {
        // SAFETY: arguments on the stack belong to the callee.
        unsafe { *((self.caller().sp + 8) as *mut usize) = value };
    }
}

/// Makes a [`HeldCall`] on the stack, calls the function in r11 with it, and leaves that one's result in r11 and the
/// arguments in their registers.
#[doc(hidden)]
#[macro_export]
macro_rules! hold {
    () => {
        "sub rsp, 72
         .cfi_adjust_cfa_offset 72
         mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx
         mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 48], rax; mov [rsp + 56], rbp
         mov rdi, rsp
         call r11
         mov r11, rax
         mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]
         mov r8, [rsp + 32]; mov r9, [rsp + 40]; mov rax, [rsp + 48]"
    };
}

/// Calls the function in r11 with a [`HeldCall`], then jumps to the address that it returns. The callee there sees
/// the program's own return address. Floating-point arguments are not kept.
///
/// # Safety
/// Only [`holding`] may jump here.
#[unsafe(naked)]
pub unsafe extern "C" fn hold_then_jump() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        hold!(),
        "add rsp, 72",
        ".cfi_adjust_cfa_offset -72",
        "jmp r11",
        ".cfi_endproc",
    )
}

/// Defines `$name`, which runs `$decide` on the [`HeldCall`] and then jumps to the address that it gives.
#[macro_export]
macro_rules! holding {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident => $decide:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            extern "C" fn held(call: &mut $crate::arch::HeldCall) -> usize {
                let decide: fn(&mut $crate::arch::HeldCall) -> usize = $decide;
                decide(call)
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                "lea r11, [rip + {}]",
                "jmp {}",
                ".cfi_endproc",
                sym held,
                sym $crate::arch::hold_then_jump,
            )
        }
    };
}

/// As [`holding`] for a function with one argument, which `$decide` is given. It saves fewer registers.
#[macro_export]
macro_rules! holding_one {
    (fn $name:ident => $decide:expr) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            extern "C" fn held(argument: usize) -> usize {
                let decide: fn(usize) -> usize = $decide;
                decide(argument)
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi; .cfi_adjust_cfa_offset 8",
                "call {}",
                "pop rdi; .cfi_adjust_cfa_offset -8",
                "jmp rax",
                ".cfi_endproc",
                sym held,
            )
        }
    };
}

/// Defines a signal handler that aligns the stack for `$target`, which QEMU's user mode does not always do.
#[macro_export]
macro_rules! signal_handler {
    ($visibility:vis fn $name:ident => $target:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "test spl, 8; jnz {0}",
                "call {0}",
                "ret",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}

/// Defines `$name`, which runs `$enter` on the [`HeldCall`], calls the address that this gives, and then runs `$leave`.
/// That function must take no argument on the stack.
#[macro_export]
macro_rules! around {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident => $enter:expr, $leave:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            extern "C" fn enter(call: &mut $crate::arch::HeldCall) -> usize {
                let enter: fn(&mut $crate::arch::HeldCall) -> usize = $enter;
                enter(call)
            }
            extern "C" fn leave(call: &mut $crate::arch::HeldCall) {
                let leave: fn(&mut $crate::arch::HeldCall) = $leave;
                leave(call);
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                "lea r11, [rip + {}]",
                $crate::hold!(),
                "call r11",
                "mov [rsp + 48], rax; mov rdi, rsp",
                "call {}",
                "mov rax, [rsp + 48]",
                "add rsp, 72",
                ".cfi_adjust_cfa_offset -72",
                "ret",
                ".cfi_endproc",
                sym enter,
                sym leave,
            )
        }
    };
}

impl SavedRegisters {
    pub fn caller(self) -> Caller {
        Caller { sp: self.start() + 48, fp: super::peek(self.start() + 40) }
    }
}

/// Defines `$name`, which calls `$target` with its first argument, the [`SavedRegisters`] and its second argument.
/// With `then call`, it goes on to call the address that `$target` returns with the first argument.
#[macro_export]
macro_rules! saving_registers {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident => $target:path $(, then $call:ident)?) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp; push rbx; push r12; push r13; push r14; push r15; push rdi",
                ".cfi_adjust_cfa_offset 56",
                "mov rdx, rsi; lea rsi, [rsp + 8]",
                "call {}",
                $("mov rdi, [rsp]", concat!(stringify!($call), " rax"),)?
                "add rsp, 56",
                ".cfi_adjust_cfa_offset -56",
                "ret",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}

/// Defines `$name` for a function such as `execl`. It calls `$target` with the first argument, and the others as an array.
#[macro_export]
macro_rules! with_listed_arguments {
    (fn $name:ident => $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            // Pushing the five that are in registers in front of the rest makes them an array.
            core::arch::naked_asm!(
                "pop r11",
                "push r9; push r8; push rcx; push rdx; push rsi",
                "mov rsi, rsp",
                "push r11",
                "call {}",
                "pop r11",
                "add rsp, 40",
                "push r11",
                "ret",
                sym $target,
            )
        }
    };
}

/// Defines `$name` for a function of up to three arguments. `$decide` is given the first two and the [`Caller`], and
/// returns an [`Outcome`](super::Outcome).
#[macro_export]
macro_rules! returning_or_jumping {
    ($(#[$attribute:meta])* fn $name:ident => $decide:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            extern "C" fn run(first: usize, second: usize, caller: $crate::arch::Caller) -> $crate::arch::Outcome {
                let decide: fn(usize, usize, $crate::arch::Caller) -> $crate::arch::Outcome = $decide;
                decide(first, second, caller)
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi; .cfi_adjust_cfa_offset 8",
                "push rsi; .cfi_adjust_cfa_offset 8",
                "push rdx; .cfi_adjust_cfa_offset 8",
                "lea rdx, [rsp + 24]; mov rcx, rbp",
                "call {}",
                "mov r11, rdx",
                "pop rdx; .cfi_adjust_cfa_offset -8",
                "pop rsi; .cfi_adjust_cfa_offset -8",
                "pop rdi; .cfi_adjust_cfa_offset -8",
                "test r11, r11; jnz 2f",
                "ret",
                "2: jmp r11",
                ".cfi_endproc",
                sym run,
            )
        }
    };
}

/// Defines symbols that only the library itself sees, which all lead to `$target`.
#[macro_export]
macro_rules! hidden_aliases {
    ($($name:literal),+ => $target:path) => {
        core::arch::global_asm!(
            $(concat!(".globl ", $name), concat!(".hidden ", $name), concat!($name, ":"),)+
            "jmp {}",
            sym $target,
        );
    };
}
