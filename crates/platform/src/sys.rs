//! System calls that leave `errno` alone, pass through no hook and are no cancellation points.

use core::ops::Range;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use crate::arch::page_size;

pub type Errno = i32;

pub const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
pub const MADV_GUARD_INSTALL: i32 = 102;
pub const MADV_GUARD_REMOVE: i32 = 103;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// Says whether a call with this number and these arguments may be made.
pub type Filter = fn(i64, &[usize]) -> bool;

static FILTER: AtomicPtr<Filter> = AtomicPtr::new(core::ptr::null_mut());

/// From now on a call that the filter does not allow is not made, and fails with `EPERM`.
pub fn set_filter(filter: &'static Filter) {
    FILTER.store(core::ptr::from_ref(filter).cast_mut(), Ordering::Release);
}

/// # Safety
/// The arguments must be what the kernel expects, and the call must not invalidate memory that is still in use.
#[inline]
pub unsafe fn call<const N: usize>(number: i64, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: the pointer is null or came from a static reference. The call is as the caller promised.
    unsafe {
        match FILTER.load(Ordering::Acquire).as_ref() {
            Some(allows) if !allows(number, &arguments) => Err(libc::EPERM),
            _ => call_unfiltered(number, arguments),
        }
    }
}

/// # Safety
/// As for [`call`].
#[inline]
pub unsafe fn call_unfiltered<const N: usize>(number: i64, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: as the caller promised.
    let result = unsafe { crate::arch::system_call(number, arguments) };
    if (-4095..0).contains(&result) { Err(-result as Errno) } else { Ok(result as usize) }
}

#[inline(always)]
pub fn page_floor(address: usize) -> usize {
    address & !(page_size() - 1)
}

#[inline(always)]
pub fn page_ceil(address: usize) -> usize {
    page_floor(address + page_size() - 1)
}

/// Maps fresh memory wherever the kernel likes, and returns its address.
pub fn map(length: usize, protection: i32) -> Result<usize, Errno> {
    // SAFETY: without MAP_FIXED no existing mapping is touched.
    unsafe { call(libc::SYS_mmap, [0, length, protection as usize, ANONYMOUS as usize, !0]) }
}

/// Sleeps while the word has this value, or less long.
pub fn wait_while(word: &AtomicU32, value: u32) {
    // SAFETY: the kernel only reads the word.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, libc::FUTEX_WAIT as usize, value as usize]) };
}

pub fn wake_all(word: &AtomicU32) {
    // SAFETY: the kernel only takes the word's address.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, libc::FUTEX_WAKE as usize, i32::MAX as usize]) };
}

/// Maps fresh memory at exactly this range, unless something is there.
pub fn map_at(range: Range<usize>, protection: i32, flags: i32) -> Result<(), Errno> {
    let flags = ANONYMOUS | libc::MAP_FIXED_NOREPLACE | flags;
    // SAFETY: without MAP_FIXED no existing mapping is touched.
    let start = unsafe { call(libc::SYS_mmap, [range.start, range.len(), protection as usize, flags as usize, !0]) }?;
    if start == range.start {
        return Ok(());
    }
    // SAFETY: kernels before 4.17 take the address as a hint, and have just made this mapping elsewhere.
    unsafe { unmap(start..start + range.len()) };
    Err(libc::EEXIST)
}

pub fn is_mapped(range: Range<usize>) -> bool {
    // SAFETY: with this flag the call changes nothing.
    unsafe { call(libc::SYS_msync, [range.start, range.len(), libc::MS_ASYNC as usize]) != Err(libc::ENOMEM) }
}

/// Replaces pages with fresh ones.
///
/// # Safety
/// The caller must own the range and have no more use for its contents.
pub unsafe fn map_over(range: Range<usize>, protection: i32) -> Result<(), Errno> {
    let flags = ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
    // SAFETY: as the caller promised.
    unsafe { call(libc::SYS_mmap, [range.start, range.len(), protection as usize, flags as usize, !0]) }.map(drop)
}

/// # Safety
/// As for [`map_over`].
pub unsafe fn unmap(range: Range<usize>) {
    // SAFETY: as the caller promised. A failure leaves the pages mapped, which loses only checking.
    let _ = unsafe { call(libc::SYS_munmap, [range.start, range.len()]) };
}

/// # Safety
/// As for [`map_over`], if the advice drops pages.
pub unsafe fn advise(range: Range<usize>, advice: i32) -> Result<(), Errno> {
    // SAFETY: as the caller promised.
    unsafe { call(libc::SYS_madvise, [range.start, range.len(), advice as usize]) }.map(drop)
}

/// Has pages that are about to be used made ready in one call, which costs less than their faults. It may do nothing.
pub fn prepare_to_write(range: Range<usize>) {
    populate(range, libc::MADV_POPULATE_WRITE);
}

pub fn prepare_to_read(range: Range<usize>) {
    populate(range, libc::MADV_POPULATE_READ);
}

fn populate(range: Range<usize>, advice: i32) {
    // SAFETY: this advice changes no contents.
    let _ = unsafe { advise(page_floor(range.start)..page_ceil(range.end), advice) };
}

/// Gives the advice for each start and length, and returns how many bytes took it. It needs Linux 6.15.
///
/// # Safety
/// As for [`advise`].
pub unsafe fn advise_each(ranges: &[[usize; 2]], advice: i32) -> Result<usize, Errno> {
    const PIDFD_SELF_THREAD: isize = -10000;
    let arguments = [PIDFD_SELF_THREAD as usize, ranges.as_ptr() as usize, ranges.len(), advice as usize];
    // SAFETY: each pair is laid out as an `iovec`; the rest is as the caller promised.
    unsafe { call(libc::SYS_process_madvise, arguments) }
}

/// # Safety
/// Nothing may still need the access that this takes away.
pub unsafe fn protect(range: Range<usize>, protection: i32) -> Result<(), Errno> {
    // SAFETY: as the caller promised.
    unsafe { call(libc::SYS_mprotect, [range.start, range.len(), protection as usize]) }.map(drop)
}

/// Moves pages, with their contents, to another range that may be shorter or longer.
///
/// # Safety
/// The caller must own both ranges.
pub unsafe fn move_pages(from: Range<usize>, to: Range<usize>) -> Result<(), Errno> {
    let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
    // SAFETY: as the caller promised.
    unsafe { call(libc::SYS_mremap, [from.start, from.len(), to.len(), flags, to.start]) }.map(drop)
}

/// Whether the kernel has `MADV_GUARD_INSTALL`, which came with Linux 6.13.
pub fn has_guard_advice() -> bool {
    // SAFETY: the range is empty, so only the advice is checked.
    unsafe { advise(0..0, MADV_GUARD_INSTALL) }.is_ok() && !is_emulated()
}

/// Whether an emulator such as QEMU's user mode stands in for the kernel. Those accept any advice.
pub fn is_emulated() -> bool {
    // SAFETY: the range is empty, and there is no such advice.
    unsafe { advise(0..0, i32::MAX) }.is_ok()
}
