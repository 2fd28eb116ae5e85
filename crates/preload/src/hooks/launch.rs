//! Each program is announced before it starts, so that the supervisor can list those that it can't watch, and gets an
//! environment that fits.

use alloc::vec::Vec;
use core::ffi::c_int;

use seamsan_checks::{life, signals};
use seamsan_platform::{environment, memory, os, seccomp};
use seamsan_process::run::children::{Environment, names_other_run};
use seamsan_process::{modules, run};
use seamsan_wire::{Message, ProcessEvent, Reply, counter};

use super::{children, start};

pub struct Launch {
    /// None if the program can't be found.
    pub path: Option<Vec<u8>>,
    pub arguments: usize,
    pub environment: usize,
}

pub struct Announced {
    /// None if the program's own is right as it is.
    pub environment: Option<Environment>,
    /// Whether the supervisor expects to hear from the program.
    is_expected: bool,
}

impl Launch {
    /// `start` makes the call with the environment that it is given, and returns only if that fails.
    pub fn replace(self, start: impl FnOnce(usize) -> usize) -> c_int {
        let (Announced { environment, .. }, original) = (self.announce(true), self.environment);
        // After `vfork`, what is still allocated here would stay so in the parent.
        drop(self);
        let result = signals::handing_over(|| start(environment.as_ref().map_or(original, Environment::address)));
        run::ask(&Message::ExecFailed);
        result as c_int
    }

    /// `start` also takes a place for the child's id, and returns zero if there is a child.
    pub fn spawn(self, start: impl FnOnce(usize, &mut c_int) -> usize) -> c_int {
        let (announced, mut child) = (self.announce(false), 0);
        let environment = announced.environment.as_ref().map_or(self.environment, Environment::address);
        let result = signals::handing_over(|| start(environment, &mut child)) as c_int;
        if let Some(path) = self.path.filter(|_| result == 0 && announced.is_expected) {
            children::tell(child, ProcessEvent::Spawned(os::absolute(&path)));
        }
        result
    }

    pub fn announce(&self, replaces: bool) -> Announced {
        let environment = |is_watched| Environment::for_child(self.environment, is_watched);
        let Some(path) = self.path.as_deref().filter(|path| os::is_executable(path)) else {
            return Announced { environment: environment(true), is_expected: false };
        };
        if self.only_inspects(path) {
            return Announced { environment: environment(false), is_expected: false };
        }
        if life::owns_memory() {
            start::thread().count_blocks();
        }
        // A program that joins another run never reports to this one.
        let is_ours = !names_other_run(self.environment);
        let (hindrance, replaces) = (hindrance().map(Into::into), replaces && is_ours);
        let reply = run::ask(&Message::Exec { program: os::absolute(path), replaces, hindrance });
        if reply.is_none() {
            run::count(counter::UNREACHABLE_PROGRAMS, 1);
        }
        let is_watched = matches!(reply, Some(Reply::Preload(true)));
        Announced { environment: environment(is_watched), is_expected: is_watched && is_ours }
    }

    /// Whether the loader is only to say something about a program, as for `ldd`, and to run none of its code.
    fn only_inspects(&self, path: &[u8]) -> bool {
        const QUESTIONS: [&[u8]; 4] = [b"--verify", b"--list", b"--version", b"--help"];
        let name = modules::file_name(path);
        let is_question = |word: Vec<u8>| QUESTIONS.iter().any(|question| word.starts_with(question));
        environment::value(self.environment, "LD_TRACE_LOADED_OBJECTS").is_some()
            || (name.starts_with(b"ld-linux") || name == b"ld.so")
                && memory::pointers_at(self.arguments).nth(1).map(memory::string_at).is_some_and(is_question)
    }
}

fn hindrance() -> Option<&'static str> {
    if seccomp::would_kill_library() {
        return Some("it inherits a seccomp filter that forbids system calls which seamsan needs");
    }
    (!run::is_open_to_children()).then_some("it can't open seamsan's files, as after a change of user or root")
}
