//! Stops the other threads without ptrace, by the signal that glibc keeps for `setuid` and lets no program block.

use alloc::{boxed::Box, format, vec::Vec};
use core::ffi::c_int;
use core::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicUsize,
    Ordering::{Acquire, Release},
};

use seamsan_platform::arch::{SignalFrame, thread_pointer};
use seamsan_platform::blocked_call::{BlockedCall, Harm};
use seamsan_platform::signals::{self, Action};
use seamsan_platform::sys::{self, Errno};
use seamsan_platform::{os, pause, signal_handler};

use crate::runtimes::RUNTIMES;
use crate::thread;

const SIGSETXID: c_int = 33;

/// A stopped thread's pointers that lie outside the memory of the program.
#[derive(Clone, Copy)]
pub struct StoppedThread {
    /// Its `ucontext_t`.
    pub context: usize,
    pub control_block: usize,
    pub hidden_pointers: [usize; 2],
}

impl StoppedThread {
    pub fn here(context: usize) -> Self {
        let hidden_pointers = thread::existing().map(thread::Thread::hidden_pointers).unwrap_or_default();
        Self { context, control_block: thread_pointer(), hidden_pointers }
    }
}

/// What the process does once its threads are released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Exit,
    GoOn,
}

/// Asks one thread to stop.
#[derive(Default)]
struct Request {
    tid: u32,
    is_exiting: bool,
    blocked_in: Option<BlockedCall>,
    /// The address of the thread's [`StoppedThread`], or zero.
    stopped: AtomicUsize,
    /// The thread took the signal at a bad moment, and needs another.
    declined: AtomicBool,
}

/// Those of the latest round. None is ever freed, since a handler may be late.
static REQUESTS: AtomicPtr<Vec<Request>> = AtomicPtr::new(core::ptr::null_mut());

extern "C" fn on_stop(_: c_int, _: usize, context: usize) {
    // SAFETY: the pointer is null or to a list that is never freed. The context is this handler's own.
    let (Some(requests), frame) = (unsafe { (REQUESTS.load(Acquire).as_ref(), SignalFrame::new(context)) }) else {
        return;
    };
    let tid = os::tid();
    let Some((request, pause)) = requests.iter().find(|request| request.tid == tid).zip(pause::current()) else {
        return;
    };
    let can_wait = || !request.is_exiting && !RUNTIMES.all().any(|runtime| runtime.has_parked_thread());
    // A thread that is inside this library may hold a lock that the scan needs, or a block that is half made.
    let is_busy =
        |thread: &thread::Thread| thread.is_in_pool() || thread.is_in_checker() && !thread.is_idle() && can_wait();
    if thread::existing().is_some_and(is_busy) {
        return request.declined.store(true, Release);
    }
    let me = StoppedThread::here(context);
    request.stopped.store(&raw const me as usize, Release);
    pause.wait();
    // The signal cut a sleep or a wait short, which the program never expected.
    if frame.has_interrupted_call() {
        match request.blocked_in {
            Some(call) => call.restart(frame),
            None if request.is_exiting => os::sleep(2_000_000),
            None => {}
        }
    }
}

signal_handler!(fn stop_handler => on_stop);

fn blocked_call(tid: u32) -> Option<BlockedCall> {
    BlockedCall::parse(&os::read_file(format!("/proc/self/task/{tid}/syscall").as_bytes()).ok()?)
}

pub fn harm_of_a_stop() -> Harm {
    let others = list_threads().unwrap_or_default().into_iter().filter(|&tid| tid != os::tid());
    let harm_of = |call: BlockedCall| match call.harm() {
        Harm::LongerSleep | Harm::Possible if is_tolerated(call) => Harm::None,
        harm => harm,
    };
    let harms = others.map(|tid| (blocked_call(tid).map_or(Harm::Possible, harm_of), tid));
    let felt = harms.filter(|&(harm, tid)| harm != Harm::None && !never_runs_again(tid));
    felt.map(|(harm, _)| harm).max().unwrap_or(Harm::None)
}

fn is_tolerated(call: BlockedCall) -> bool {
    RUNTIMES.all().any(|runtime| runtime.tolerates_stops(call.pc()))
}

/// Returns whether no thread is in the middle of a transfer any more.
pub fn wait_for_transfers() -> bool {
    /// In milliseconds. One that takes longer is most likely waiting for its peer.
    const PATIENCE: u32 = 100;
    (0..PATIENCE).any(|attempt| {
        os::sleep(attempt.min(1) * 1000);
        harm_of_a_stop() != Harm::CutShort
    })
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
    let original = signals::kernel_action(SIGSETXID);
    pause::begin();
    let result = stop_others(afterwards).map(|threads| work(&threads));
    // `setuid` needs glibc's handler back. Without one, a signal that is still on its way would end the process.
    if result.is_ok() || original.handler != libc::SIG_DFL {
        // SAFETY: it was installed before.
        unsafe { signals::swap_kernel_action(SIGSETXID, Some(original)) };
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
        let request = |tid| match afterwards {
            Afterwards::Exit => Request { tid, is_exiting: true, ..Request::default() },
            Afterwards::GoOn => Request { tid, blocked_in: blocked_call(tid), ..Request::default() },
        };
        let requests: &Vec<Request> = Box::leak(Box::new(new.map(request).collect()));
        if requests.is_empty() {
            return Ok(threads);
        }
        if requests.iter().any(|request| request.blocked_in.is_some_and(|call| call.harm() == Harm::CutShort)) {
            return Err("a thread was in the middle of a transfer");
        }
        REQUESTS.store(core::ptr::from_ref(requests).cast_mut(), Release);
        let has_lost_stack = thread::with_freed_signal_stack().any(|tid| requests.iter().any(|it| it.tid == tid));
        let flags = libc::SA_SIGINFO | libc::SA_RESTART | if has_lost_stack { 0 } else { libc::SA_ONSTACK };
        let handler = stop_handler as *const () as usize;
        // SAFETY: the handler takes all three arguments.
        unsafe {
            signals::swap_kernel_action(SIGSETXID, Some(Action { handler, flags, mask: !signals::NEVER_BLOCKED }))
        };
        requests.iter().for_each(|request| _ = send_stop(request.tid));
        for request in requests {
            threads.extend(wait_for(request)?);
        }
    }
}

/// None if the thread has ended.
fn wait_for(request: &Request) -> Result<Option<StoppedThread>, &'static str> {
    for attempt in 1..=20_000u32 {
        if let address @ 1.. = request.stopped.load(Acquire) {
            // SAFETY: the thread waits in its handler, whose frame holds the value.
            return Ok(Some(unsafe { *(address as *const StoppedThread) }));
        }
        let sent = if request.declined.swap(false, Acquire) {
            send_stop(request.tid)
        } else {
            os::signal_thread(request.tid, 0)
        };
        if sent == Err(libc::ESRCH)
            || attempt.is_multiple_of(50) && (never_runs_again(request.tid) || os::is_emulators_thread(request.tid))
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
    let names = os::list_folder(b"/proc/self/task").map_err(|_| "/proc could not be read")?;
    let tids: Vec<u32> = names.iter().filter_map(|name| str::from_utf8(name).ok()?.parse().ok()).collect();
    // A /proc from another pid namespace numbers the threads differently.
    if tids.contains(&os::tid()) { Ok(tids) } else { Err("/proc does not list its threads") }
}
