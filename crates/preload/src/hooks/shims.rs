//! Entry points in assembly. They show a hook its caller's registers, and keep Rust frames off the stack of a call
//! that may be unwound by an exception or a thread's cancellation.

use crate::stacks::Caller;

/// Defines `$name`, which jumps to `$target` with a [`Caller`] as one more argument after its own `$count`.
macro_rules! with_caller {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($count:tt) => $target:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                $crate::hooks::shims::with_caller!(@pass $count),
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
pub(crate) use with_caller;

/// Exports each function, as a shim that passes its caller on.
macro_rules! export_with_caller {
    ($($name:ident($count:tt) => $target:path;)*) => {
        $($crate::hooks::shims::with_caller!(#[unsafe(no_mangle)] pub fn $name($count) => $target);)*
    };
}
pub(crate) use export_with_caller;

/// A call that is held before it starts: its arguments, which may be changed, and what lies above them on the stack.
#[repr(C)]
pub struct HeldCall {
    pub arguments: [usize; 6],
    /// Once the call has returned, its result.
    pub rax: usize,
    bp: usize,
    /// A word for the hook's own use.
    pub spare: usize,
    return_address: usize,
}

impl HeldCall {
    pub fn caller(&self) -> Caller {
        Caller { sp: &raw const self.return_address as usize, bp: self.bp }
    }

    pub fn seventh_argument(&self) -> usize {
        seamsan_heap::memory::peek(self.caller().sp + 8)
    }
}

/// Makes a [`HeldCall`] on the stack, calls the function in r11 with it, and leaves that one's result in r11 and the
/// arguments in their registers.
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
pub(crate) use hold;

/// Calls the function in r11 with a [`HeldCall`], then jumps to the address that it returns. The callee there sees
/// the program's own return address. Floating-point arguments are not kept.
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
macro_rules! holding {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident => $decide:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            extern "C" fn held(call: &mut $crate::hooks::shims::HeldCall) -> usize {
                let decide: fn(&mut $crate::hooks::shims::HeldCall) -> usize = $decide;
                decide(call)
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                "lea r11, [rip + {}]",
                "jmp {}",
                ".cfi_endproc",
                sym held,
                sym $crate::hooks::shims::hold_then_jump,
            )
        }
    };
}
pub(crate) use holding;

/// As [`holding`] for a function with one argument, which `$decide` is given. It saves fewer registers.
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
pub(crate) use holding_one;

/// Exports each function, as a shim that runs `$before` on the [`HeldCall`] and then jumps to the next definition.
macro_rules! export_before {
    ($($($name:ident)|+ => $before:expr;)*) => {
        $($($crate::hooks::shims::holding!(#[unsafe(no_mangle)] pub fn $name => |call| {
            // This comes first, since it relocates the library if the call is that early.
            let next = $crate::hooks::next::next!($name).address();
            let before: fn(&mut $crate::hooks::shims::HeldCall, &'static str) = $before;
            before(call, stringify!($name));
            next
        });)+)*
    };
}
pub(crate) use export_before;

/// The same, but it calls the next definition, which must take no argument on the stack, and then runs `$after`.
macro_rules! export_around {
    ($($($name:ident)|+ => $before:expr, $after:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            use $crate::hooks::shims::HeldCall;
            extern "C" fn enter(call: &mut HeldCall) -> usize {
                let next = $crate::hooks::next::next!($name).address();
                let before: fn(&mut HeldCall, &'static str) = $before;
                before(call, stringify!($name));
                next
            }
            extern "C" fn leave(call: &mut HeldCall) {
                let after: fn(&mut HeldCall) = $after;
                after(call);
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                "lea r11, [rip + {}]",
                $crate::hooks::shims::hold!(),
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
    )+)*};
}
pub(crate) use export_around;
