//! What each thread keeps for itself. There is no hook at a thread's end, after which it may still call `free`:
//! a new thread takes over the state of one that the kernel no longer knows.

mod signal_mask;
mod signal_stack;

use alloc::alloc::{Layout, handle_alloc_error};
use core::cell::{Cell, UnsafeCell};
use core::ptr::null_mut;
use core::sync::atomic::{
    AtomicPtr, AtomicU32, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst},
    compiler_fence,
};

use seamsan_heap::layout::{MIN_PAGE, THREADS};
use seamsan_heap::pooled::Cache;
use seamsan_heap::{Density, Region};
use seamsan_platform::arch::{has_thread_word, set_thread_word, thread_word};
use seamsan_platform::signals::{NEVER_BLOCKED, change_kernel_mask};
use seamsan_platform::{identity, os};
use seamsan_policy::Sampler;
use seamsan_process::runtimes::MAX_ACTIVE;
use seamsan_process::stacks::{LastToken, OWN_LINES, Path, Recorder};
use seamsan_process::{run, tables};
use seamsan_wire::counter;

use crate::production::Countdown;
use signal_mask::BelievedMask;
use signal_stack::SignalStack;

/// Its start shares a page with as much of the cache as can be.
#[repr(C)]
pub struct Thread {
    /// The pool is being changed, and this thread must not be stopped or enter it again with its cache.
    in_pool: Cell<bool>,
    pub sampler: Sampler,
    pub countdown: Countdown,
    pub last_object_token: LastToken<1>,
    pub recorder: Recorder,
    pub last_token: LastToken<OWN_LINES>,
    /// Words that runtimes keep for each thread, zero at its start. Each runtime has the one at its number.
    pub runtime_words: [Cell<usize>; MAX_ACTIVE],
    pub signals: ThreadSignals,
    /// Where the stack stood when the thread called `exit`.
    pub exit_stack: Cell<usize>,
    /// That of its routine. The C library would hold it while the thread lives.
    pub argument: Cell<usize>,
    tid: AtomicU32,
    next: AtomicPtr<Thread>,
    /// The function and argument for a child of `clone`, which finds them in its copy of this state.
    pub cloned_start: Cell<(usize, usize)>,
    pub mask_before_fork: Cell<u64>,
    /// The stack of the fork that is under way and the ids of this process and thread, if there are other threads.
    pub threaded_fork: Cell<Option<(Path, u32, u32)>>,
    is_idle: Cell<bool>,
    /// It is last, since most threads never touch most of it.
    cache: UnsafeCell<Cache>,
}

/// A thread's signal stack and mask, as they are and as the program believes them to be. All zeros is a valid value.
pub struct ThreadSignals {
    pub stack: SignalStack,
    pub mask: BelievedMask,
    /// The `ucontext_t` of the fault that was last passed to the program's handler.
    pub(crate) forwarded: Cell<usize>,
}

impl ThreadSignals {
    fn start(&self) {
        self.stack.start();
        // The thread may have inherited a mask, and the C library blocks everything in those that it starts for timers.
        let inherited = change_kernel_mask(libc::SIG_BLOCK, 0);
        self.mask.reset(inherited);
        if inherited & NEVER_BLOCKED != 0 {
            change_kernel_mask(libc::SIG_UNBLOCK, NEVER_BLOCKED);
        }
    }
}

static FIRST: AtomicPtr<Thread> = AtomicPtr::new(null_mut());
/// Where the search for a dead thread's state goes on.
static PROBE: AtomicPtr<Thread> = AtomicPtr::new(null_mut());

/// This thread's state, if it has one yet.
#[inline(always)]
pub fn existing() -> Option<&'static Thread> {
    // SAFETY: the word is null, or points to this thread's state, which is never freed.
    unsafe { (thread_word() as *const Thread).as_ref() }
}

/// The process must have started.
#[inline(always)]
pub fn current() -> &'static Thread {
    existing().unwrap_or_else(adopt)
}

