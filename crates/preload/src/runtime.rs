//! What a language runtime provides inside the process. Each one lives in its folder under `runtimes/`.

use alloc::{string::String, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{
    AtomicU32,
    Ordering::{Acquire, Release},
};

use seamsan_heap::Block;
use seamsan_wire::ManagedFrame;

use crate::modules::Module;
use crate::runtimes;
use crate::stacks::{Code, Cursor, Step};

/// The first four methods are called for every runtime, and the rest once it has called [`activate`].
///
/// A frame is the runtime's own number of 56 bits for a place in managed code. It must keep its meaning for the life
/// of the process, even if that code is unloaded.
pub trait Runtime: Sync {
    /// Whether a module is the runtime's interpreter or compiler. It may not be relocated yet.
    fn is_machinery(&self, _module: &Module) -> bool {
        false
    }

    /// Whether the runtime keeps a module from using the allocator that is linked into it.
    fn bypasses_allocator_in(&self, _module: &Module) -> bool {
        false
    }

    /// A module is loaded and relocated, and the program has not yet looked up a symbol in it. This is when a runtime
    /// is recognised and its pools are opened.
    fn module_ready(&self, _module: &'static Module) {}

    /// The program calls `dlsym`. The runtime may name a function to be called in its place, with the same arguments.
    fn replace_lookup(&self, _handle: usize, _name: usize) -> Option<usize> {
        None
    }

    /// Whether it has a collector that `--gc-stress` drives.
    fn is_stressed_on_request(&self) -> bool {
        true
    }

    /// The calling thread's innermost frame. It must be cheap, and must not allocate.
    fn position(&self) -> Option<u64> {
        None
    }

    /// A number of 63 bits that stands for the position and its owners, or zero if there is none. It is asked at every
    /// allocation. A runtime calls `forget_cached_sites` before such a number comes to mean other frames.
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

    /// Adds the calling thread's frames. `context` is the `ucontext_t` of a fault, or zero.
    fn walk(&self, _from: Cursor, _context: usize, _stack: &mut ManagedStack) {}

    /// A number that stays the same for as long as `walk` would differ only in the innermost frame, which must be the
    /// position. It is worth giving if it costs much less than a walk.
    fn callers_token(&self) -> Option<u64> {
        None
    }

    /// The frames of a thread that seems to wait for the calling one, which has none of its own. Innermost first.
    fn waiting_frames(&self) -> Vec<ManagedFrame> {
        Vec::new()
    }

    /// A frame's source, with the calls that were inlined into it first.
    fn describe_frame(&self, _frame: u64) -> Vec<ManagedFrame> {
        Vec::new()
    }

    /// The same for an address in machine code, if the runtime made that code.
    fn describe_code(&self, _address: usize) -> Option<Vec<ManagedFrame>> {
        None
    }

    /// How to unwind from code that lies in no module and has no unwind table.
    fn step_in_generated_code(&self, _address: usize) -> Option<Step> {
        None
    }

    /// Whether the instruction at an address only tries whether memory can be read, so that its fault is no bug.
    fn is_probe(&self, _address: usize) -> bool {
        false
    }

    /// Whether the code at an address relies on `malloc`'s alignment, so that `--align` must leave its blocks alone.
    fn needs_alignment(&self, _address: usize) -> bool {
        false
    }

    /// Whether the runtime holds the calling thread still, perhaps until a scan is over. Asked in a signal handler.
    fn has_parked_thread(&self) -> bool {
        false
    }

    /// What a live block holds, such as "a `str` object", if there is more to say than its family does.
    fn describe_block(&self, _block: &Block) -> Option<String> {
        None
    }

    /// Runs before a leak scan, while other threads still run. An error says why the scan can't be trusted.
    fn prepare_leak_scan(&self) -> Result<(), &'static str> {
        Ok(())
    }

    /// Gives pointers that the scan would not find in the program's memory. Other threads are stopped.
    fn leak_roots(&self, _keep: &mut dyn FnMut(usize)) {}

    /// A collected heap that the scan must skip, since it holds garbage and `leak_roots` gives its live pointers.
    fn unscanned_range(&self) -> Option<Range<usize>> {
        None
    }

    /// Whether a block that nothing points to is one that the runtime keeps on purpose. Other threads are stopped.
    fn keeps_alive(&self, _block: &Block) -> bool {
        false
    }

    /// The part of a block with pointers that keep nothing alive, such as a collector's links.
    fn weak_part(&self, _block: &Block) -> Option<Range<usize>> {
        None
    }

    /// Whether a lost block that is part of a cycle is mere garbage, which a collector had yet to come to.
    fn collects_cycle(&self, _block: &Block) -> bool {
        false
    }
}

/// On whose behalf managed code runs.
pub enum Owner {
    Line(u64),
    /// An import or a compilation, with no own code inside it.
    SetUp,
}

/// Where on the native stack a group of managed frames belongs.
pub enum Anchor {
    /// In the native frame that holds this address.
    StackAddress(usize),
    /// In the next frame of this function.
    Function(Range<usize>),
}

impl Anchor {
    pub fn is_reached(&self, frame: Cursor, caller: Option<Cursor>) -> bool {
        match self {
            Self::StackAddress(address) => caller.is_some_and(|caller| *address < caller.sp),
            Self::Function(code) => code.contains(&(frame.pc - 1)),
        }
    }
}

/// One runtime's frames on one thread, innermost first. Those that no anchor places follow the native frames.
#[derive(Default)]
pub struct ManagedStack {
    /// Each with whether it is the outermost of its group.
    pub(crate) frames: Vec<(u64, bool)>,
    pub(crate) anchors: Vec<Anchor>,
    /// Native frames beyond code that can't be unwound, innermost first. Unwinding goes on from them.
    pub resumptions: Vec<Cursor>,
    /// The stack is for a report, and so is worth more cost or risk than a block's.
    pub is_for_incident: bool,
}

impl ManagedStack {
    const MAX_FRAMES: usize = 512;

    pub(crate) fn clear(&mut self) {
        self.frames.clear();
        self.anchors.clear();
        self.resumptions.clear();
    }

    /// False when no more frames are wanted.
    pub fn push(&mut self, frame: u64) -> bool {
        self.frames.push((frame, false));
        self.frames.len() < Self::MAX_FRAMES
    }

    /// Says where the frames that were pushed since the last group belong.
    pub fn end_group(&mut self, anchor: Anchor) {
        if let Some((_, ends_group @ false)) = self.frames.last_mut() {
            *ends_group = true;
            self.anchors.push(anchor);
        }
    }
}

#[unsafe(link_section = ".data.hot")]
static ACTIVE: AtomicU32 = AtomicU32::new(0);

/// `number` is the runtime's place in `runtimes::ALL`.
pub fn activate(number: usize) {
    ACTIVE.fetch_or(1 << number, Release);
    crate::supervisor::count(
        seamsan_wire::counter::MANAGED_PROCESSES,
        runtimes::ALL[number].is_stressed_on_request().into(),
    );
}

#[inline(always)]
pub fn active() -> impl Iterator<Item = (usize, &'static dyn Runtime)> {
    let active = ACTIVE.load(Acquire);
    runtimes::ALL.into_iter().enumerate().filter(move |(number, _)| active & 1 << number != 0)
}

#[inline(always)]
pub fn position_token() -> u64 {
    #[inline(never)]
    fn ask() -> u64 {
        active().fold(0, |token, (_, runtime)| token ^ runtime.position_token())
    }
    if ACTIVE.load(Acquire) == 0 { 0 } else { ask() }
}

/// A runtime's number, and its innermost frame.
pub fn position() -> Option<(usize, u64)> {
    active().find_map(|(number, runtime)| Some((number, runtime.position()?)))
}
