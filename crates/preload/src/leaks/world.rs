//! Stops the other threads without ptrace, by the signal that glibc keeps for `setuid` and lets no program block.

use alloc::{format, vec::Vec};
use core::ffi::c_int;
use core::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{Acquire, Release},
};

use seamsan_heap::sys::{self, Errno};

use super::restart::{BlockedCall, Harm};
use crate::os::{self, Descriptor};
use crate::signals::{self, Action};
use crate::{pause, runtime, thread};

const SIGSETXID: c_int = 33;

/// A stopped thread's pointers that lie outside the memory of the program.
#[derive(Clone, Copy)]
pub struct StoppedThread {
    /// Its `ucontext_t`.
    pub context: usize,
    pub control_block: usize,
    pub hidden_pointer: usize,
}

impl StoppedThread {
    pub fn here(context: usize) -> Self {
        let control_block;
        // SAFETY: the first word of a thread's control block is that block's address.
        unsafe { core::arch::asm!("mov {}, fs:[0]", out(reg) control_block, options(nostack, readonly)) };
        let hidden_pointer = thread::existing().map_or(0, |thread| thread.signals.hidden_pointer());
        Self { context, control_block, hidden_pointer }
    }
}

/// What the process does once its threads are released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Exit,
    GoOn,
}

#[derive(Default)]
struct Seat {
    tid: u32,
    is_exiting: bool,
    blocked_in: Option<BlockedCall>,
    /// The address of the thread's [`StoppedThread`], or zero.
    stopped: AtomicUsize,
    /// The thread took the signal at a bad moment, and needs another.
    declined: AtomicBool,
}

static SEATS: AtomicUsize = AtomicUsize::new(0);
static SEAT_COUNT: AtomicUsize = AtomicUsize::new(0);

extern "C" fn on_stop(_: c_int, _: usize, context: &mut libc::ucontext_t) {
    // SAFETY: the seats are never freed, and are published before any signal is sent.
    let seats = unsafe { core::slice::from_raw_parts(SEATS.load(Acquire) as *const Seat, SEAT_COUNT.load(Acquire)) };
    let tid = os::tid();
    let Some((seat, pause)) = seats.iter().find(|seat| seat.tid == tid).zip(pause::current()) else { return };
    let can_wait = || !seat.is_exiting && !runtime::active().any(|(_, runtime)| runtime.has_parked_thread());
    // A thread that is inside this library may hold a lock that the scan needs, or a block that is half made.
    let is_busy = |thread: &thread::Thread| thread.is_in_pool() || thread.is_in_checker() && can_wait();
    if thread::existing().is_some_and(is_busy) {
        return seat.declined.store(true, Release);
    }
    let me = StoppedThread::here(core::ptr::from_ref(context) as usize);
    seat.stopped.store(&raw const me as usize, Release);
    pause.wait();
    // The signal cut a sleep or a wait short, which the program never expected.
    let registers = &mut context.uc_mcontext.gregs;
    if registers[libc::REG_RAX as usize] == -i64::from(libc::EINTR) {
        match seat.blocked_in {
            Some(call) => call.restart(registers),
            None if seat.is_exiting => os::sleep(2_000_000),
            None => {}
        }
    }
}

signals::aligned_handler!(fn on_stop_aligned => on_stop);

pub fn harm_of_a_stop() -> Harm {
    let others = list_threads().unwrap_or_default().into_iter().filter(|&tid| tid != os::tid());
    others.map(|tid| BlockedCall::of(tid).map_or(Harm::Possible, BlockedCall::harm)).max().unwrap_or(Harm::None)
}

/// Marks the signal as queued, which glibc's handler takes for one that is not its own, and ignores.
fn send_stop(tid: u32) -> Result<(), Errno> {
    let mut info = [0i32; 32];
    (info[0], info[2]) = (SIGSETXID, libc::SI_QUEUE);
    let arguments = [os::pid() as usize, tid as usize, SIGSETXID as usize, info.as_ptr() as usize];
    // SAFETY: the array is laid out as a `siginfo_t`, which the kernel only reads.
    unsafe { sys::call(libc::SYS_rt_tgsigqueueinfo, arguments) }.map(drop)
}

