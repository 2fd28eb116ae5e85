//! The functions that start programs.

use alloc::{format, vec::Vec};
use core::ffi::c_int;

use seamsan_platform::memory::{self, peek, read_array};
use seamsan_platform::{environment, holding, next, os, with_listed_arguments};
use seamsan_process::run::children::Environment;

use super::exporting::export_around;
use super::launch::Launch;
use super::system_calls::{Argument, NO, TEXT, TEXTS, check_call, writes};

/// Exports each function as a check of its arguments, and a jump to its stand-in.
macro_rules! export_checked {
    ($($name:ident $arguments:expr => $target:path;)*) => {$(
        holding!(#[unsafe(no_mangle)] pub fn $name => |call| {
            seamsan_platform::loader::early::relocate_if_early();
            check_call(call, stringify!($name), &const { $arguments });
            $target as *const () as usize
        });
    )*};
}

const SPAWN: [Argument; 6] = [writes(size_of::<libc::pid_t>()), TEXT, NO, NO, TEXTS, TEXTS];

export_checked! {
    execve [TEXT, TEXTS, TEXTS] => on_execve;
    execvpe [TEXT, TEXTS, TEXTS] => on_execvpe;
    fexecve [NO, TEXTS, TEXTS] => on_fexecve;
    execveat [NO, TEXT, TEXTS, TEXTS] => on_execveat;
    execv [TEXT, TEXTS] => on_execv;
    execvp [TEXT, TEXTS] => on_execvp;
    execl [TEXT, TEXT] => on_execl;
    execlp [TEXT, TEXT] => on_execlp;
    execle [TEXT, TEXT] => on_execle;
    posix_spawn SPAWN => on_posix_spawn;
    posix_spawnp SPAWN => on_posix_spawnp;
}

/// `folder` is where relative paths start, or empty for the working directory.
fn in_folder(folder: &[u8], path: Vec<u8>) -> Vec<u8> {
    if folder.is_empty() || path.starts_with(b"/") { path } else { [folder, b"/", &path].concat() }
}

fn descriptor_path(descriptor: c_int) -> Vec<u8> {
    format!("/proc/self/fd/{descriptor}").into_bytes()
}

fn search_path(folder: &[u8], name: usize) -> Option<Vec<u8>> {
    let name = memory::string_at(name);
    if name.contains(&b'/') {
        return Some(in_folder(folder, name));
    }
    let path = environment::variable("PATH").unwrap_or_else(|| b"/bin:/usr/bin".to_vec());
    let candidate =
        |entry: &[u8]| in_folder(folder, [if entry.is_empty() { b"." } else { entry }, b"/", &name].concat());
    path.split(|&byte| byte == b':').map(candidate).find(|candidate| os::is_executable(candidate))
}

pub extern "C" fn on_execve(path: usize, arguments: usize, environment: usize) -> c_int {
    let launch = Launch { path: Some(memory::string_at(path)), arguments, environment };
    // SAFETY: the program's own call is passed on, with an environment that outlives it.
    launch.replace(|new| unsafe { next!(execve).call([path, arguments, new]) })
}

extern "C" fn on_execvpe(name: usize, arguments: usize, environment: usize) -> c_int {
    let launch = Launch { path: search_path(b"", name), arguments, environment };
    // SAFETY: as in `on_execve`.
    launch.replace(|new| unsafe { next!(execvpe).call([name, arguments, new]) })
}

extern "C" fn on_fexecve(file: c_int, arguments: usize, environment: usize) -> c_int {
    let launch = Launch { path: Some(descriptor_path(file)), arguments, environment };
    // SAFETY: as in `on_execve`.
    launch.replace(|new| unsafe { next!(fexecve).call([file as usize, arguments, new]) })
}

pub extern "C" fn on_execveat(folder: c_int, name: usize, arguments: usize, environment: usize, flags: usize) -> c_int {
    let path = match memory::string_at(name) {
        path if folder == libc::AT_FDCWD => path,
        path if path.is_empty() => descriptor_path(folder),
        path => in_folder(&descriptor_path(folder), path),
    };
    let number = libc::SYS_execveat as usize;
    let launch = Launch { path: Some(path), arguments, environment };
    // SAFETY: as in `on_execve`. The C library has had a function for this call only since 2.34.
    launch.replace(|new| unsafe { next!(syscall).call([number, folder as usize, name, arguments, new, flags]) })
}