#[cold]
#[inline(never)]
fn adopt() -> &'static Thread {
    // The main thread's state, while there is no thread-local storage to keep it in.
    static EARLY: AtomicPtr<Thread> = AtomicPtr::new(null_mut());
    let early = load(&EARLY);
    let thread = early.or_else(reclaim).unwrap_or_else(create);
    EARLY.store(if has_thread_word() { null_mut() } else { core::ptr::from_ref(thread).cast_mut() }, Release);
    if has_thread_word() {
        // SAFETY: `existing` expects this.
        unsafe { set_thread_word(core::ptr::from_ref(thread) as usize) };
    }
    if early.is_none() {
        thread.sampler.start(tables::hash(run::settings().seed));
        thread.countdown.start();
        thread.signals.start();
        run::count(counter::THREADED, (os::tid() != os::pid()).into());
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

/// The threads whose signal stack is a block that has been freed. A program may do that once it expects no more signals.
pub(crate) fn with_freed_signal_stack() -> impl Iterator<Item = u32> {
    let is_freed =
        |start| seamsan_heap::layout::BLOCKS.contains(&start) && seamsan_heap::live_block_at(start).is_none();
    all().filter(move |it| is_freed(it.signals.stack.of_program().start)).map(|it| it.tid.load(Acquire))
}

#[inline(never)]
fn reclaim() -> Option<&'static Thread> {
    /// A system call each. Since the search goes round, a dead thread's state is found soon enough.
    const PROBES: usize = 8;
    if load(&FIRST).is_none() || !identity::is_remembered() {
        return None;
    }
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
        if thread.is_in_checker() {
            core::ptr::from_ref(&thread.recorder).cast_mut().write(Recorder::default());
        }
    }
    thread.recorder.forget_thread();
    thread.exit_stack.set(0);
    thread.argument.set(0);
    thread.runtime_words.iter().for_each(|word| word.set(0));
    Some(thread)
}

#[inline(never)]
fn create() -> &'static Thread {
    static REGION: Region = Region::new();
    static USED: AtomicUsize = AtomicUsize::new(0);
    const SIZE: usize = size_of::<Thread>().next_multiple_of(MIN_PAGE);
    let offset = USED.fetch_add(SIZE, Relaxed);
    let end = offset + SIZE;
    if end > THREADS.len() || !REGION.ensure(THREADS.start, end, Density::Sparse) {
        handle_alloc_error(Layout::new::<Thread>());
    }
    // SAFETY: the pages are new and so hold zeros. The fields that are not written here hold only numbers, flags and
    // pointers, for which those are valid.
    let thread: &'static Thread = unsafe {
        let thread = (THREADS.start + offset) as *mut Thread;
        (&raw mut (*thread).recorder).write(Recorder::default());
        (&raw mut (*thread).threaded_fork).write(Cell::new(None));
        &*thread
    };
    thread.tid.store(os::tid(), Relaxed);
    let _ = FIRST.fetch_update(AcqRel, Acquire, |first| {
        thread.next.store(first, Relaxed);
        Some(core::ptr::from_ref(thread).cast_mut())
    });
    thread
}

/// Whether it runs on a signal stack of the program's that has no room for a report.
#[inline]
pub fn is_on_small_stack() -> bool {
    existing().is_some_and(|thread| thread.signals.stack.is_cramped())
}

pub fn forked() {
    // The parent counts what was allocated before.
    all().for_each(|thread| _ = thread.sampler.take_counts());
    if let Some(thread) = existing() {
        thread.tid.store(os::tid(), Release);
        thread.countdown.start();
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

    /// The program's signal stack and the thread's argument, whose addresses need not lie in the program's memory.
    pub fn hidden_pointers(&self) -> [usize; 2] {
        [self.signals.stack.of_program().start, self.argument.get()]
    }

    pub fn is_in_pool(&self) -> bool {
        self.in_pool.get()
    }

    /// Runs code that may call back into the allocator or change `errno`.
    pub fn in_checker<T>(&self, run: impl FnOnce() -> T) -> T {
        self.recorder.in_checker(run)
    }

    #[inline(always)]
    pub fn is_in_checker(&self) -> bool {
        self.recorder.is_in_checker()
    }

    /// Runs a wait of the checker's, during which the thread holds nothing and may be stopped.
    pub fn while_idle(&self, wait: fn()) {
        self.is_idle.set(true);
        wait();
        self.is_idle.set(false);
    }

    pub fn is_idle(&self) -> bool {
        self.is_idle.get()
    }

    /// Runs work that needs more room than a small signal stack of the program's has.
    #[inline(always)]
    pub fn with_room<T: Default>(&self, mut work: impl FnMut() -> T) -> T {
        if !self.signals.stack.is_cramped() {
            return work();
        }
        let mut result = T::default();
        self.signals.stack.on_own(&mut || result = work());
        result
    }

    /// Adds the thread's blocks to the run's counters.
    pub fn count_blocks(&self) {
        let [routine, other, own, buffers] = self.sampler.take_counts();
        let counts = [
            (counter::BLOCKS, routine + other + own + buffers),
            (counter::OWN_BLOCKS, own),
            (counter::BUFFERS, buffers),
        ];
        counts.into_iter().filter(|&(_, count)| count > 0).for_each(|(counter, count)| run::count(counter, count));
    }
}
