//! Moves a page to another address with `userfaultfd`, which costs far less than freeing it and filling a new one.
//! No fault is handled that way, so nothing but speed is lost when the kernel refuses or the program closes the
//! descriptor.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::{
    AtomicU64, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed, Release},
};

use crate::layout::PAGE;
use crate::sys::{self, Errno};

const UFFD_USER_MODE_ONLY: i32 = 1;
const UFFD_API: usize = 0xAA;
const UFFD_FEATURE_MOVE: usize = 1 << 16;
const UFFDIO_API: usize = 0xC018_AA3F;
const UFFDIO_REGISTER: usize = 0xC020_AA00;
const UFFDIO_REGISTER_MODE_WP: usize = 2;
const UFFDIO_MOVE: usize = 0xC028_AA05;
const UFFDIO_MOVE_MODE_DONTWAKE: usize = 1;

/// The descriptor takes the first free number from one of these on: above those that `select` takes, or else the last
/// that the usual limit allows. No higher, because the kernel's table grows to hold it.
const LOWEST_NUMBERS: [usize; 2] = [libc::FD_SETSIZE, libc::FD_SETSIZE - 1];

/// Zero if there is none.
static DESCRIPTOR: AtomicUsize = AtomicUsize::new(0);
/// See [`identity`]. It stays when the descriptor is given up.
static IDENTITY: AtomicU64 = AtomicU64::new(0);

pub fn descriptor() -> Option<usize> {
    Some(DESCRIPTOR.load(Acquire)).filter(|&number| number != 0)
}

/// Does nothing under a seccomp filter, which may end the process for the attempt.
pub fn open() -> Option<()> {
    // SAFETY: the calls take no memory but the request, and close only what they opened.
    let number = unsafe {
        (sys::call(libc::SYS_prctl, [libc::PR_GET_SECCOMP as usize]) == Ok(0)).then_some(())?;
        let low = sys::call(libc::SYS_userfaultfd, [(libc::O_CLOEXEC | UFFD_USER_MODE_ONLY) as usize]).ok()?;
        let raise = |lowest| sys::call(libc::SYS_fcntl, [low, libc::F_DUPFD_CLOEXEC as usize, lowest]).ok();
        let can_move = control(low, UFFDIO_API, [UFFD_API, UFFD_FEATURE_MOVE, 0]).is_ok();
        let high = can_move.then(|| LOWEST_NUMBERS.into_iter().find_map(raise)).flatten();
        let _ = sys::call(libc::SYS_close, [low]);
        high?
    };
    IDENTITY.store(identity(number, c"")?, Relaxed);
    DESCRIPTOR.store(number, Release);
    Some(())
}

pub fn close() {
    let number = DESCRIPTOR.swap(0, AcqRel);
    if number != 0 && is_own(number) {
        // SAFETY: the descriptor is this module's.
        let _ = unsafe { sys::call(libc::SYS_close, [number]) };
    }
}

/// The program may have closed the descriptor, and given its number to a file.
fn is_own(number: usize) -> bool {
    identity(number, c"") == Some(IDENTITY.load(Relaxed))
}

/// Whether a link in an open folder, such as `/proc/self/fd`, is the heap's own descriptor.
pub fn is_own_descriptor(folder: usize, link: &CStr) -> bool {
    let own = IDENTITY.load(Relaxed);
    let is_candidate =
        || link.to_str().is_ok_and(|name| name.parse().is_ok_and(|number: usize| number >= LOWEST_NUMBERS[1]));
    own != 0 && is_candidate() && identity(folder, link) == Some(own)
}

/// The device and inode of a file in a folder, or with no name, of the descriptor itself.
fn identity(number: usize, name: &CStr) -> Option<u64> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    let arguments = [number, name.as_ptr() as usize, status.as_mut_ptr() as usize, libc::AT_EMPTY_PATH as usize];
    // SAFETY: the kernel fills the structure if the call succeeds.
    let status = unsafe { sys::call(libc::SYS_newfstatat, arguments).map(|_| status.assume_init()) }.ok()?;
    Some(status.st_dev.rotate_left(32) ^ status.st_ino)
}

/// Lets pages move into a range. The mode is that for write protection, which is never applied.
pub fn admit(range: Range<usize>) {
    if let Some(number) = descriptor().filter(|&number| is_own(number)) {
        // SAFETY: the request changes no access and no contents.
        let _ = unsafe { control(number, UFFDIO_REGISTER, [range.start, range.len(), UFFDIO_REGISTER_MODE_WP, 0]) };
    }
}

/// The page stays if it is locked, protected or still shared with a fork, or if `to` was not admitted.
///
/// # Safety
/// The caller must own both pages, and have no more use for what they hold.
pub unsafe fn move_page(from: usize, to: usize) {
    let request = [to, from, PAGE, UFFDIO_MOVE_MODE_DONTWAKE, 0];
    // SAFETY: as the caller promised. Any other kind of file that has taken the number refuses the request.
    let moved = descriptor().map(|number| unsafe { control(number, UFFDIO_MOVE, request) });
    if let Some(Err(libc::EBADF | libc::ENOTTY | libc::EPERM)) = moved {
        close();
    }
}

/// # Safety
/// `fields` must be the structure that the request takes.
unsafe fn control<const N: usize>(number: usize, request: usize, mut fields: [usize; N]) -> Result<(), Errno> {
    // SAFETY: as the caller promised.
    unsafe { sys::call(libc::SYS_ioctl, [number, request, fields.as_mut_ptr() as usize]) }.map(drop)
}
