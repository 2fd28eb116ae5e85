//! `mlockall` locks the program's mappings and leaves seamsan's out. They would not fit the usual limit, and the kernel
//! puts no guard pages in locked memory.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_heap::layout::EVERYTHING;
use seamsan_platform::identity::Generation;
use seamsan_platform::sys::{self, Errno};
use seamsan_platform::{loader, next, os};

use super::start;

/// The [`Generation`] that asked for future mappings to be locked, or zero. A child does not inherit that.
static LOCKS_FUTURE: AtomicU32 = AtomicU32::new(0);

pub fn locks_new_mappings() -> bool {
    LOCKS_FUTURE.load(Relaxed) != 0 && LOCKS_FUTURE.load(Relaxed) == Generation::current().number()
}

fn lock_all(flags: c_int) -> Result<(), Errno> {
    let when = libc::MCL_CURRENT | libc::MCL_FUTURE;
    if flags & when == 0 || flags & !(when | libc::MCL_ONFAULT) != 0 {
        return Err(libc::EINVAL);
    }
    // SAFETY: locking changes no contents, and the kernel checks the range.
    let lock = |start, length, flags: u32| unsafe { sys::call(libc::SYS_mlock2, [start, length, flags as usize]) };
    // An empty range tells whether the process may lock at all.
    lock(0, 0, 0)?;
    let is_programs = |mapping: &os::Mapping| {
        let start = &mapping.range.start;
        let is_kernels = mapping.name.starts_with(b"[v");
        mapping.permissions[0] == b'r'
            && !is_kernels
            && !EVERYTHING.contains(start)
            && !loader::own_range().contains(start)
    };
    let mappings = if flags & libc::MCL_CURRENT == 0 { Default::default() } else { os::mappings().unwrap_or_default() };
    for os::Mapping { range, .. } in mappings.into_iter().filter(is_programs) {
        // Only the limit fails the first call. The second also fails for pages past the end of a file.
        lock(range.start, range.len(), libc::MLOCK_ONFAULT).inspect_err(|_| _ = munlockall())?;
        if flags & libc::MCL_ONFAULT == 0 {
            let _ = lock(range.start, range.len(), 0);
        }
    }
    LOCKS_FUTURE.store(if flags & libc::MCL_FUTURE == 0 { 0 } else { Generation::current().number() }, Relaxed);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    start::thread().in_checker(|| lock_all(flags)).map_or_else(os::fail, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn munlockall() -> c_int {
    LOCKS_FUTURE.store(0, Relaxed);
    // SAFETY: the program's own call is passed on.
    unsafe { next!(munlockall).call([]) as c_int }
}
