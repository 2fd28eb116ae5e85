//! A test runner that dies in a test is started again in the same process, so that it can report that test and run the
//! rest. Whoever waits for the process notices nothing.

use alloc::{string::String, vec::Vec};

use seamsan_platform::memory::{self, read_array};
use seamsan_platform::{environment, os, signals, sys};

use crate::thread;
use seamsan_wire::{TEST_VARIABLE, TestEvent, TestHint};

use super::{ask, if_joined, session_if_free};

/// It is copied out of the program's heap, which a dying test may have damaged. Each text is terminated.
pub struct Command {
    directory: Vec<u8>,
    arguments: Vec<Vec<u8>>,
    environment: Vec<Vec<u8>>,
    descriptors: [i32; 4],
    signal_mask: u64,
    outer_test: TestHint,
}

/// `arguments` and `environment` are as for `execve`, and the first argument is the program's path. `descriptors` has
/// four: those that become the standard streams, and one that stays open. Null `arguments` withdraw the command.
pub fn restart_with(directory: usize, arguments: usize, environment: usize, descriptors: usize) {
    let text = |address| os::terminated(&memory::string_at(address));
    if_joined(|session| {
        session.restart = (memory::pointers_at(arguments).count() > 0).then(|| Command {
            directory: text(directory),
            arguments: memory::pointers_at(arguments).map(text).collect(),
            environment: memory::pointers_at(environment).map(text).collect(),
            descriptors: [0, 4, 8, 12].map(|offset| i32::from_ne_bytes(read_array(descriptors + offset))),
            signal_mask: signals::change_kernel_mask(libc::SIG_BLOCK, 0),
            outer_test: environment::value(environment, TEST_VARIABLE),
        });
        Some(())
    });
}

/// To be called last before the process dies. Returns unless it is a test runner that is started again.
/// `how` completes "the process ...".
pub fn restart_tests(how: impl FnOnce() -> String) {
    // The lock keeps another thread from ending the test meanwhile.
    let Some(session) = session_if_free().filter(|session| !session.running.is_empty()) else { return };
    let Some(command) = &session.restart else { return };
    thread::current().in_checker(|| {
        if ask(TestEvent::Dying { how: how(), outer: command.outer_test.clone() }).is_some_and(|yes| !yes.is_empty()) {
            command.run();
        }
    });
}

impl Command {
    fn run(&self) {
        let pointers = |texts: &[Vec<u8>]| texts.iter().map(|text| text.as_ptr() as usize).chain([0]).collect();
        let (arguments, environment): (Vec<_>, Vec<_>) = (pointers(&self.arguments), pointers(&self.environment));
        let [streams @ .., kept] = self.descriptors.map(|descriptor| descriptor as usize);
        let no_timer = [0usize; 4];
        // SAFETY: the texts are terminated, the arrays end in a null pointer, and `no_timer` is laid out as an
        // itimerval. The program never runs again to miss its descriptors.
        unsafe {
            // A test's time limit would outlast `execve`, and its handler would not.
            for timer in [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF] {
                let _ = sys::call(libc::SYS_setitimer, [timer as usize, no_timer.as_ptr() as usize]);
            }
            for (number, stream) in streams.into_iter().enumerate() {
                let _ = sys::call(libc::SYS_dup3, [stream, number, 0]);
            }
            let is_ready = sys::call(libc::SYS_fcntl, [kept, libc::F_SETFD as usize, 0]).is_ok()
                && sys::call(libc::SYS_chdir, [self.directory.as_ptr() as usize]).is_ok();
            if is_ready {
                signals::change_kernel_mask(libc::SIG_SETMASK, self.signal_mask);
                let _ = sys::call(
                    libc::SYS_execve,
                    [arguments[0], arguments.as_ptr() as usize, environment.as_ptr() as usize],
                );
            }
        }
    }
}