extern "C" fn on_execv(path: usize, arguments: usize) -> c_int {
    on_execve(path, arguments, environment::current())
}

extern "C" fn on_execvp(name: usize, arguments: usize) -> c_int {
    on_execvpe(name, arguments, environment::current())
}

extern "C" fn execve_listed(path: usize, arguments: usize) -> c_int {
    let after_list = arguments + (memory::pointers_at(arguments).count() + 1) * 8;
    on_execve(path, arguments, peek(after_list))
}

with_listed_arguments!(fn on_execl => on_execv);
with_listed_arguments!(fn on_execlp => on_execvp);
with_listed_arguments!(fn on_execle => execve_listed);

/// The folder in which a spawn's actions leave the child, or nothing if they stay in this one.
fn folder_after(actions: usize) -> Vec<u8> {
    // As in glibc's `struct __spawn_action`: a tag, and eight bytes on its operands.
    const ACTION_SIZE: usize = 32;
    const DUP2: c_int = 1;
    const OPEN: c_int = 2;
    const CHDIR: c_int = 3;
    const FCHDIR: c_int = 4;
    let number = |address| c_int::from_ne_bytes(read_array(address));
    let (mut folder, mut opened) = (Vec::new(), Vec::<(c_int, Vec<u8>)>::new());
    for index in 0..if actions == 0 { 0 } else { number(actions + 4) as usize } {
        let action = peek(actions + 8) + index * ACTION_SIZE;
        let (descriptor, text_at) = (number(action + 8), |offset| memory::string_at(peek(action + offset)));
        let its_path = || {
            let known = opened.iter().rfind(|(number, _)| *number == descriptor);
            known.map_or_else(|| descriptor_path(descriptor), |(_, path)| path.clone())
        };
        match number(action) {
            DUP2 => opened.push((number(action + 12), its_path())),
            OPEN => opened.push((descriptor, in_folder(&folder, text_at(16)))),
            CHDIR => folder = in_folder(&folder, text_at(8)),
            FCHDIR => folder = its_path(),
            _ => {}
        }
    }
    folder
}

macro_rules! spawners {
    ($($hook:ident for $name:ident finds $find:expr;)*) => {$(
        extern "C" fn $hook(
            pid: *mut c_int, path: usize, actions: usize, options: usize, arguments: usize, environment: usize,
        ) -> c_int {
            let launch = Launch { path: $find(&folder_after(actions), path), arguments, environment };
            // SAFETY: as in `on_execve`. The program passes null or a place for the child's id.
            launch.spawn(|new, child| unsafe {
                let result = next!($name).call([&raw mut *child as usize, path, actions, options, arguments, new]);
                if let Some(pid) = pid.as_mut().filter(|_| result as c_int == 0) { *pid = *child; }
                result
            })
        }
    )*};
}

spawners! {
    on_posix_spawn for posix_spawn finds |folder: &[u8], path| Some(in_folder(folder, memory::string_at(path)));
    on_posix_spawnp for posix_spawnp finds search_path;
}

/// Neither `system` nor `popen` has this argument, so its place keeps the environment that was made for the call.
const LENT: usize = 5;

export_around! {
    // These start the shell from inside the C library, with the process's own environment.
    system | popen => |call, name| {
        check_call(call, name, &[TEXT]);
        let launch = Launch { path: Some(b"/bin/sh".to_vec()), arguments: 0, environment: environment::current() };
        call.spare = launch.environment;
        call.arguments[LENT] = launch.announce(false).environment.map_or(0, Environment::leak);
        if call.arguments[LENT] != 0 {
            // SAFETY: programs may replace `environ`, and this array is never freed.
            unsafe { environment::environ = call.arguments[LENT] };
        }
    }, |call| {
        if call.arguments[LENT] != 0 && call.arguments[LENT] == environment::current() {
            // SAFETY: this is the array that it held before, and no other thread has changed it since.
            unsafe { environment::environ = call.spare };
        }
    };
}
