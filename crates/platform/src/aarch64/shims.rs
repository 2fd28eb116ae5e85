//! Entry points in assembly. They show a hook its caller's registers, and keep Rust frames off the stack of a call
//! that may be unwound by an exception or a thread's cancellation.

use super::{Caller, SavedRegisters};

/// Starts a frame of so many bytes, with the frame pointer and the return address on top. A [`Caller`] points there.
#[doc(hidden)]
#[macro_export]
macro_rules! enter_frame {
    ($size:literal) => {
        concat!(
            "sub sp, sp, ",
            $size,
            "; .cfi_def_cfa_offset ",
            $size,
            "; stp x29, x30, [sp, ",
            $size,
            " - 16]; .cfi_offset x29, -16; .cfi_offset x30, -8"
        )
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! leave_frame {
    ($size:literal) => {
        concat!(
            "ldp x29, x30, [sp, ",
            $size,
            " - 16]; .cfi_restore x29; .cfi_restore x30",
            "; add sp, sp, ",
            $size,
            "; .cfi_def_cfa_offset 0"
        )
    };
}

/// Defines `$name`, which calls `$target` with a [`Caller`] as one more argument after its own `$count`.
#[macro_export]
macro_rules! with_caller {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($count:tt) => $target:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                $crate::enter_frame!(16),
                "add x{first}, sp, 8; mov x{second}, x29",
                "bl {target}",
                $crate::leave_frame!(16),
                "ret",
                ".cfi_endproc",
                first = const $count,
                second = const $count + 1,
                target = sym $target,
            )
        }
    };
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
                $crate::enter_frame!(240),
                "stp x0, x1, [sp, 32]; stp x2, x3, [sp, 48]; stp x4, x5, [sp, 64]; stp x6, x7, [sp, 80]",
                "stp q0, q1, [sp, 96]; stp q2, q3, [sp, 128]; stp q4, q5, [sp, 160]; stp q6, q7, [sp, 192]",
                // The arguments on the stack, the ends of the two sets of registers, and what is left of each.
                "add x0, sp, 240; add x1, sp, 96; add x2, sp, 224; stp x0, x1, [sp]; str x2, [sp, 16]",
                "mov w0, 8 * {named} - 64; mov w1, -128; stp w0, w1, [sp, 24]",
                "add x0, sp, 32; mov x1, sp; add x2, sp, 232; mov x3, x29",
                "bl {target}",
                $crate::leave_frame!(240),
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
    more_arguments: [usize; 2],
    result_place: usize,
    /// Once the call has returned, its result.
    pub result: usize,
    /// A word for the hook's own use.
    pub spare: usize,
    _padding: usize,
    fp: usize,
    return_address: usize,
}

impl HeldCall {
    pub fn caller(&self) -> Caller {
        Caller { sp: &raw const self.return_address as usize, fp: self.fp }
    }

    /// One of the registers that pass integers.
    pub fn register(&self, index: usize) -> Option<usize> {
        self.arguments.iter().chain(&self.more_arguments).nth(index).copied()
    }

    /// Where a result goes that is too large for registers.
    pub fn result_place(&self) -> usize {
        self.result_place
    }

    pub fn seventh_argument(&self) -> usize {
        self.more_arguments[0]
    }

    /// # Safety
    /// The function must have one.
    pub unsafe fn set_seventh_argument(&mut self, value: usize) {
        self.more_arguments[0] = value;
    }
}

/// Starts a frame that is a [`HeldCall`].
#[doc(hidden)]
#[macro_export]
macro_rules! hold {
    () => {
        concat!(
            $crate::enter_frame!(112),
            "; stp x0, x1, [sp]; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]; stp x8, xzr, [sp, 64]"
        )
    };
}

