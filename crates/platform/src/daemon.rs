//! Starts a program that is neither this process's child nor in its session.

use alloc::vec::Vec;

use crate::{os, sys};

const OUTPUT: usize = libc::STDOUT_FILENO as usize;
/// For a kernel that can't close a range. Few programs inherit higher ones.
const CLOSED_ONE_BY_ONE: usize = 1024;

/// Returns what the program writes before it closes its output. It shares only standard error. The process must have one
/// thread, and `environment` must be an array as `execve` takes it.
pub fn start(arguments: &[&[u8]], environment: usize) -> Option<Vec<u8>> {
    let arguments: Vec<_> = arguments.iter().map(|argument| os::terminated(argument)).collect();
    let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr() as usize).chain([0]).collect();
    let (mut ends, mut answer) = ([0i32; 2], Vec::new());
    // SAFETY: each pointer is to what its call expects. The children run nothing but system calls, and the first ends
    // without a signal, so the program does not see it.
    unsafe {
        sys::call(libc::SYS_pipe2, [ends.as_mut_ptr() as usize, 0]).ok()?;
        let [reading, writing] = ends.map(|end| end as usize);
        let child = sys::call(libc::SYS_clone, [0]);
        if child == Ok(0) {
            let _ = sys::call(libc::SYS_setsid, []);
            if sys::call(libc::SYS_clone, [libc::SIGCHLD as usize]) == Ok(0) {
                keep_only_output(writing);
                let _ = sys::call(libc::SYS_execve, [pointers[0], pointers.as_ptr() as usize, environment]);
            }
            os::exit(0);
        }
        let _ = sys::call(libc::SYS_close, [writing]);
        let _ = child.and_then(|child| sys::call(libc::SYS_wait4, [child, 0, libc::__WCLONE as u32 as usize]));
        let mut buffer = [0u8; 256];
        while let Ok(length @ 1..) = sys::call(libc::SYS_read, [reading, buffer.as_mut_ptr() as usize, buffer.len()]) {
            answer.extend(&buffer[..length]);
        }
        let _ = sys::call(libc::SYS_close, [reading]);
    }
    Some(answer)
}

/// # Safety
/// The process must be about to run another program.
unsafe fn keep_only_output(output: usize) {
    // SAFETY: as the caller promised, no descriptor is in use.
    unsafe {
        let _ = sys::call(libc::SYS_dup3, [output, OUTPUT, 0]);
        let _ = sys::call(libc::SYS_close, [libc::STDIN_FILENO as usize]);
        if sys::call(libc::SYS_close_range, [3, u32::MAX as usize, 0]).is_err() {
            (3..CLOSED_ONE_BY_ONE).for_each(|descriptor| _ = sys::call(libc::SYS_close, [descriptor]));
        }
    }
}
