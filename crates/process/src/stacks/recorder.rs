//! What each thread keeps in order to record its stacks.

use core::cell::{Cell, RefCell};
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use seamsan_platform::arch::Cursor;
use seamsan_platform::memory::read_array;
use seamsan_platform::os;
use seamsan_stacks::{Key, Path};

use super::whole::{Memo, Reach};
use super::{DEPOT, ThreadId};
use crate::modules::{self, Module};
use crate::nodes::MAX_NODES;

/// A one-time initialisation. Nothing marks its end, since it may throw, but its control word tells.
#[derive(Clone, Copy)]
pub struct InProgress {
    pub word: usize,
    /// It is set in the word for as long as the work goes on.
    pub bit: u32,
    pub module: &'static Module,
}

#[derive(Default)]
pub struct Recorder {
    /// A runtime or the unwinder's slow path is at work; what they allocate gets no more than a short stack.
    in_checker: Cell<bool>,
    /// The outermost one.
    initialising: Cell<Option<InProgress>>,
    thread: Cell<Option<ThreadId>>,
    memo: RefCell<Memo>,
}

impl Recorder {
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

    /// A word outside static data belongs to an object, and there may be any number of those.
    pub fn begin_initialising(&self, word: usize, bit: u32) {
        if self.initialising_module().is_none() {
            self.initialising.set(modules::at(word).map(|module| InProgress { word, bit, module }));
        }
    }

    #[inline(always)]
    pub(super) fn may_be_initialising(&self) -> bool {
        self.initialising.get().is_some()
    }

    /// Forgets an initialisation that has ended, and returns the module of one that has not.
    #[inline(never)]
    pub fn initialising_module(&self) -> Option<&'static Module> {
        let goes_on = |it: &InProgress| it.module.is_loaded() && u32::from_ne_bytes(read_array(it.word)) & it.bit != 0;
        self.initialising.set(self.initialising.get().filter(goes_on));
        self.initialising.get().map(|in_progress| in_progress.module)
    }

    /// For a thread that takes over from one which has ended.
    pub fn forget_thread(&self) {
        self.initialising.set(None);
        self.thread.set(None);
    }

    #[inline(always)]
    pub(super) fn once_key(&self) -> Option<Key> {
        self.may_be_initialising().then(|| self.initialising_module())?.map(|module| Key::once(module.index))
    }

    /// Records the stack from `cursor` outwards.
    #[inline(never)]
    pub fn whole(&self, cursor: Cursor, site: Path, reach: Reach) -> Path {
        // The last eighth of the depot is kept for sites, and for the stacks of bad accesses.
        if reach != Reach::Incident && DEPOT.used() > MAX_NODES / 8 * 7 {
            return site;
        }
        let path = self.in_checker(|| match self.memo.try_borrow_mut() {
            Ok(mut memo) => {
                let path = memo.add_managed(cursor, reach);
                memo.add_native(path, cursor, reach)
            }
            // A runtime faulted while it was being walked, or a signal arrived then.
            Err(_) => Memo::default().add_native(Path::ROOT, cursor, reach),
        });
        let thread = self.thread.get().unwrap_or_else(ThreadId::assign);
        self.thread.set(Some(thread));
        DEPOT.with_all(path, [thread.key(), self.once_key(), Some(Key::site(site))].into_iter().flatten())
    }
}
