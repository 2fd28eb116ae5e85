//! What the checks must know of a language runtime.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::ops::Range;

use seamsan_heap::Block;
use seamsan_process::runtimes::{Frames, Registry};
use seamsan_wire::ManagedFrame;
use seamsan_wire::memory::{Limit, Variable};

pub static RUNTIMES: Registry<dyn Runtime> = Registry::new();

/// The call that has left a count of references wrong.
#[derive(Clone)]
pub struct Culprit {
    /// An address in the native function.
    pub address: usize,
    pub callers: Vec<ManagedFrame>,
    /// It follows the function's name in a sentence.
    pub deed: String,
    /// None if the call is only a lead, and may be innocent.
    pub cure: Option<String>,
}

/// Blocks that have references to which no pointer belongs, and so are lost whatever else points to them.
pub struct Surplus {
    pub starts: Vec<usize>,
    pub culprit: Option<Culprit>,
}

/// For each address, how many words point to it. Their lowest three bits do not count.
pub type PointerCounts = BTreeMap<usize, usize>;

/// How a runtime treats memory. Any method but `prepare_leak_scan` may be called inside `malloc` or a signal handler.
pub trait Runtime: Frames {
    /// Whether a block that nothing points to is one that the runtime keeps on purpose. Other threads are stopped.
    fn keeps_alive(&self, block: &Block) -> bool;

    /// Names the object in a live block, such as "a `str` object". None if it holds no object.
    fn describe_block(&self, _block: &Block) -> Option<String> {
        None
    }

    /// Whether the instruction at an address only tries whether memory can be read, so that its fault is no bug.
    fn is_probe(&self, _address: usize) -> bool {
        false
    }

    /// Whether the system call at an address is made again, for the time that is left, after any signal.
    fn tolerates_stops(&self, _address: usize) -> bool {
        false
    }

    /// Whether the code at an address relies on `malloc`'s alignment, so that `--align` must leave its blocks alone.
    fn needs_alignment(&self, _address: usize) -> bool {
        false
    }

    /// Whether the runtime holds the calling thread still, perhaps until a scan is over.
    fn has_parked_thread(&self) -> bool {
        false
    }

    /// Its name, once it has shut down and the calling thread must not call it.
    fn name_if_shut_down(&self) -> Option<&'static str> {
        None
    }

    /// Its name, if its functions need a lock that the calling thread does not hold.
    fn name_if_unlocked(&self) -> Option<&'static str> {
        None
    }

    /// Has the managed code that made the calling thread's native call throw an exception as that returns.
    fn raise(&self, _message: &'static [u8]) {}

    /// Runs before a leak scan, while other threads still run.
    fn prepare_leak_scan(&self) {}

    /// Gives pointers that the scan would not find in the program's memory. Other threads are stopped.
    fn leak_roots(&self, _keep: &mut dyn FnMut(usize)) {}

    /// Reads a word as one of the runtime's numbers, in which a program may keep an address from one test to the next.
    fn number_reader(&self) -> Option<fn(usize) -> usize> {
        None
    }

    /// A collected heap that the scan must skip, since it holds garbage and `leak_roots` gives its live pointers.
    fn unscanned_range(&self) -> Option<Range<usize>> {
        None
    }

    /// The objects in that heap which a stopped thread's stack may hold although the runtime does not list them.
    fn unlisted_objects(
        &self,
        _stack: Range<usize>,
        _is_readable: &dyn Fn(&Range<usize>) -> bool,
    ) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// The part of a block with pointers that keep nothing alive, such as a collector's links.
    fn weak_part(&self, _block: &Block) -> Option<Range<usize>> {
        None
    }

    /// The name under which a block keeps the pointer at an address, as a dictionary's key is.
    fn name_of_pointer(&self, _block: &Block, _address: usize) -> Option<String> {
        None
    }

    /// Where its running functions keep their local variables.
    fn variables(&self) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// The place in a running function that holds the object in a block.
    fn variable_holding(&self, _block: &Block) -> Option<Variable> {
        None
    }

    /// Its containers that have a limit, each with addresses in the blocks that it is made of.
    fn limits(&self) -> Vec<(Limit, Vec<usize>)> {
        Vec::new()
    }

    /// Which of its objects holds the handle of one of these blocks, such as "the field `Page.address`".
    /// It is called inside `malloc`, but not by the runtime's own code.
    fn holder_of(&self, _starts: &[usize]) -> Option<String> {
        None
    }

    /// Who is behind an incident, which may have no block, or behind the loss of a block.
    fn culprit(&self, _block: Option<&Block>) -> Option<Culprit> {
        None
    }

    /// Other threads are stopped, and the blocks that can be reached are marked. `count` searches all memory.
    fn surplus(&self, _is_last_scan: bool, _count: &mut dyn FnMut(&mut PointerCounts)) -> Vec<Surplus> {
        Vec::new()
    }

    /// Whether a lost block that is part of a cycle is mere garbage, which a collector had yet to come to.
    fn collects_cycle(&self, _block: &Block) -> bool {
        false
    }
}
