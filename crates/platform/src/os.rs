//! Safe forms of the system calls that the library makes. None changes `errno` or is a cancellation point.

use alloc::{vec, vec::Vec};
use core::ffi::CStr;
use core::ops::Range;
use core::time::Duration;

pub use crate::identity::{pid, tid};
use crate::sys::{self, Errno, page_ceil, page_floor};

/// Stands for the working directory.
const HERE: usize = libc::AT_FDCWD as usize;

/// Sends a signal to a thread of this process. Signal 0 only asks whether it exists.
pub fn signal_thread(tid: u32, signal: i32) -> Result<(), Errno> {
    // SAFETY: the call takes no pointer.
    unsafe { sys::call(libc::SYS_tgkill, [pid() as usize, tid as usize, signal as usize]) }.map(drop)
}

/// Whether a thread that /proc lists belongs to an emulator and not to the program. It blocks every real-time signal,
/// while the C library keeps two open in each of the program's.
pub fn is_emulators_thread(tid: u32) -> bool {
    const REAL_TIME: u64 = !0 << 33;
    let blocked = || {
        let status = read_file(alloc::format!("/proc/self/task/{tid}/status").as_bytes()).ok()?;
        let mask = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"SigBlk:"))?;
        u64::from_str_radix(str::from_utf8(mask).ok()?.trim(), 16).ok()
    };
    sys::is_emulated() && blocked().is_some_and(|mask| mask & REAL_TIME == REAL_TIME)
}

/// Whether a debugger is attached to this thread.
pub fn is_traced() -> bool {
    let status = read_file(b"/proc/thread-self/status").unwrap_or_default();
    let tracer = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"TracerPid:"));
    tracer.is_some_and(|tracer| tracer.trim_ascii() != b"0")
}

/// As by `ulimit -v`.
pub fn are_addresses_limited() -> bool {
    let mut limits = [libc::RLIM_INFINITY; 2];
    // SAFETY: the array is laid out as an `rlimit`.
    let _ = unsafe { sys::call(libc::SYS_prlimit64, [0, libc::RLIMIT_AS as usize, 0, limits.as_mut_ptr() as usize]) };
    limits[0] != libc::RLIM_INFINITY
}

pub fn exit(status: i32) -> ! {
    loop {
        // SAFETY: the process ends.
        let _ = unsafe { sys::call_unfiltered(libc::SYS_exit_group, [status as usize]) };
    }
}

/// The process dies of the signal once its handler returns, or of a seccomp filter that forbids this.
pub fn raise_with_default_action(signal: i32) {
    let (signal, default_action) = (signal as usize, [0usize; 4]);
    // SAFETY: the array is laid out as the kernel's sigaction.
    unsafe {
        let _ = sys::call_unfiltered(libc::SYS_rt_sigaction, [signal, default_action.as_ptr() as usize, 0, 8]);
        let _ = sys::call_unfiltered(libc::SYS_tgkill, [pid() as usize, tid() as usize, signal]);
    }
}

/// Has a signal sent to this process after a while. Returns whether it will be.
pub fn signal_later(signal: i32, delay: Duration) -> bool {
    let (mut event, mut timer) = ([0i32; 16], 0usize);
    (event[2], event[3]) = (signal, libc::SIGEV_SIGNAL);
    let times = [0, 0, delay.as_secs() as usize, delay.subsec_nanos() as usize];
    // SAFETY: the arrays are laid out as a `sigevent` and an `itimerspec`, and the first call stores an id.
    unsafe {
        let clock = libc::CLOCK_MONOTONIC as usize;
        sys::call(libc::SYS_timer_create, [clock, event.as_ptr() as usize, &raw mut timer as usize]).is_ok()
            && sys::call(libc::SYS_timer_settime, [timer, 0, times.as_ptr() as usize, 0]).is_ok()
    }
}

pub fn sleep(microseconds: u32) {
    let time = [microseconds as usize / 1_000_000, microseconds as usize % 1_000_000 * 1000];
    // SAFETY: `time` is laid out as a timespec.
    if unsafe { sys::call(libc::SYS_nanosleep, [time.as_ptr() as usize]) } == Err(libc::EPERM) {
        // A seccomp filter forbids sleeping. A pause takes from 5 to 50 nanoseconds.
        (0..u64::from(microseconds) * 100).for_each(|_| core::hint::spin_loop());
    }
}

