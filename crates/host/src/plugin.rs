//! How a runtime or a pool joins a process.

use core::cell::Cell;
use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seamsan_checks::runtimes::{RUNTIMES, Runtime};
use seamsan_checks::thread;
use seamsan_process::modules::Module;
use seamsan_process::runtimes::FRAMES;
use seamsan_process::stacks;

/// It is asked in every process, and so must be quick to say no.
pub trait Plugin: Sync {
    /// A module is loaded and relocated, and the program has not yet looked up a symbol in it. This is when a runtime
    /// is recognised and a pool is switched off. It is never called inside `malloc` or a signal handler.
    fn module_ready(&self, _module: &'static Module) {}

    /// A module is mapped and perhaps not relocated, and none of its code has run. It is not called for one that was
    /// loaded unseen. It may be called inside the loader's `calloc`.
    fn module_mapped(&self, _module: &'static Module) {}

    /// Whether it is told of modules and look-ups under `--production`. Pools stay closed there.
    fn works_in_production(&self) -> bool {
        false
    }

    /// Whether a module is a runtime's interpreter or compiler. It may not be relocated yet.
    fn is_internal(&self, _module: &Module) -> bool {
        false
    }

    /// Whether a module can run instrumented, if the plug-in knows. One that is internal can't unless it says so.
    fn can_instrument(&self, _module: &Module) -> Option<bool> {
        None
    }

    /// A compiler has registered the unwind tables of these functions, which have not run.
    fn code_registered(&self, _functions: &[core::ops::Range<usize>]) {}

    /// The name of a variable, and what `getenv` is to say of it if it is not set.
    fn default_variable(&self) -> Option<(&'static CStr, &'static CStr)> {
        None
    }

    /// Whether the plug-in keeps a module from using the allocator that is linked into it.
    fn bypasses_allocator_in(&self, _module: &Module) -> bool {
        false
    }

    /// The program calls `dlsym` for the name at this address. The plug-in may give a function to be called in its place.
    fn replace_lookup(&self, _name: usize) -> Option<usize> {
        None
    }
}

/// A runtime's place among those that are active. It holds one more than its number, or zero.
#[derive(Default)]
pub struct Activation(AtomicUsize);

impl Activation {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// From now on the runtime is asked for its frames and about its blocks. Call it from [`Plugin::module_ready`].
    pub fn activate(&self, runtime: &'static dyn Runtime) {
        if self.0.load(Relaxed) == 0 {
            RUNTIMES.add(runtime);
            self.0.store(FRAMES.add(runtime) + 1, Relaxed);
        }
    }

    /// A word that the runtime has for the calling thread. It starts as zero.
    #[inline(always)]
    pub fn thread_word(&self) -> Option<&'static Cell<usize>> {
        thread::current().runtime_words.get(self.0.load(Relaxed).wrapping_sub(1))
    }

    /// The same in a signal handler, where a thread that has never allocated has none.
    #[inline(always)]
    pub fn existing_thread_word(&self) -> Option<&'static Cell<usize>> {
        thread::existing().and_then(|_| self.thread_word())
    }

    /// A token for a call whose lines the runtime has at hand, innermost first.
    pub fn token_of_lines(&self, lines: impl Iterator<Item = u64>) -> u64 {
        self.0.load(Relaxed).checked_sub(1).map_or(0, |number| stacks::token_of_lines(number, lines))
    }
}
