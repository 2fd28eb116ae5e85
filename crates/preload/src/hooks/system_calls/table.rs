//! The system calls that take pointers. Each row has the arguments, the functions that take them, the numbers by which
//! `syscall` does, and behind a bar those that only x86-64 has. Calls that the C library answers from the vDSO are left
//! out, as are most that only name pages.

use core::ffi::c_int;

use super::arguments::Argument::{self, Depends, Descriptors, Messages, Probed, Vectors};
use super::arguments::Size::{Behind, Items, Length};
use super::arguments::{Call, NO, TEXT, TEXTS, from, into, reads, writes};
use super::check_call;
use crate::hooks::exporting::export_before;

macro_rules! table {
    ($($arguments:expr => $($name:ident)* $(/ $($number:ident)+)? $(| $($old:ident)+)?;)*) => {
        $($(export_before! { $name => |call, name| check_call(call, name, const { &$arguments }); })*)*

        /// The functions' names, each followed by a space.
        pub const NAMES: &str = concat!($($(stringify!($name), " ",)*)*);

        pub fn by_number(number: i64) -> Option<(&'static str, &'static [Argument])> {
            match number {
                $($($(libc::$number => Some((stringify!($number), const { &$arguments })),)+)?)*
                $($($(#[cfg(target_arch = "x86_64")] libc::$old => Some((stringify!($old), const { &$arguments })),)+)?)*
                _ => None,
            }
        }
    };
}

const INT: usize = size_of::<c_int>();
const OFFSET: Argument = writes(size_of::<libc::off_t>());
const TIME: usize = size_of::<libc::timespec>();
const TIMES: usize = 2 * TIME;
const LIMIT: usize = size_of::<libc::rlimit>();
/// The kernel's set is the first word of the C library's.
const SIGNALS: Argument = reads(8);
const STAT: Argument = writes(size_of::<libc::stat>());
const STATFS: Argument = writes(size_of::<libc::statfs>());
const STATVFS: Argument = writes(size_of::<libc::statvfs>());
const SIGINFO: Argument = writes(size_of::<libc::siginfo_t>());
const USAGE: Argument = writes(size_of::<libc::rusage>());
const POLLED: Argument = into(Items(1, size_of::<libc::pollfd>() as u16));
const EVENTS: Argument = into(Items(2, size_of::<libc::epoll_event>() as u16));
const OPERATIONS: Argument = from(Items(2, size_of::<libc::sembuf>() as u16));
const RECEIVED: Argument = Depends(|call| if call.discards(3) { NO } else { into(Length(2)) });
const RECEIVED_MESSAGES: Argument =
    Depends(|call| if call.discards(3) { NO } else { Messages { is_array: true, write: true } });
const GATHERED: Argument = Vectors { write: false };
const SCATTERED: Argument = Vectors { write: true };
const LOCK: Argument = Depends(lock);

pub const PRCTL: &[Argument] = &[
    NO,
    Depends(|call| match call.values[0] as c_int {
        libc::PR_SET_NAME => reads(1),
        libc::PR_GET_NAME => writes(16),
        libc::PR_GET_PDEATHSIG | libc::PR_GET_CHILD_SUBREAPER => writes(INT),
        _ => NO,
    }),
];

table! {
    // Paths.
    [TEXT] => open open64 __open_2 __open64_2 creat creat64 access euidaccess eaccess unlink rmdir mkdir mkfifo mknod
        chdir chroot chmod lchmod chown lchown truncate truncate64 pathconf umount umount2 acct swapon swapoff
        memfd_create
        / SYS_chdir SYS_chroot SYS_truncate SYS_umount2 SYS_acct SYS_swapon SYS_swapoff SYS_memfd_create SYS_mq_open SYS_mq_unlink | SYS_open SYS_creat SYS_access SYS_unlink SYS_rmdir SYS_mkdir SYS_mknod SYS_chmod SYS_chown SYS_lchown;
    [NO, TEXT] => openat openat64 __openat_2 __openat64_2 faccessat unlinkat mkdirat mkfifoat mknodat __xmknod fchmodat
        fchownat inotify_add_watch fremovexattr name_to_handle_at open_tree mount
        / SYS_openat SYS_faccessat SYS_faccessat2 SYS_unlinkat SYS_mkdirat SYS_mknodat SYS_fchmodat SYS_fchmodat2
        SYS_fchownat SYS_inotify_add_watch SYS_fremovexattr SYS_name_to_handle_at SYS_open_tree SYS_mount;
    [NO, NO, TEXT] => __xmknodat;
    [NO, NO, NO, NO, TEXT] => fanotify_mark / SYS_fanotify_mark;
    [NO, TEXT, from(Length(3))] => / SYS_openat2;
    [TEXT, TEXT] => rename link symlink removexattr lremovexattr pivot_root
        / SYS_removexattr SYS_lremovexattr SYS_pivot_root | SYS_rename SYS_link SYS_symlink;
    [NO, TEXT, NO, TEXT] => renameat renameat2 linkat move_mount / SYS_renameat SYS_renameat2 SYS_linkat SYS_move_mount;
    [TEXT, NO, TEXT] => symlinkat / SYS_symlinkat;
    [TEXT, into(Length(2))] => readlink __readlink_chk listxattr llistxattr / SYS_listxattr SYS_llistxattr | SYS_readlink;
    [NO, TEXT, into(Length(3))] => readlinkat __readlinkat_chk fgetxattr / SYS_readlinkat SYS_fgetxattr;
    [TEXT, TEXT, into(Length(3))] => getxattr lgetxattr / SYS_getxattr SYS_lgetxattr;
    [TEXT, TEXT, from(Length(3))] => setxattr lsetxattr / SYS_setxattr SYS_lsetxattr;
    [NO, TEXT, from(Length(3))] => fsetxattr / SYS_fsetxattr;
    [TEXT, TEXTS, TEXTS] => / SYS_execve;
    [NO, TEXT, TEXTS, TEXTS] => / SYS_execveat;

    // What is known of a file. The forms with an x are those of programs that were linked before glibc 2.33.
    [TEXT, STAT] => stat stat64 lstat lstat64 | SYS_stat SYS_lstat;
    [NO, STAT] => fstat fstat64 / SYS_fstat;
    [NO, TEXT, STAT] => fstatat fstatat64 __xstat __xstat64 __lxstat __lxstat64 / SYS_newfstatat;
    [NO, NO, STAT] => __fxstat __fxstat64;
    [NO, NO, TEXT, STAT] => __fxstatat __fxstatat64;
    [NO, TEXT, NO, NO, writes(size_of::<libc::statx>())] => statx / SYS_statx;
    [TEXT, STATFS] => statfs statfs64 / SYS_statfs;
    [NO, STATFS] => fstatfs fstatfs64 / SYS_fstatfs;
    [TEXT, STATVFS] => statvfs statvfs64;
    [NO, STATVFS] => fstatvfs fstatvfs64;
    [TEXT, reads(size_of::<libc::utimbuf>())] => utime | SYS_utime;
    [TEXT, reads(TIMES)] => utimes lutimes | SYS_utimes;
    [NO, reads(TIMES)] => futimes futimens;
    [NO, TEXT, reads(TIMES)] => utimensat futimesat / SYS_utimensat | SYS_futimesat;

    // Reading and writing.
    [NO, into(Length(2))] => read pread pread64 __read_chk __pread_chk __pread64_chk getdents64 flistxattr
        / SYS_read SYS_pread64 SYS_flistxattr;
    [NO, into(Items(2, 1))] => / SYS_getdents64 | SYS_getdents;
    [NO, from(Length(2))] => write pwrite pwrite64 send mq_send / SYS_write SYS_pwrite64;
    [NO, SCATTERED] => readv preadv preadv64 preadv2 preadv64v2 process_vm_readv
        / SYS_readv SYS_preadv SYS_preadv2 SYS_process_vm_readv;
    [NO, GATHERED] => writev pwritev pwritev64 pwritev2 pwritev64v2 vmsplice process_vm_writev
        / SYS_writev SYS_pwritev SYS_pwritev2 SYS_vmsplice SYS_process_vm_writev;
    [into(Length(1))] => getrandom getentropy getcwd __getcwd_chk / SYS_getrandom SYS_getcwd;
    [NO, NO, OFFSET] => sendfile sendfile64 / SYS_sendfile;
    [NO, OFFSET, NO, OFFSET] => splice copy_file_range / SYS_splice SYS_copy_file_range;
    [writes(2 * INT)] => pipe pipe2 / SYS_pipe2 | SYS_pipe;
    [NO, writes(8)] => eventfd_read;
    [NO, NO, Depends(request)] => ioctl / SYS_ioctl;
    [NO, NO, LOCK] => fcntl fcntl64 / SYS_fcntl;

    // Sockets.
    [NO, from(Items(2, 1))] => bind connect / SYS_bind SYS_connect;
    [NO, into(Behind(2))] => accept accept4 getsockname getpeername
        / SYS_accept SYS_accept4 SYS_getsockname SYS_getpeername;
    [NO, NO, NO, writes(2 * INT)] => socketpair / SYS_socketpair;
    [NO, NO, NO, from(Items(4, 1))] => setsockopt / SYS_setsockopt;
    [NO, NO, NO, into(Behind(4))] => getsockopt / SYS_getsockopt;
    [NO, from(Length(2)), NO, NO, from(Items(5, 1))] => sendto / SYS_sendto;
    [NO, RECEIVED] => recv;
    [NO, RECEIVED, NO, NO, into(Behind(5))] => recvfrom / SYS_recvfrom;
    [NO, Depends(|call| if call.discards(4) { NO } else { into(Length(2)) })] => __recv_chk __recvfrom_chk;
    [NO, Messages { is_array: false, write: false }] => sendmsg / SYS_sendmsg;
    [NO, Messages { is_array: true, write: false }] => sendmmsg / SYS_sendmmsg;
    [NO, Depends(|call| if call.discards(2) { NO } else { Messages { is_array: false, write: true } })] => recvmsg
        / SYS_recvmsg;
    [NO, RECEIVED_MESSAGES, NO, NO, reads(TIME)] => recvmmsg / SYS_recvmmsg;

    // Waiting.
    [POLLED] => poll __poll_chk | SYS_poll;
    [POLLED, NO, reads(TIME), SIGNALS] => ppoll __ppoll_chk / SYS_ppoll;
    [NO, Descriptors, Descriptors, Descriptors, reads(TIME)] => select / SYS_pselect6 | SYS_select;
    [NO, Descriptors, Descriptors, Descriptors, reads(TIME), SIGNALS] => pselect;
    [NO, NO, NO, Depends(event)] => epoll_ctl / SYS_epoll_ctl;
    [NO, EVENTS] => epoll_wait | SYS_epoll_wait;
    [NO, EVENTS, NO, NO, SIGNALS] => epoll_pwait / SYS_epoll_pwait;
    [NO, EVENTS, NO, reads(TIME), SIGNALS] => epoll_pwait2 / SYS_epoll_pwait2;
    [NO, writes(INT), NO, USAGE] => / SYS_wait4;
    [NO, NO, SIGINFO, NO, USAGE] => / SYS_waitid;
    [SIGNALS] => sigsuspend / SYS_rt_sigsuspend;
    [SIGNALS, writes(INT)] => sigwait;
    [SIGNALS, SIGINFO] => sigwaitinfo;
    [SIGNALS, SIGINFO, reads(TIME)] => sigtimedwait / SYS_rt_sigtimedwait;
    [writes(8)] => sigpending / SYS_rt_sigpending;
    [NO, SIGNALS] => signalfd / SYS_signalfd4 | SYS_signalfd;

    // Time.
    [reads(TIME), writes(TIME)] => nanosleep / SYS_nanosleep;
    [NO, NO, reads(TIME), writes(TIME)] => clock_nanosleep / SYS_clock_nanosleep;
    [NO, reads(TIME)] => clock_settime / SYS_clock_settime;
    [NO, writes(TIME)] => sched_rr_get_interval / SYS_sched_rr_get_interval SYS_clock_gettime SYS_clock_getres;
    [NO, writes(TIMES)] => getitimer timerfd_gettime / SYS_getitimer SYS_timerfd_gettime SYS_timer_gettime;
    [NO, reads(TIMES), writes(TIMES)] => setitimer / SYS_setitimer;
    [NO, NO, reads(TIMES), writes(TIMES)] => timerfd_settime / SYS_timerfd_settime SYS_timer_settime;
    [writes(size_of::<libc::timex>())] => adjtimex / SYS_adjtimex;
    [writes(size_of::<libc::tms>())] => times / SYS_times;

    // The process and the system.
    [NO, writes(LIMIT)] => getrlimit getrlimit64 / SYS_getrlimit;
    [NO, reads(LIMIT)] => setrlimit setrlimit64 / SYS_setrlimit;
    [NO, NO, reads(LIMIT), writes(LIMIT)] => prlimit prlimit64 / SYS_prlimit64;
    [NO, USAGE] => getrusage / SYS_getrusage;
    [writes(size_of::<libc::utsname>())] => uname / SYS_uname;
    [writes(size_of::<libc::sysinfo>())] => sysinfo / SYS_sysinfo;
    [from(Length(1))] => sethostname setdomainname / SYS_sethostname SYS_setdomainname;
    [NO, into(Items(0, INT as u16))] => getgroups __getgroups_chk / SYS_getgroups;
    [NO, from(Items(0, INT as u16))] => setgroups / SYS_setgroups;
    [writes(INT), writes(INT), writes(INT)] => getresuid getresgid / SYS_getresuid SYS_getresgid;
    [writes(8), writes(12)] => capget / SYS_capget;
    [writes(8), reads(12)] => capset / SYS_capset;
    [NO, NO, into(Length(1))] => sched_getaffinity / SYS_sched_getaffinity;
    [NO, NO, from(Length(1))] => sched_setaffinity / SYS_sched_setaffinity;
    [NO, writes(INT)] => sched_getparam / SYS_sched_getparam;
    [NO, reads(INT)] => sched_setparam / SYS_sched_setparam;
    [NO, NO, reads(INT)] => sched_setscheduler / SYS_sched_setscheduler;
    [Probed] => msync / SYS_msync;
    [Probed, NO, Depends(|call| writes(call.values[1].div_ceil(seamsan_heap::layout::page_size()).min(u16::MAX.into())))] => mincore / SYS_mincore;
    [NO, writes(120)] => / SYS_io_uring_setup;
    [reads(64)] => / SYS_perf_event_open;
    [NO, from(Items(2, 1))] => / SYS_bpf;

    // Queues and semaphores.
    [NO, from(Length(2)), NO, NO, reads(TIME)] => mq_timedsend / SYS_mq_timedsend;
    [NO, into(Length(2)), NO, writes(INT)] => mq_receive;
    [NO, into(Length(2)), NO, writes(INT), reads(TIME)] => mq_timedreceive / SYS_mq_timedreceive;
    [NO, Depends(|call| reads(queued_size(call)))] => msgsnd / SYS_msgsnd;
    // Programs often count the message's type in the size, which is harmless while no message is that long.
    [NO, into(Length(2))] => msgrcv / SYS_msgrcv;
    [NO, OPERATIONS] => semop / SYS_semop;
    [NO, OPERATIONS, NO, reads(TIME)] => semtimedop / SYS_semtimedop;
}

/// A message's text comes after its type.
fn queued_size(call: &Call) -> usize {
    call.values[2].saturating_add(8).min(u16::MAX.into())
}

fn event(call: &Call) -> Argument {
    if call.values[1] as c_int == libc::EPOLL_CTL_DEL { NO } else { reads(size_of::<libc::epoll_event>()) }
}

fn lock(call: &Call) -> Argument {
    match call.values[1] as c_int {
        libc::F_GETLK | libc::F_OFD_GETLK => writes(size_of::<libc::flock>()),
        libc::F_SETLK | libc::F_SETLKW | libc::F_OFD_SETLK | libc::F_OFD_SETLKW => reads(size_of::<libc::flock>()),
        _ => NO,
    }
}

/// The third argument of a request that takes none is whatever the register held.
fn request(call: &Call) -> Argument {
    // The size of the kernel's `termios`, which is less than the C library's.
    const TERMIOS: usize = 36;
    const GIVES: u64 = 1 << 30;
    const TAKES: u64 = 1 << 31;
    match u64::from(call.values[1] as u32) {
        libc::FIONREAD | libc::TIOCOUTQ | libc::TIOCGPGRP => writes(INT),
        libc::FIONBIO | libc::TIOCSPGRP => reads(INT),
        libc::TIOCGWINSZ => writes(size_of::<libc::winsize>()),
        libc::TIOCSWINSZ => reads(size_of::<libc::winsize>()),
        libc::TCGETS => writes(TERMIOS),
        libc::TCSETS | libc::TCSETSW | libc::TCSETSF => reads(TERMIOS),
        // Newer requests hold a direction and a size, but many drivers give a wrong size.
        request if request & TAKES != 0 => writes(1),
        request if request & GIVES != 0 => reads(1),
        _ => NO,
    }
}