/// Runs `work` while no other thread does.
pub fn stopped<T>(afterwards: Afterwards, work: impl FnOnce(&[StoppedThread]) -> T) -> Result<T, &'static str> {
    let mask = signals::change_kernel_mask(libc::SIG_SETMASK, !signals::NEVER_BLOCKED);
    let original = signals::swap_kernel_action(SIGSETXID, None);
    pause::begin();
    let result = stop_others(afterwards).map(|threads| work(&threads));
    // `setuid` needs glibc's handler back. Without one, a signal that is still on its way would end the process.
    if result.is_ok() || original.handler != libc::SIG_DFL {
        signals::swap_kernel_action(SIGSETXID, Some(original));
    }
    pause::end();
    signals::change_kernel_mask(libc::SIG_SETMASK, mask);
    result
}

fn stop_others(afterwards: Afterwards) -> Result<Vec<StoppedThread>, &'static str> {
    let (mut seen, mut threads) = (alloc::collections::BTreeSet::from([os::tid()]), Vec::new());
    // A thread may have started another before it stopped.
    loop {
        let new = list_threads()?.into_iter().filter(|&tid| seen.insert(tid));
        let seat = |tid| match afterwards {
            Afterwards::Exit => Seat { tid, is_exiting: true, ..Seat::default() },
            Afterwards::GoOn => Seat { tid, blocked_in: BlockedCall::of(tid), ..Seat::default() },
        };
        let seats: &[Seat] = new.map(seat).collect::<Vec<_>>().leak();
        if seats.is_empty() {
            return Ok(threads);
        }
        if seats.iter().any(|seat| seat.blocked_in.is_some_and(|call| call.harm() == Harm::CutShort)) {
            return Err("a thread was in the middle of a transfer");
        }
        SEAT_COUNT.store(0, Release);
        SEATS.store(seats.as_ptr() as usize, Release);
        SEAT_COUNT.store(seats.len(), Release);
        let (handler, flags) =
            (on_stop_aligned as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK);
        signals::swap_kernel_action(SIGSETXID, Some(Action { handler, flags, mask: !signals::NEVER_BLOCKED }));
        seats.iter().for_each(|seat| _ = send_stop(seat.tid));
        for seat in seats {
            threads.extend(wait_for(seat)?);
        }
    }
}

/// None if the thread has ended.
fn wait_for(seat: &Seat) -> Result<Option<StoppedThread>, &'static str> {
    for attempt in 1..=20_000u32 {
        if let address @ 1.. = seat.stopped.load(Acquire) {
            // SAFETY: the thread waits in its handler, whose frame holds the value.
            return Ok(Some(unsafe { *(address as *const StoppedThread) }));
        }
        let sent =
            if seat.declined.swap(false, Acquire) { send_stop(seat.tid) } else { os::signal_thread(seat.tid, 0) };
        if sent == Err(libc::ESRCH)
            || attempt.is_multiple_of(50) && (never_runs_again(seat.tid) || os::is_emulators_thread(seat.tid))
        {
            return Ok(None);
        }
        os::sleep(100);
    }
    Err("a thread could not be stopped")
}

/// A main thread that has exited stays listed, and so do the kernel's workers for io_uring.
fn never_runs_again(tid: u32) -> bool {
    const PF_IO_WORKER: u32 = 0x10;
    let Ok(status) = os::read_file(format!("/proc/self/task/{tid}/stat").as_bytes()) else { return true };
    let after_name = status.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let mut fields = str::from_utf8(after_name).unwrap_or_default().split_ascii_whitespace();
    fields.next() == Some("Z")
        || fields.nth(5).and_then(|flags| flags.parse().ok()).is_some_and(|flags: u32| flags & PF_IO_WORKER != 0)
}

fn list_threads() -> Result<Vec<u32>, &'static str> {
    let entries =
        Descriptor::open(b"/proc/self/task", libc::O_DIRECTORY).and_then(|folder| folder.drain(libc::SYS_getdents64));
    let entries = entries.map_err(|_| "/proc could not be read")?;
    let (mut rest, mut tids) = (&entries[..], Vec::new());
    // Each entry has its length at byte 16 and its name at byte 19.
    while let Some(&[low, high]) = rest.get(16..18) {
        let name = core::ffi::CStr::from_bytes_until_nul(&rest[19..]).ok().and_then(|name| name.to_str().ok());
        tids.extend(name.and_then(|name| name.parse::<u32>().ok()));
        rest = &rest[usize::from(u16::from_ne_bytes([low, high]))..];
    }
    // A /proc from another pid namespace numbers the threads differently.
    if tids.contains(&os::tid()) { Ok(tids) } else { Err("/proc does not list its threads") }
}
