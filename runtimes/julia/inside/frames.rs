//! Names compiled Julia code, with the function that Julia's own backtraces use.

use alloc::{string::String, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_host::calls::call_address;
use seamsan_host::{ManagedFrame, heap, memory, modules, os, stacks};

use super::{CORE, code, field};

/// In every version, `jl_frame_t` starts with the function's name, the file's name and the line.
const MIN_FRAME_SIZE: usize = 24;
/// The supervisor folds frames of this name.
const UNNAMED: &str = "(generated code)";

static LOOK_UP: AtomicUsize = AtomicUsize::new(0);

pub fn start(code_generator: &modules::Module) {
    LOOK_UP.store(code_generator.export("jl_getFunctionInfo_impl").unwrap_or(0), Relaxed);
}

/// The frames at an address, the inlined ones first. None if the code is not Julia's.
pub fn at(address: usize) -> Option<Vec<ManagedFrame>> {
    let (core, look_up) = (CORE.get()?, LOOK_UP.load(Relaxed));
    let is_julia_code = modules::at(address).map_or_else(|| stacks::is_registered_code(address), code::is_image);
    if look_up == 0 || !is_julia_code || !core.has_started() {
        return None;
    }
    let mut list = 0usize;
    // SAFETY: these are its arguments. It has no safepoint and does not throw, and Julia's crash handler calls it too.
    let count = unsafe { call_address(look_up, [&raw mut list as usize, address, 0, 0]) } as i32;
    let count = usize::try_from(count).unwrap_or(0);
    // The list is a block of this heap, whose size gives that of a frame.
    let frame_size = heap::find(list).and_then(|block| block.size.checked_div(count)).unwrap_or(0);
    let count = if frame_size >= MIN_FRAME_SIZE && frame_size.is_multiple_of(8) { count } else { count.min(1) };
    let describe = |index| {
        let found = list + index * frame_size;
        // SAFETY: Julia allocated both for its caller to free.
        let [function, file] = [0, 1].map(|index| unsafe { take_string(field(found, index)) });
        ManagedFrame { inlined: index + 1 < count, ..frame(&function, &file, field(found, 2) as i32) }
    };
    let frames = (0..count).map(describe).collect();
    // SAFETY: as above.
    unsafe { libc::free(list as *mut _) };
    Some(frames)
}

/// # Safety
/// The string must be null, or the caller's to free.
unsafe fn take_string(address: usize) -> Vec<u8> {
    let text = if address == 0 { Vec::new() } else { memory::string_at(address) };
    // SAFETY: as the caller promised.
    unsafe { libc::free(address as *mut _) };
    text
}

pub fn frame(function: &[u8], file: &[u8], line: i32) -> ManagedFrame {
    let is_wrapper = function.is_empty() || line <= 0 && !file.ends_with(b".jl");
    ManagedFrame {
        language: "julia".into(),
        function: if is_wrapper { UNNAMED.into() } else { String::from_utf8_lossy(function).into_owned() },
        file: (!is_wrapper && !file.is_empty()).then(|| installed_path(file).unwrap_or_else(|| file.to_vec())),
        line: u32::try_from(line).ok().filter(|&line| line > 0),
        ..ManagedFrame::default()
    }
}

/// Base's files have relative names, which could be taken for the user's, and the standard library's have the paths
/// of the machine that built it.
fn installed_path(file: &[u8]) -> Option<Vec<u8>> {
    let installed = |rest: &[&[u8]]| {
        let library = &CORE.get()?.module.path;
        let folder = &library[..library.iter().rposition(|&byte| byte == b'/')?];
        let path = [&[folder, b"/../../share/julia/"], rest].concat().concat();
        os::is_plain_file(&path).then_some(path)
    };
    match position_of(SHARED, file) {
        Some(start) => installed(&[&file[start + SHARED.len()..]]),
        None if !file.starts_with(b"/") => installed(&[b"base/", file]),
        None => None,
    }
}

const SHARED: &[u8] = b"/share/julia/";

fn position_of(part: &[u8], text: &[u8]) -> Option<usize> {
    text.windows(part.len()).rposition(|window| window == part)
}

/// Whether a frame's source comes with Julia, or is not known.
pub fn is_shipped(frame: &ManagedFrame) -> bool {
    frame.file.as_deref().is_none_or(|file| position_of(SHARED, file).is_some())
}