/// From the [`HeldCall`] to which a register points.
#[doc(hidden)]
#[macro_export]
macro_rules! load_arguments {
    ($call:literal) => {
        concat!(
            "ldp x0, x1, [",
            $call,
            "]; ldp x2, x3, [",
            $call,
            ", 16]; ldp x4, x5, [",
            $call,
            ", 32]; ",
            "ldp x6, x7, [",
            $call,
            ", 48]; ldr x8, [",
            $call,
            ", 64]"
        )
    };
}

/// Calls the function in x17 with a [`HeldCall`], then jumps to the address that it returns. The callee there sees
/// the program's own return address. Floating-point arguments are not kept.
///
/// # Safety
/// Only [`holding`] may jump here.
#[unsafe(naked)]
pub unsafe extern "C" fn hold_then_jump() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        hold!(),
        "mov x0, sp; blr x17; mov x16, x0",
        load_arguments!("sp"),
        leave_frame!(112),
        "br x16",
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
                "adrp x17, {0}; add x17, x17, :lo12:{0}",
                "b {1}",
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
                $crate::enter_frame!(32),
                "str x0, [sp]; bl {}; mov x16, x0; ldr x0, [sp]",
                $crate::leave_frame!(32),
                "br x16",
                ".cfi_endproc",
                sym held,
            )
        }
    };
}

/// Defines a signal handler. Without `SA_SIGINFO` the kernel sets only the first argument, so this gives `$target` the others.
#[macro_export]
macro_rules! signal_handler {
    ($visibility:vis fn $name:ident => $target:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "ldr x16, [x30]; ldr x17, 3f; cmp x16, x17; b.ne 2f",
                "mov x1, sp; add x2, sp, {context}",
                "2: b {target}",
                "3: .quad {signal_return}",
                ".cfi_endproc",
                context = const $crate::arch::CONTEXT_OFFSET,
                signal_return = const $crate::arch::SIGNAL_RETURN,
                target = sym $target,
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
                $crate::hold!(),
                "mov x0, sp; bl {}; mov x16, x0",
                $crate::load_arguments!("sp"),
                "blr x16",
                "str x0, [sp, 72]; mov x0, sp",
                "bl {}",
                "ldr x0, [sp, 72]",
                $crate::leave_frame!(112),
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
        Caller { sp: self.start() + 152, fp: super::peek(self.start() + 144) }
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
                $crate::enter_frame!(176),
                "str x0, [sp]",
                // Compilers also keep pointers in the vectors that a call preserves.
                "stp d8, d9, [sp, 16]; stp d10, d11, [sp, 32]; stp d12, d13, [sp, 48]; stp d14, d15, [sp, 64]",
                "stp x19, x20, [sp, 80]; stp x21, x22, [sp, 96]; stp x23, x24, [sp, 112]",
                "stp x25, x26, [sp, 128]; stp x27, x28, [sp, 144]",
                "mov x2, x1; add x1, sp, 16",
                "bl {}",
                $(concat!("mov x16, x0; ldr x0, [sp]; blr x16 // ", stringify!($call)),)?
                $crate::leave_frame!(176),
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
            // Putting the seven that are in registers in front of the rest makes them an array.
            core::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!; .cfi_def_cfa_offset 80; .cfi_offset x29, -80; .cfi_offset x30, -72",
                "str x1, [sp, 24]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
                "add x1, sp, 24",
                "bl {}",
                "ldp x29, x30, [sp], 80; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
                "ret",
                ".cfi_endproc",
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
                $crate::enter_frame!(48),
                "stp x0, x1, [sp]; str x2, [sp, 16]",
                "add x2, sp, 40; mov x3, x29",
                "bl {}",
                "mov x16, x1; cbz x16, 2f",
                "ldp x0, x1, [sp]; ldr x2, [sp, 16]",
                "2:",
                $crate::leave_frame!(48),
                "cbz x16, 3f; br x16",
                "3: ret",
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
            ".balign 4",
            $(concat!(".globl ", $name), concat!(".hidden ", $name), concat!($name, ":"),)+
            "b {}",
            sym $target,
        );
    };
}
