//! Keeps the heap's own descriptor out of listings of `/proc/self/fd`, by which tests look for descriptors that leak.

use core::ffi::CStr;

use seamsan_heap::guarded;

use super::next::{Next, next};

#[unsafe(no_mangle)]
extern "C" fn readdir(folder: *mut libc::DIR) -> *const libc::dirent {
    next_entry(next!(readdir), folder)
}

#[unsafe(no_mangle)]
extern "C" fn readdir64(folder: *mut libc::DIR) -> *const libc::dirent {
    next_entry(next!(readdir64), folder)
}

fn next_entry(read: &Next, folder: *mut libc::DIR) -> *const libc::dirent {
    // SAFETY: the program's own call is passed on. It returns null or an entry, which is only as long as its name needs.
    unsafe {
        let entry = read.call([folder as usize]) as *const libc::dirent;
        let is_hidden = !entry.is_null()
            && (*entry).d_type == libc::DT_LNK
            && guarded::is_own_descriptor(
                libc::dirfd(folder) as usize,
                CStr::from_ptr((&raw const (*entry).d_name).cast()),
            );
        if is_hidden { next_entry(read, folder) } else { entry }
    }
}
