//! The child of a fork has one thread, and the locks of all. The supervisor sees when it waits for one that is gone.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use seamsan_platform::arch::{Cursor, SignalFrame};
use seamsan_platform::memory::peek;
use seamsan_platform::os;
use seamsan_process::modules;
use seamsan_process::stacks::{self, Path, Reach};
use seamsan_wire::scene::{Awaited, ThreadedFork};
use seamsan_wire::{CallProblem, ERROR_STATUS};

use crate::{incidents, life, thread, workers};

/// The stack of the fork that this process came from.
static ORIGIN: AtomicU32 = AtomicU32::new(0);

/// In the parent, just before the fork.
pub fn prepare(cursor: Cursor) {
    let thread = thread::current();
    let is_threaded = !thread.is_in_checker() && os::keeping_errno(os::has_other_threads);
    let record = || (thread.recorder.whole(cursor, Path::ROOT, Reach::Block), os::pid(), os::tid());
    thread.threaded_fork.set(is_threaded.then(record));
}

/// In the child.
pub fn finish() {
    let fork = thread::current().threaded_fork.take();
    ORIGIN.store(fork.map_or(0, |(stack, ..)| stack.id()), Relaxed);
    life::forked(fork.map(|(_, parent, forking_thread)| ThreadedFork { parent, child: os::pid(), forking_thread }));
}

/// For the thread that the supervisor has found waiting.
pub fn report_wait(awaited: Awaited, frame: SignalFrame) {
    let cursor = Cursor::interrupted(frame.context(), peek);
    if awaited == Awaited::ReadWriteLock && !is_in_read_write_lock(cursor) {
        return;
    }
    let fork = || stacks::describe(Path::from_id(ORIGIN.load(Relaxed)));
    incidents::bad_call("", cursor, || CallProblem::Wait { awaited, fork: fork() });
    // To go on is to wait for ever.
    if workers::was_spared() {
        os::exit(ERROR_STATUS);
    }
}

/// A condition variable's word can have the same value.
fn is_in_read_write_lock(cursor: Cursor) -> bool {
    const INNER_FRAMES: usize = 4;
    stacks::frames(cursor).take(INNER_FRAMES).any(|frame| {
        let function = |name: &[u8]| modules::known_at(frame.pc)?.link_map().symbol(name);
        let names = [&b"pthread_rwlock_rdlock"[..], b"pthread_rwlock_wrlock"];
        names.into_iter().filter_map(function).any(|symbol| symbol.range().contains(&frame.pc))
    })
}
