//! For a hunt's test of thread safety: calls of the chosen functions take turns, as under a lock of the program's.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use seamsan_host::calls::HeldCall;
use seamsan_host::hooks::{Callers, Entry, Hook};
use seamsan_host::modules::Module;
use seamsan_host::{os, run, stacks, thread};

const PAUSE_MICROSECONDS: u32 = 50;
/// The thread whose turn it is may be waiting for this one, or have left by an exception. This is about a second.
const MAX_PAUSES: usize = 10_000;

/// The thread whose turn it is, or zero.
static TURN: AtomicUsize = AtomicUsize::new(0);

static IN_TURN: Hook =
    Hook { enter, leave: Some(|_| _ = TURN.compare_exchange(thread::identity(), 0, Release, Relaxed)) };

fn enter(call: &mut HeldCall, function: usize) -> usize {
    let me = thread::identity();
    if TURN.load(Relaxed) == me {
        call.spare = 0;
        return function;
    }
    for _ in (0..MAX_PAUSES).take_while(|_| TURN.compare_exchange(0, me, Acquire, Relaxed).is_err()) {
        os::sleep(PAUSE_MICROSECONDS);
    }
    TURN.store(me, Relaxed);
    function
}

pub fn follow(module: &Module) {
    let is_it = |path: &[u8]| path.rsplit(|&byte| byte == b'/').next() == Some(module.file_name());
    for (_, offset) in run::settings().turns.iter().filter(|(path, _)| is_it(path)) {
        let function = stacks::function_at(module, module.bias + *offset as usize);
        if let Some(entry) =
            function.and_then(|function| Entry::prepare(module, function.start, &IN_TURN, Callers::All))
        {
            // SAFETY: the program has not yet called into the module, and the hook changes nothing of a call.
            unsafe { entry.install(module) };
        }
    }
}
