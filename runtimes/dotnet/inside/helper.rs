//! Has a new thread call the runtime. The runtime collects only for a thread without managed frames, and what it
//! then waits for may be held by the thread that asks.

use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::time::Duration;

use seamsan_host::{next, os};

/// In microseconds.
const POLL: u32 = 100;

struct Job {
    work: fn(),
    is_done: AtomicBool,
}

/// Returns whether the work was done in time. If not, it may still be going on.
pub fn run(work: fn(), patience: Duration) -> bool {
    extern "C" fn start(job: *const Job) -> usize {
        // SAFETY: this reference was made for the thread.
        let job = unsafe { Arc::from_raw(job) };
        (job.work)();
        job.is_done.store(true, Release);
        0
    }
    let (job, mut thread) = (Arc::new(Job { work, is_done: AtomicBool::new(false) }), 0usize);
    let arguments = [&raw mut thread as usize, 0, start as *const () as usize, Arc::into_raw(job.clone()) as usize];
    // SAFETY: the function takes this argument, and nothing joins the thread.
    unsafe {
        if next!(pthread_create).call(arguments) as i32 != 0 {
            return false;
        }
        next!(pthread_detach).call([thread]);
    }
    let deadline = os::now() + patience;
    while !job.is_done.load(Acquire) && os::now() < deadline {
        os::sleep(POLL);
    }
    job.is_done.load(Acquire)
}
