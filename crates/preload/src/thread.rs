//! What each thread keeps for itself. There is no hook at a thread's end, after which it may still call `free`:
//! a new thread takes over the state of one that the kernel no longer knows.

use alloc::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use core::cell::{Cell, RefCell, UnsafeCell};
use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicPtr, AtomicU32,
    Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst},
    compiler_fence,
};

use seamsan_heap::pooled::Cache;
use seamsan_wire::counter;

use crate::allocator::Sampler;
use crate::signals::ThreadSignals;
use crate::stacks::Memo;
use crate::{os, process, supervisor};

#[repr(C, align(64))]
pub struct Thread {
    /// The pool is being changed, and this thread must not be stopped or enter it again with its cache.
    in_pool: Cell<bool>,
    /// A runtime or the unwinder's slow path is at work; what they allocate gets no more than a short stack.
    in_checker: Cell<bool>,
    /// The control word of the outermost one-time initialisation in progress, or zero. See `hooks::once`.
    pub once: Cell<usize>,
    pub blocks: Cell<u64>,
    pub sampler: Sampler,
    /// Words that runtimes keep for each thread, zero at its start. Each runtime has the one at its number.
    pub runtime_words: [Cell<usize>; crate::runtimes::ALL.len()],
    cache: UnsafeCell<Cache>,
    pub memo: RefCell<Memo>,
    pub signals: ThreadSignals,
    /// Where the stack stood when the thread called `exit`.
    pub exit_stack: Cell<usize>,
    tid: AtomicU32,
    next: AtomicPtr<Thread>,
}

static FIRST: AtomicPtr<Thread> = AtomicPtr::new(null_mut());
/// Where the search for a dead thread's state goes on.
static PROBE: AtomicPtr<Thread> = AtomicPtr::new(null_mut());

// `thread_local!` in a shared library may call malloc; the initial-exec model is a plain load.
core::arch::global_asm!(
    ".section .tbss,\"awT\",@nobits",
    ".globl seamsan_thread",
    ".hidden seamsan_thread",
    ".balign 8",
    "seamsan_thread: .zero 8",
    ".text",
);

/// This thread's state, if it has one yet.
#[inline(always)]
pub fn existing() -> Option<&'static Thread> {
    let thread: *const Thread;
    // SAFETY: the word is this thread's own, and is null or points to a state that is never freed.
    unsafe {
        core::arch::asm!("mov {0}, [rip + seamsan_thread@GOTTPOFF]", "mov {0}, fs:[{0}]", out(reg) thread,
                         options(nostack, readonly, preserves_flags));
        thread.as_ref()
    }
}

#[inline(always)]
pub fn current() -> &'static Thread {
    existing().unwrap_or_else(adopt)
}

#[cold]
#[inline(never)]
fn adopt() -> &'static Thread {
    process::start();
    if let Some(thread) = existing() {
        return thread;
    }
    let thread = reclaim().unwrap_or_else(create);
    thread.sampler.start(supervisor::settings().seed);
    // SAFETY: the word is this thread's own.
    unsafe {
        core::arch::asm!("mov {0}, [rip + seamsan_thread@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) thread,
                         options(nostack, preserves_flags));
    }
    thread.signals.start();
    thread
}

fn load(link: &AtomicPtr<Thread>) -> Option<&'static Thread> {
    // SAFETY: states are never freed. Of another live thread's, only the atomics are used while it runs.
    unsafe { link.load(Acquire).as_ref() }
}

fn all() -> impl Iterator<Item = &'static Thread> {
    core::iter::successors(load(&FIRST), |thread| load(&thread.next))
}

#[inline(never)]
fn reclaim() -> Option<&'static Thread> {
    const PROBES: usize = 8;
    let thread = (0..PROBES).take_while(|_| process::owns_memory()).find_map(|_| {
        let thread = load(&PROBE).or_else(|| load(&FIRST))?;
        PROBE.store(thread.next.load(Acquire), Release);
        let tid = thread.tid.load(Acquire);
        let is_dead = os::signal_thread(tid, 0) == Err(libc::ESRCH);
        (is_dead && thread.tid.compare_exchange(tid, os::tid(), AcqRel, Acquire).is_ok()).then_some(thread)
    })?;
    // A thread that a fork left behind may have been in the middle of anything.
    // SAFETY: the state is now this thread's, and nothing borrows from it. The old values are abandoned.
    unsafe {
        if thread.in_pool.take() {
            thread.cache.get().write_bytes(0, 1);
        }
        if thread.in_checker.take() {
            core::ptr::from_ref(&thread.memo).cast_mut().write(RefCell::default());
        }
    }
    thread.once.set(0);
    thread.exit_stack.set(0);
    thread.runtime_words.iter().for_each(|word| word.set(0));
    Some(thread)
}

#[inline(never)]
fn create() -> &'static Thread {
    // It is built in place, since it is larger than the smallest stack that a thread can have.
    let layout = Layout::new::<Thread>();
    // SAFETY: the fields that are not written here hold only numbers, flags and pointers, for which zero is valid.
    let thread: &'static Thread = unsafe {
        let thread = alloc_zeroed(layout).cast::<Thread>();
        if thread.is_null() {
            handle_alloc_error(layout);
        }
        (&raw mut (*thread).memo).write(RefCell::default());
        (&raw mut (*thread).signals).write(ThreadSignals::default());
        &*thread
    };
    thread.tid.store(os::tid(), Relaxed);
    let _ = FIRST.fetch_update(AcqRel, Acquire, |first| {
        thread.next.store(first, Relaxed);
        Some(core::ptr::from_ref(thread).cast_mut())
    });
    thread
}

pub fn forked() {
    all().for_each(|thread| thread.blocks.set(0));
    if let Some(thread) = existing() {
        thread.tid.store(os::tid(), Release);
    }
}

/// Adds every thread's blocks to the run's count. Other threads should be stopped.
pub fn count_all_blocks() {
    all().for_each(Thread::count_blocks);
}

impl Thread {
    /// Runs an operation on the pool, with this thread's cache unless a signal has interrupted one.
    #[inline(always)]
    pub fn in_pool<T>(&self, operate: impl FnOnce(Option<&mut Cache>) -> T) -> T {
        let nested = self.in_pool.replace(true);
        compiler_fence(SeqCst);
        // SAFETY: the flag keeps a signal handler from borrowing the cache a second time.
        let result = operate((!nested).then(|| unsafe { &mut *self.cache.get() }));
        compiler_fence(SeqCst);
        self.in_pool.set(nested);
        result
    }

    /// The same for an operation that needs the cache.
    #[inline(always)]
    pub fn try_in_pool<T>(&self, operate: impl FnOnce(&mut Cache) -> Option<T>) -> Option<T> {
        if self.is_in_pool() {
            return None;
        }
        self.in_pool(
            #[inline(always)]
            |cache| operate(cache?),
        )
    }

    pub fn is_in_pool(&self) -> bool {
        self.in_pool.get()
    }

    /// Runs code that may call back into the allocator or change `errno`.
    pub fn in_checker<T>(&self, run: impl FnOnce() -> T) -> T {
        let nested = self.in_checker.replace(true);
        compiler_fence(SeqCst);
        let result = os::keeping_errno(run);
        compiler_fence(SeqCst);
        self.in_checker.set(nested);
        result
    }

    #[inline(always)]
    pub fn is_in_checker(&self) -> bool {
        self.in_checker.get()
    }

    pub fn count_blocks(&self) {
        supervisor::count(counter::BLOCKS, self.blocks.take());
    }
}