/// The time since some moment in the past.
pub fn now() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in the structure. Another library's wrapper might allocate, or fake the time.
    unsafe { crate::original!(clock_gettime).call([libc::CLOCK_MONOTONIC as usize, &raw mut time as usize]) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn write_error(text: &[u8]) {
    // SAFETY: the kernel only reads the slice.
    let _ = unsafe { sys::call(libc::SYS_write, [2, text.as_ptr() as usize, text.len()]) };
}

pub fn set_errno(value: i32) {
    // SAFETY: the C library gives each thread a valid location.
    unsafe { *libc::__errno_location() = value };
}

/// What a C function returns when it fails for this reason.
pub fn fail(errno: Errno) -> i32 {
    set_errno(errno);
    -1
}

/// Runs code that may change `errno`, which the program must not notice.
pub fn keeping_errno<T>(run: impl FnOnce() -> T) -> T {
    // SAFETY: as in `set_errno`.
    let errno = unsafe { *libc::__errno_location() };
    let result = run();
    set_errno(errno);
    result
}

pub fn terminated(text: &[u8]) -> Vec<u8> {
    [text, b"\0"].concat()
}

/// A path that the supervisor can open, whatever this process's working directory and descriptors are.
pub fn absolute(path: &[u8]) -> Vec<u8> {
    match path.strip_prefix(b"/proc/self/") {
        Some(rest) => [alloc::format!("/proc/{}/", pid()).as_bytes(), rest].concat(),
        None if path.starts_with(b"/") => path.to_vec(),
        None => [&read_link(c"/proc/self/cwd"), &b"/"[..], path].concat(),
    }
}

pub fn read_link(path: &CStr) -> Vec<u8> {
    let mut target = vec![0; libc::PATH_MAX as usize];
    // SAFETY: the kernel writes at most the buffer's length.
    let length = unsafe {
        sys::call(libc::SYS_readlinkat, [HERE, path.as_ptr() as usize, target.as_mut_ptr() as usize, target.len()])
    };
    target[..length.unwrap_or(0)].to_vec()
}

pub fn is_executable(path: &[u8]) -> bool {
    // SAFETY: the path is terminated.
    let access =
        unsafe { sys::call(libc::SYS_faccessat, [HERE, terminated(path).as_ptr() as usize, libc::X_OK as usize]) };
    // A seccomp filter may forbid the question.
    matches!(access, Ok(_) | Err(libc::EPERM))
}

/// A descriptor that is closed when it is dropped, and on `exec`.
pub struct Descriptor(usize);

impl Descriptor {
    pub fn open(path: &[u8], flags: i32) -> Result<Self, Errno> {
        let flags = (flags | libc::O_CLOEXEC) as usize;
        // SAFETY: the path is terminated.
        unsafe { sys::call(libc::SYS_openat, [HERE, terminated(path).as_ptr() as usize, flags]) }.map(Self)
    }

    /// Connects to the Unix socket at a path.
    pub fn connect(path: &[u8]) -> Result<Self, Errno> {
        let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize;
        // SAFETY: the call takes no pointer.
        let socket = Self(unsafe { sys::call(libc::SYS_socket, [libc::AF_UNIX as usize, kind]) }?);
        let address = [&(libc::AF_UNIX as u16).to_ne_bytes(), path, b"\0"].concat();
        // SAFETY: the address is laid out as a sockaddr_un of this length.
        retrying(|| unsafe { sys::call(libc::SYS_connect, [socket.0, address.as_ptr() as usize, address.len()]) })?;
        Ok(socket)
    }

    /// Returns how much was sent. A closed socket raises no signal.
    pub fn send(&self, bytes: &[u8]) -> Result<usize, Errno> {
        let arguments = [self.0, bytes.as_ptr() as usize, bytes.len(), libc::MSG_NOSIGNAL as usize];
        // SAFETY: the kernel only reads the slice.
        retrying(|| unsafe { sys::call(libc::SYS_sendto, arguments) })
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize, Errno> {
        // SAFETY: the call writes at most the buffer's length.
        unsafe { self.fill(libc::SYS_read, buffer, 0) }
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: usize) -> Result<usize, Errno> {
        // SAFETY: as in `read`.
        unsafe { self.fill(libc::SYS_pread64, buffer, offset) }
    }

    /// For a `pagemap` of /proc: the first page of a range that is present or swapped, or else the range's end.
    /// It fails before Linux 6.7.
    pub fn first_used_page(&self, pages: core::ops::Range<usize>) -> Result<usize, Errno> {
        const PAGEMAP_SCAN: usize = 0xC060_6610;
        const PRESENT_OR_SWAPPED: usize = 0b11 << 3;
        let mut region = [0usize; 3];
        // A `pm_scan_arg`, which asks for one region of one page.
        let (size, found) = (size_of::<[usize; 12]>(), region.as_mut_ptr() as usize);
        let mut request =
            [size, 0, pages.start, pages.end, 0, found, 1, 1, 0, 0, PRESENT_OR_SWAPPED, PRESENT_OR_SWAPPED];
        // SAFETY: the kernel writes only to the request and to the region.
        let count = unsafe { sys::call(libc::SYS_ioctl, [self.0, PAGEMAP_SCAN, request.as_mut_ptr() as usize])? };
        Ok(if count == 0 { pages.end } else { region[0] })
    }

    /// # Safety
    /// The call must take a descriptor, a buffer and its length, and write to nothing else.
    unsafe fn fill(&self, call: i64, buffer: &mut [u8], offset: usize) -> Result<usize, Errno> {
        // SAFETY: as the caller promised.
        retrying(|| unsafe { sys::call(call, [self.0, buffer.as_mut_ptr() as usize, buffer.len(), offset]) })
    }

    /// Maps the start of the file to be read, and returns the address.
    pub fn map(&self, length: usize) -> Result<usize, Errno> {
        let (protection, flags) = (libc::PROT_READ as usize, libc::MAP_PRIVATE as usize);
        // SAFETY: the kernel chooses the address.
        unsafe { sys::call(libc::SYS_mmap, [0, length, protection, flags, self.0]) }
    }

    /// Maps a part of the file to be run. The kernel refuses that before it unmaps anything.
    ///
    /// # Safety
    /// As for [`sys::map_over`].
    pub unsafe fn map_code_over(&self, pages: Range<usize>, offset: usize) -> Result<(), Errno> {
        let (protection, flags) =
            ((libc::PROT_READ | libc::PROT_EXEC) as usize, (libc::MAP_PRIVATE | libc::MAP_FIXED) as usize);
        // SAFETY: as the caller promised.
        unsafe { sys::call(libc::SYS_mmap, [pages.start, pages.len(), protection, flags, self.0, offset]) }.map(drop)
    }

    /// Maps the start of the file for good, shared with other processes, and returns the address.
    pub fn share(&self, length: usize) -> Result<usize, Errno> {
        // SAFETY: the kernel chooses the address.
        unsafe { sys::call(libc::SYS_mmap, [0, length, sys::READ_WRITE as usize, libc::MAP_SHARED as usize, self.0]) }
    }
}

/// Reads until nothing is left.
fn drain(mut read: impl FnMut(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let (mut contents, mut buffer) = (Vec::new(), vec![0; 16 << 10]);
    loop {
        match read(&mut buffer)? {
            0 => return Ok(contents),
            length => contents.extend_from_slice(&buffer[..length]),
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { sys::call(libc::SYS_close, [self.0]) };
    }
}

fn retrying(mut call: impl FnMut() -> Result<usize, Errno>) -> Result<usize, Errno> {
    loop {
        match call() {
            Err(libc::EINTR) => {}
            result => return result,
        }
    }
}

pub fn read_file(path: &[u8]) -> Result<Vec<u8>, Errno> {
    let file = Descriptor::open(path, libc::O_RDONLY)?;
    drain(|buffer| file.read(buffer))
}

/// False for a pipe, a device or a folder.
pub fn is_plain_file(path: &[u8]) -> bool {
    status_of(&terminated(path)).is_some_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG)
}

/// False also where /proc can't be read.
pub fn has_other_threads() -> bool {
    // A folder has two links, and one for each folder in it.
    status_of(b"/proc/self/task\0").is_some_and(|status| status.st_nlink > 3)
}

/// The name must be terminated.
fn status_of(name: &[u8]) -> Option<libc::stat> {
    // SAFETY: zeros are a valid `stat`, which the kernel fills in. The name is terminated.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        sys::call(libc::SYS_newfstatat, [HERE, name.as_ptr() as usize, &raw mut status as usize, 0])
            .ok()
            .map(|_| status)
    }
}

/// The names in a folder.
pub fn list_folder(path: &[u8]) -> Result<Vec<Vec<u8>>, Errno> {
    let folder = Descriptor::open(path, libc::O_DIRECTORY)?;
    // SAFETY: the call writes at most the buffer's length.
    let entries = drain(|buffer| unsafe { folder.fill(libc::SYS_getdents64, buffer, 0) })?;
    let (mut rest, mut names) = (&entries[..], Vec::new());
    // Each entry has its length at byte 16 and its name at byte 19.
    while let Some(&[low, high]) = rest.get(16..18) {
        names.extend(CStr::from_bytes_until_nul(&rest[19..]).map(|name| name.to_bytes().to_vec()));
        rest = &rest[usize::from(u16::from_ne_bytes([low, high]))..];
    }
    Ok(names)
}

/// A line of /proc/self/maps.
pub struct Mapping {
    pub range: Range<usize>,
    pub permissions: [u8; 4],
    pub name: Vec<u8>,
}

pub fn mappings() -> Result<Vec<Mapping>, Errno> {
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        Some(Mapping {
            range: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
            permissions: fields.next()?.try_into().ok()?,
            name: fields.nth(3).unwrap_or_default().trim_ascii().to_vec(),
        })
    };
    // The first is empty once the main thread has exited. The second is the emulator's own under QEMU.
    let mut text = read_file(b"/proc/self/maps")?;
    if text.is_empty() {
        text = read_file(b"/proc/thread-self/maps")?;
    }
    Ok(text.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

/// Makes the pages of a range writable while `write` runs, then gives them `protection`.
///
/// # Safety
/// `protection` must be what the pages had.
pub unsafe fn unprotected(range: Range<usize>, protection: i32, write: impl FnOnce()) -> bool {
    let pages = page_floor(range.start)..page_ceil(range.end);
    // SAFETY: access is only added, and then put back as the caller says it was.
    unsafe {
        let opened = sys::protect(pages.clone(), protection | libc::PROT_WRITE).is_ok();
        if opened {
            write();
            let _ = sys::protect(pages, protection);
        }
        opened
    }
}
