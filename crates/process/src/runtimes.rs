//! The language runtimes that are active in this process, as far as stacks need them.

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use once_cell::race::OnceBox;
use seamsan_platform::arch::Cursor;
use seamsan_stacks::{Code, ManagedStack, Step};
use seamsan_wire::ManagedFrame;

use crate::modules::Module;

/// More than have ever been embedded in each other.
pub const MAX_ACTIVE: usize = 8;

/// A runtime's frames. Any method may be called inside `malloc` or a signal handler.
///
/// A frame is the runtime's own number of 56 bits for a place in managed code. It must keep its meaning for the life
/// of the process, even if that code is unloaded.
pub trait Frames: Sync {
    /// Adds the calling thread's frames.
    fn walk(&self, from: Cursor, stack: &mut ManagedStack);

    /// A frame's source, with the calls that were inlined into it first.
    fn describe_frame(&self, frame: u64) -> Vec<ManagedFrame>;

    /// The same for an address in machine code, if the runtime made that code.
    fn describe_code(&self, address: usize) -> Option<Vec<ManagedFrame>>;

    /// The calling thread's innermost frame. It must be cheap.
    fn position(&self) -> Option<u64> {
        None
    }

    /// Whether the machine code at an address runs the frames that are positions.
    fn runs_frames_at(&self, _address: usize) -> bool {
        false
    }

    /// A number of 63 bits that stands for the position and its owners, or zero if there is none. It is asked at every
    /// allocation. The runtime must say that code has changed before such a number comes to mean other frames.
    fn position_token(&self) -> u64 {
        self.position().map_or(0, |frame| frame | 1 << 62)
    }

    fn is_own_frame(&self, _frame: u64) -> bool {
        false
    }

    /// Gives the own lines above the position, innermost first, until there are `limit` with the position itself.
    fn owners(&self, _limit: usize, _add: &mut dyn FnMut(Owner)) {}

    /// What the code at an address counts as, if the runtime knows more than whose its module is.
    fn code_at(&self, _module: &Module, _address: usize) -> Option<Code> {
        None
    }

    /// The same for code that the runtime has made.
    fn generated_code_at(&self, _address: usize) -> Option<Code> {
        None
    }

    /// The frames of a thread that seems to wait for the calling one, which has none of its own. Innermost first.
    fn waiting_frames(&self) -> Vec<ManagedFrame> {
        Vec::new()
    }

    /// How to unwind from a runtime's code in a module that has no unwind table for it.
    fn step_without_table(&self, _address: usize) -> Option<Step> {
        None
    }

    /// How to unwind from code that lies in no module and has no unwind table.
    fn step_in_generated_code(&self, _address: usize) -> Option<Step> {
        None
    }
}

/// On whose behalf managed code runs.
pub enum Owner {
    Line(u64),
    /// An import or a compilation, with no own code inside it.
    SetUp,
}

/// Runtimes in the order in which they became active. Each one's number is its place.
pub struct Registry<T: ?Sized + 'static> {
    count: AtomicUsize,
    entries: [OnceBox<&'static T>; MAX_ACTIVE],
}

impl<T: ?Sized> Registry<T> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self { count: AtomicUsize::new(0), entries: [const { OnceBox::new() }; _] }
    }

    pub fn add(&self, runtime: &'static T) -> usize {
        let number = self.count.fetch_add(1, AcqRel);
        let _ = self.entries[number].set(Box::new(runtime));
        number
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count.load(Acquire)
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&'static T> {
        self.entries.get(number)?.get().copied()
    }

    #[inline(always)]
    pub fn numbered(&self) -> impl Iterator<Item = (usize, &'static T)> {
        (0..self.count()).filter_map(|number| Some((number, self.get(number)?)))
    }

    #[inline(always)]
    pub fn all(&self) -> impl Iterator<Item = &'static T> {
        self.numbered().map(|(_, runtime)| runtime)
    }
}

pub static FRAMES: Registry<dyn Frames> = Registry::new();

#[inline(always)]
pub fn position_token() -> u64 {
    #[cold]
    fn ask() -> u64 {
        FRAMES.all().fold(0, |token, runtime| token ^ runtime.position_token())
    }
    match FRAMES.count() {
        0 => 0,
        1 => FRAMES.get(0).map_or(0, |runtime| runtime.position_token()),
        _ => ask(),
    }
}
