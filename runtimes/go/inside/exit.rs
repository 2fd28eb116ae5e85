//! Go ends its process by a system call of its own, which no hook sees. So its orderly exits go through `_exit`.
//!
//! Those of a panic or a fatal signal stay as they are. The runtime is in no state for a check then.

use seamsan_host::run;

use super::arch;
use super::program::Program;

/// The end of `main`, and `os.Exit`. The linker leaves out the second if nothing calls it.
const ORDERLY: [&str; 2] = ["runtime.main", "syscall.Exit"];

pub fn follow(program: &Program) {
    let callers = ORDERLY.into_iter().filter_map(|name| program.function(name));
    let follow = |caller| {
        let (exit, switch) = (program.assembly("runtime.exit")?, program.assembly("runtime.asmcgocall")?);
        // SAFETY: the code takes the same argument, and does not return. Go unwinds no goroutine that is running.
        unsafe { program.redirect(caller, exit.start, &arch::exit_through_c(switch.start)) }
    };
    let failures = callers.filter(|caller| follow(caller.clone()).is_none()).count();
    // A plug-in leaves through its program's runtime.
    if failures > 0 && program.module.index == 0 && run::settings().check_leaks {
        run::unwatched("leaks went unchecked in a Go program: its exit could not be followed");
    }
}
