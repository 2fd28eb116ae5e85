//! What each thread keeps for itself. There is no hook at a thread's end, after which it may still call `free`:
//! a new thread takes over the state of one that the kernel no longer knows.

use alloc::alloc::{Layout, handle_alloc_error};
use core::cell::{Cell, RefCell, UnsafeCell};
use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicPtr, AtomicU32, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst},
    compiler_fence,
};

use seamsan_heap::Region;
use seamsan_heap::layout::THREADS;
use seamsan_heap::pooled::Cache;

use crate::allocator::Sampler;
use crate::signals::ThreadSignals;
use crate::stacks::Memo;
use crate::{os, process, supervisor};

/// Its start shares a page with as much of the cache as can be.
#[repr(C, align(4096))]
pub struct Thread {
    /// The pool is being changed, and this thread must not be stopped or enter it again with its cache.
    in_pool: Cell<bool>,
    /// A runtime or the unwinder's slow path is at work; what they allocate gets no more than a short stack.
    in_checker: Cell<bool>,
    /// The control word of the outermost one-time initialisation in progress, or zero. See `hooks::once`.
    pub once: Cell<usize>,
    pub sampler: Sampler,
    /// Words that runtimes keep for each thread, zero at its start. Each runtime has the one at its number.
    pub runtime_words: [Cell<usize>; crate::runtimes::ALL.len()],
    pub memo: RefCell<Memo>,
    pub signals: ThreadSignals,
    /// Where the stack stood when the thread called `exit`.
    pub exit_stack: Cell<usize>,
    tid: AtomicU32,
    next: AtomicPtr<Thread>,
    /// The function and argument for a child of `clone`, which finds them in its copy of this state.
    pub cloned_start: Cell<(usize, usize)>,
    pub mask_before_fork: Cell<u64>,
    /// It is last, since most threads never touch most of it.
    cache: UnsafeCell<Cache>,
}

static FIRST: AtomicPtr<Thread> = AtomicPtr::new(null_mut());
/// Where the search for a dead thread's state goes on.
static PROBE: AtomicPtr<Thread> = AtomicPtr::new(null_mut());

// `thread_local!` in a shared library may call malloc; the initial-exec model is a plain load. The word lies 32 bytes
// in. So before the loader has filled in the offset, the load gives that word of the control block, which is zero.
core::arch::global_asm!(
    ".section .tbss,\"awT\",@nobits",
    ".globl seamsan_thread",
    ".hidden seamsan_thread",
    ".balign 8",
    "seamsan_thread: .zero 40",
    ".text",
);

/// This thread's state, if it has one yet.
#[inline(always)]
pub fn existing() -> Option<&'static Thread> {
    let thread: *const Thread;
    // SAFETY: the word is this thread's own, and is null or points to a state that is never freed.
    unsafe {
        core::arch::asm!("mov {0}, [rip + seamsan_thread@GOTTPOFF]", "mov {0}, fs:[{0} + 32]", out(reg) thread,
                         options(nostack, readonly, preserves_flags));
        thread.as_ref()
    }
}

/// False until the loader has relocated this library.
#[inline(always)]
pub fn has_storage() -> bool {
    let offset: usize;
    // SAFETY: the word is this library's own.
    unsafe {
        core::arch::asm!("mov {}, [rip + seamsan_thread@GOTTPOFF]", out(reg) offset,
                         options(nostack, readonly, preserves_flags));
    }
    offset != 0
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
    // The main thread's state, while there is no thread-local storage to keep it in.
    static EARLY: AtomicPtr<Thread> = AtomicPtr::new(null_mut());
    let early = load(&EARLY);
    let thread = early.or_else(reclaim).unwrap_or_else(create);
    EARLY.store(if has_storage() { null_mut() } else { core::ptr::from_ref(thread).cast_mut() }, Release);
    if has_storage() {
        // SAFETY: the word is this thread's own.
        unsafe {
            core::arch::asm!("mov {0}, [rip + seamsan_thread@GOTTPOFF]", "mov fs:[{0} + 32], {1}",
                             out(reg) _, in(reg) thread, options(nostack, preserves_flags));
        }
    }
    if early.is_none() {
        thread.sampler.start(supervisor::settings().seed);
        thread.signals.start();
    }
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
    (load(&FIRST).is_some() && process::owns_memory()).then_some(())?;
    let thread = (0..PROBES).find_map(|_| {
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
    static REGION: Region = Region::new();
    static USED: AtomicUsize = AtomicUsize::new(0);
    let offset = USED.fetch_add(size_of::<Thread>(), Relaxed);
    let end = offset + size_of::<Thread>();
    if end > THREADS.len() || !REGION.ensure(THREADS.start, end, false) {
        handle_alloc_error(Layout::new::<Thread>());
    }
    // SAFETY: the pages are new and so hold zeros. The fields that are not written here hold only numbers, flags and
    // pointers, for which those are valid.
    let thread: &'static Thread = unsafe {
        let thread = (THREADS.start + offset) as *mut Thread;
        (&raw mut (*thread).memo).write(RefCell::default());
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
    all().for_each(|thread| thread.sampler.forget_blocks());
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
        self.sampler.report_blocks();
    }
}
