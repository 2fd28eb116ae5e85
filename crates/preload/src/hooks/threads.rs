//! Sets a new thread up before its routine starts. It gets a signal stack, without which an overflow of its own could
//! not be reported. And it inherits its creator's mask whole, and then unblocks the faults again.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use seamsan_checks::signals::mask;
use seamsan_heap::layout::page_size;
use seamsan_platform::signals::change_kernel_mask;
use seamsan_platform::{holding, next, sys};
use seamsan_process::run;
use seamsan_wire::counter;

use super::start;

/// What a new thread takes over. It has a page of its own, where a leak scan finds the argument.
#[derive(Default)]
struct Inheritance {
    routine: usize,
    argument: usize,
}

/// The address of such a page, or zero. To map and unmap one takes half as long as a thread's start.
static SPARE_PAGE: AtomicUsize = AtomicUsize::new(0);

fn take_page() -> Option<usize> {
    match SPARE_PAGE.swap(0, AcqRel) {
        0 => sys::map(page_size(), sys::READ_WRITE).ok(),
        page => Some(page),
    }
}

/// # Safety
/// The page must be from [`take_page`], and no longer in use.
unsafe fn release(page: usize) {
    // SAFETY: as the caller promised. A spare page is not in use either.
    unsafe {
        (page as *mut Inheritance).write(Inheritance::default());
        if let spare @ 1.. = SPARE_PAGE.swap(page, AcqRel) {
            sys::unmap(spare..spare + page_size());
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(thread: usize, attributes: usize, routine: usize, argument: usize) -> c_int {
    run::count(counter::THREADED, 1);
    // SAFETY: only a thread that was created uses the page. The program's own call is passed on.
    unsafe {
        let Some(page) = take_page() else {
            return next!(pthread_create).call([thread, attributes, routine, argument]) as c_int;
        };
        (page as *mut Inheritance).write(Inheritance { routine, argument });
        let mask = change_kernel_mask(libc::SIG_BLOCK, mask::believed());
        let result = next!(pthread_create).call([thread, attributes, start_heir as *const () as usize, page]) as c_int;
        change_kernel_mask(libc::SIG_SETMASK, mask);
        if result != 0 {
            release(page);
        }
        result
    }
}

holding!(fn start_heir => |call| {
    let page = call.arguments[0];
    // SAFETY: `pthread_create` filled the page, and left it to this thread.
    let Inheritance { routine, argument } = unsafe { (page as *const Inheritance).read() };
    call.arguments[0] = argument;
    start::thread().argument.set(argument);
    // SAFETY: as above.
    unsafe { release(page) };
    routine
});
