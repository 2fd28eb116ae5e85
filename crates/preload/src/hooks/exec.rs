//! The functions that start programs. Each program is announced, so that the supervisor can list those that it
//! can't watch, and gets an environment that fits.

use alloc::{format, vec::Vec};
use core::ffi::c_int;

use seamsan_wire::{Message, Reply, counter};

use super::environment::{self, Environment};
use super::next::next;
use super::shims::export_before;
use crate::{os, process, supervisor, thread};

/// Runs `start` with the environment that the program at `path` should get.
fn launch(path: Option<Vec<u8>>, replaces: bool, original: usize, start: impl FnOnce(usize) -> usize) -> c_int {
    let Some(path) = path.filter(|path| os::is_executable(path)) else {
        return start(Environment::for_child(original, true).as_ref().map_or(original, Environment::address)) as c_int;
    };
    if process::owns_memory() {
        thread::current().count_blocks();
    }
    let reply = supervisor::ask(&Message::Exec { program: os::absolute(&path), replaces });
    if reply.is_none() {
        supervisor::count(counter::UNREACHABLE_PROGRAMS, 1);
    }
    let environment = Environment::for_child(original, matches!(reply, Some(Reply::Preload(true))));
    // After `vfork`, what is still allocated here would stay so in the parent.
    drop(path);
    let result = start(environment.as_ref().map_or(original, Environment::address));
    if replaces {
        supervisor::ask(&Message::ExecFailed);
    }
    result as c_int
}

fn search_path(name: usize) -> Option<Vec<u8>> {
    let name = os::string_at(name);
    if name.contains(&b'/') {
        return Some(name);
    }
    let path = environment::value(environment::current(), "PATH").unwrap_or_else(|| b"/bin:/usr/bin".to_vec());
    let candidate = |folder: &[u8]| [if folder.is_empty() { b"." } else { folder }, b"/", &name].concat();
    path.split(|&byte| byte == b':').map(candidate).find(|candidate| os::is_executable(candidate))
}

#[unsafe(no_mangle)]
extern "C" fn execve(path: usize, arguments: usize, original: usize) -> c_int {
    // SAFETY: the program's own call is passed on, with an environment that outlives it.
    launch(Some(os::string_at(path)), true, original, |new| unsafe { next!(execve).call([path, arguments, new]) })
}

#[unsafe(no_mangle)]
extern "C" fn execvpe(name: usize, arguments: usize, original: usize) -> c_int {
    // SAFETY: as in `execve`.
    launch(search_path(name), true, original, |new| unsafe { next!(execvpe).call([name, arguments, new]) })
}

#[unsafe(no_mangle)]
extern "C" fn fexecve(file: c_int, arguments: usize, original: usize) -> c_int {
    let path = format!("/proc/self/fd/{file}").into_bytes();
    // SAFETY: as in `execve`.
    launch(Some(path), true, original, |new| unsafe { next!(fexecve).call([file as usize, arguments, new]) })
}

#[unsafe(no_mangle)]
extern "C" fn execv(path: usize, arguments: usize) -> c_int {
    execve(path, arguments, environment::current())
}

#[unsafe(no_mangle)]
extern "C" fn execvp(name: usize, arguments: usize) -> c_int {
    execvpe(name, arguments, environment::current())
}

extern "C" fn execve_listed(path: usize, arguments: usize) -> c_int {
    let after_list = arguments + (os::pointers_at(arguments).count() + 1) * 8;
    execve(path, arguments, seamsan_heap::memory::peek(after_list))
}

/// The forms that take a list. Pushing its first five items in front of the rest makes it an array.
macro_rules! listed {
    ($($name:ident => $target:path;)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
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
    )*};
}

listed! {
    execl => execv;
    execlp => execvp;
    execle => execve_listed;
}

macro_rules! spawners {
    ($($name:ident finds $find:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(pid: usize, path: usize, actions: usize, options: usize, arguments: usize, original: usize) -> c_int {
            // SAFETY: as in `execve`.
            let spawn = |new| unsafe { next!($name).call([pid, path, actions, options, arguments, new]) };
            launch($find(path), false, original, spawn)
        }
    )*};
}

spawners! {
    posix_spawn finds |path| Some(os::string_at(path));
    posix_spawnp finds search_path;
}

export_before! {
    // These start the shell from inside the C library, with the process's own environment.
    system | popen => |_, _| {
        if let Some(new) = Environment::for_child(environment::current(), true) {
            // SAFETY: programs may replace `environ`, and this array is never freed.
            unsafe { environment::environ = new.address() };
            core::mem::forget(new);
        }
    };
}
