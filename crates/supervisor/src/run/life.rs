//! What the kernel tells of a process that is not the supervisor's own child.
#![expect(unsafe_code, reason = "nix has no calls for process descriptors")]

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub struct Life {
    pid: u32,
    /// It keeps meaning this process when the id is used again. Kernels before 5.3 give none.
    descriptor: Option<OwnedFd>,
}

/// The fields of /proc/PID/stat, numbered as in its manual.
pub struct Stat(Vec<String>);

impl Stat {
    const STATE: usize = 3;
    pub const GROUP: usize = 5;
    pub const SESSION: usize = 6;
    const USER_TIME: usize = 14;
    const SYSTEM_TIME: usize = 15;
    const THREADS: usize = 20;
    const EXIT_STATUS: usize = 52;

    fn read(folder: impl AsRef<std::path::Path>) -> Option<Self> {
        let line = fs::read(folder.as_ref().join("stat")).ok()?;
        let after_name = line.rsplit(|&byte| byte == b')').next()?;
        Some(Self(String::from_utf8_lossy(after_name).split_whitespace().map(Into::into).collect()))
    }

    pub fn number(&self, field: usize) -> i64 {
        self.0.get(field - Self::STATE).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    fn is_in(&self, states: &str) -> bool {
        self.0.first().is_some_and(|state| states.contains(state.as_str()))
    }

    pub fn ticks(&self) -> i64 {
        self.number(Self::USER_TIME) + self.number(Self::SYSTEM_TIME)
    }
}

fn has_event(descriptor: BorrowedFd, event: PollFlags) -> bool {
    let mut polled = [PollFd::new(descriptor, event)];
    poll(&mut polled, PollTimeout::ZERO).is_ok() && polled[0].revents().is_some_and(|events| events.contains(event))
}

impl Life {
    pub fn of(pid: u32) -> Self {
        // SAFETY: the call takes no pointer, and what it returns is a new descriptor unless it is negative.
        let descriptor = unsafe {
            let number = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (number >= 0).then(|| OwnedFd::from_raw_fd(number as i32))
        };
        Self { pid, descriptor }
    }

    pub fn stat(&self) -> Option<Stat> {
        Stat::read(format!("/proc/{}", self.pid))
    }

    pub fn is_running(&self) -> bool {
        match &self.descriptor {
            Some(descriptor) => !has_event(descriptor.as_fd(), PollFlags::POLLIN),
            None => self.stat().is_some_and(|stat| !stat.is_in("ZX") || stat.number(Stat::THREADS) > 1),
        }
    }

    /// The signal of which a process that has ended died. Once it is reaped, only Linux 6.15 or later still knows.
    pub fn fatal_signal(&self) -> Option<i32> {
        let reaped = || {
            // SAFETY: zeros are valid in the structure, and the request holds its size.
            let info = unsafe {
                let mut info: libc::pidfd_info = std::mem::zeroed();
                info.mask = libc::PIDFD_INFO_EXIT.into();
                (libc::ioctl(self.descriptor.as_ref()?.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) == 0)
                    .then_some(info)?
            };
            (info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
        };
        let unreaped = || self.stat().filter(|stat| stat.is_in("Z")).map(|stat| stat.number(Stat::EXIT_STATUS) as i32);
        ExitStatus::from_raw(reaped().or_else(unreaped).or_else(reaped)?).signal()
    }

    /// Whether any of its threads runs, or waits only for a processor or a disk.
    pub fn is_busy(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        threads.filter_map(|thread| Stat::read(thread.path())).any(|stat| stat.is_in("RD"))
    }

    /// Whether its standard input is a pipe that nobody writes to any more, and not the one that seamsan was given.
    pub fn has_lost_its_input(&self) -> bool {
        let input = format!("/proc/{}/fd/0", self.pid);
        let is_own_pipe = fs::read_link(&input).is_ok_and(|target| {
            target.as_os_str().as_encoded_bytes().starts_with(b"pipe:")
                && fs::read_link("/proc/self/fd/0").ok() != Some(target)
        });
        let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&input);
        is_own_pipe && open().is_ok_and(|pipe| has_event(pipe.as_fd(), PollFlags::POLLHUP))
    }
}
