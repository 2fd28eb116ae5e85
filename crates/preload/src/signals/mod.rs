//! Stays first for the signals of a crash, while the program sees and gets the handlers that it installed.

mod delivery;
mod faults;
mod heap_faults;
pub mod mask;
mod stack;

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use seamsan_heap::sys;

pub use faults::report_exit_from_fault;
pub use stack::{is_on_small_stack, with_room};

pub const WATCHED: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];
/// The kernel kills a thread that faults with these blocked, so they never really are.
pub const NEVER_BLOCKED: u64 = bit(libc::SIGSEGV) | bit(libc::SIGBUS);
const SA_RESTORER: c_int = 0x0400_0000;

pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Defines a signal handler that aligns the stack for `$target`, which QEMU's user mode does not always do.
macro_rules! aligned_handler {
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
pub(crate) use aligned_handler;

/// A thread's signal stack and mask, as they are and as the program believes them to be. All zeros is a valid value.
pub struct ThreadSignals {
    pub stack: stack::SignalStack,
    pub mask: mask::BelievedMask,
    /// The `ucontext_t` of the fault that was last passed to the program's handler.
    forwarded: Cell<usize>,
}

impl ThreadSignals {
    pub fn start(&self) {
        self.stack.start();
        // The thread may have inherited a mask, and the C library blocks everything in those that it starts for timers.
        let inherited = change_kernel_mask(libc::SIG_BLOCK, 0);
        self.mask.reset(inherited);
        if inherited & NEVER_BLOCKED != 0 {
            change_kernel_mask(libc::SIG_UNBLOCK, NEVER_BLOCKED);
        }
    }

    /// The program's signal stack, whose address only the kernel may hold.
    pub fn hidden_pointer(&self) -> usize {
        self.stack.of_program().start
    }
}

#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: usize,
    pub flags: c_int,
    pub mask: u64,
}

struct SharedAction {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

static PROGRAM_ACTIONS: [SharedAction; 12] =
    [const { SharedAction { handler: AtomicUsize::new(0), flags: AtomicI32::new(0), mask: AtomicU64::new(0) } }; _];

/// What the program believes to be installed for a watched signal.
pub fn program_action(signal: c_int) -> Action {
    let action = &PROGRAM_ACTIONS[signal as usize];
    Action { handler: action.handler.load(Relaxed), flags: action.flags.load(Relaxed), mask: action.mask.load(Relaxed) }
}

pub fn set_program_action(signal: c_int, action: Action) {
    let shared = &PROGRAM_ACTIONS[signal as usize];
    shared.flags.store(action.flags, Relaxed);
    shared.mask.store(action.mask, Relaxed);
    shared.handler.store(action.handler, Relaxed);
    let never_deferred = if bit(signal) & NEVER_BLOCKED != 0 { libc::SA_NODEFER } else { 0 };
    // The program's handler is called from ours, so ours runs on the stack and with the mask that it asked for.
    let flags = match action.handler {
        // An ignored signal stays ignored across `exec`.
        libc::SIG_IGN if never_deferred == 0 => {
            swap_kernel_action(signal, Some(action));
            return;
        }
        libc::SIG_DFL | libc::SIG_IGN => libc::SA_ONSTACK | libc::SA_RESTART,
        _ => action.flags & (libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER),
    };
    let (handler, mask) = (faults::on_signal as *const () as usize, action.mask & !NEVER_BLOCKED);
    swap_kernel_action(signal, Some(Action { handler, flags: flags | never_deferred | libc::SA_SIGINFO, mask }));
}

pub fn install() {
    for signal in WATCHED {
        set_program_action(signal, swap_kernel_action(signal, None));
    }
}

/// Runs a call that starts a program, with the faults blocked and ignored as this program believes them to be.
pub fn handing_over<T>(start: impl FnOnce() -> T) -> T {
    let is_ignored = |&signal: &c_int| {
        program_action(signal).handler == libc::SIG_IGN
            && swap_kernel_action(signal, None).handler == faults::on_signal as *const () as usize
    };
    let ignore = |signal| (signal, swap_kernel_action(signal, Some(program_action(signal))));
    let replaced = [libc::SIGSEGV, libc::SIGBUS].map(|signal| Some(signal).filter(is_ignored).map(ignore));
    let mask = Some(mask::believed()).filter(|&blocked| blocked != 0).map(|it| change_kernel_mask(libc::SIG_BLOCK, it));
    let result = start();
    mask.map(|mask| change_kernel_mask(libc::SIG_SETMASK, mask));
    replaced.into_iter().flatten().for_each(|(signal, action)| _ = swap_kernel_action(signal, Some(action)));
    result
}

/// Takes the faults back from a handler that was installed by a raw system call.
pub fn reclaim_faults() {
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        let installed = swap_kernel_action(signal, None);
        if installed.handler != faults::on_signal as *const () as usize {
            set_program_action(signal, installed);
        }
    }
    change_kernel_mask(libc::SIG_UNBLOCK, NEVER_BLOCKED);
}

/// Installs an action, if one is given, and returns the one before.
pub fn swap_kernel_action(signal: c_int, action: Option<Action>) -> Action {
    // glibc's own return path, which debuggers and unwinders know.
    static RESTORER: AtomicUsize = AtomicUsize::new(0);
    let raw = |new: Option<&[usize; 4]>| {
        let mut old = [0usize; 4];
        let new = new.map_or(0, |new| new.as_ptr() as usize);
        // SAFETY: both arrays are laid out as the kernel's sigaction: handler, flags, restorer and mask.
        let _ = unsafe { sys::call(libc::SYS_rt_sigaction, [signal as usize, new, old.as_mut_ptr() as usize, 8]) };
        old
    };
    if action.is_some() && RESTORER.load(Relaxed) == 0 {
        crate::hooks::signals::reinstall_through_libc(signal);
        RESTORER.store(raw(None)[2], Relaxed);
    }
    let new = action.map(|Action { handler, flags, mask }| {
        [handler, (flags | SA_RESTORER) as u32 as usize, RESTORER.load(Relaxed), mask as usize]
    });
    let [handler, flags, _, mask] = raw(new.as_ref());
    Action { handler, flags: flags as c_int, mask: mask as u64 }
}

/// Returns the mask before.
pub fn change_kernel_mask(how: c_int, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both pointers are to sets of the size given.
    let _ = unsafe {
        sys::call(libc::SYS_rt_sigprocmask, [how as usize, &raw const mask as usize, &raw mut old as usize, 8])
    };
    old
}
