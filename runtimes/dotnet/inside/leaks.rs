//! A dead object still holds its pointers until it is overwritten. So as the runtime shuts down, when no finalizer
//! will run any more, it collects and lists the objects that are left. The scan takes those in place of its heap.
//!
//! If that can't be done, as before .NET 9, the scan reads the whole heap, and may miss a leak.

use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use once_cell::race::OnceBox;
use seamsan_host::heap::{self, Block};
use seamsan_host::memory::{ADDRESS_MASK, peek};
use seamsan_host::{leaks, modules, run, stacks};

use super::info::{self, Info};
use super::{helper, is_engine, methods};

/// Enough for a heap of many gigabytes.
const PATIENCE: Duration = Duration::from_secs(60);

struct Listing {
    heap: Range<usize>,
    /// The pointers to blocks that live objects hold.
    roots: Vec<usize>,
}

static LISTING: OnceBox<Listing> = OnceBox::new();
/// The listing is true only while the runtime stays suspended.
static IS_SUSPENDED: AtomicBool = AtomicBool::new(false);
/// The blocks that nothing led to then, sorted. Threads run on, and may put any other into an object.
static UNREACHED: OnceBox<Vec<usize>> = OnceBox::new();

pub fn before_shutdown() {
    let Some(info) = info::get().filter(|_| run::settings().check_leaks) else { return };
    methods::add_pending(info);
    // The other collectors' heaps do not lie in one piece.
    let has_usual_collector = !modules::loaded().any(|module| module.file_name().starts_with(b"libclrgc"));
    let mut has_own_blocks = run::settings().all_leaks;
    heap::for_each_block(|block| has_own_blocks |= block.is_live() && stacks::authors_of(&block).own_native);
    if has_own_blocks && has_usual_collector && info.can_list_objects() {
        helper::run(|| _ = info::get().and_then(judge_by_live_objects), PATIENCE);
    }
}

fn judge_by_live_objects(info: Info) -> Option<()> {
    let before = info.generations();
    info.collect()?;
    info.suspended(|| {
        let parts = [before, info.generations()].concat();
        let heap = parts.iter().map(|part| part.start).min()?..parts.iter().map(|part| part.end).max()?;
        let mut roots = Vec::new();
        info.for_each_object(|object| {
            let words = (object.start..object.end.saturating_sub(7)).step_by(size_of::<usize>()).map(peek);
            roots.extend(words.filter(|word| heap::is_ours(word & ADDRESS_MASK)));
        })?;
        LISTING.set(Box::new(Listing { heap, roots })).ok()?;
        let mut unreached = Vec::new();
        heap::for_each_block(|block| unreached.extend(block.is_live().then_some(block.start)));
        IS_SUSPENDED.store(true, Relaxed);
        leaks::keep_reachable_blocks();
        IS_SUSPENDED.store(false, Relaxed);
        unreached.retain(|&start| heap::live_block_at(start).is_some_and(|block| !block.marks.reached));
        unreached.sort_unstable();
        UNREACHED.set(Box::new(unreached)).ok()
    })
}

fn listing() -> Option<&'static Listing> {
    LISTING.get().filter(|_| IS_SUSPENDED.load(Relaxed) || UNREACHED.get().is_some())
}

pub fn collected_heap() -> Option<Range<usize>> {
    listing().map(|listing| listing.heap.clone())
}

pub fn for_each_root(keep: &mut dyn FnMut(usize)) {
    listing().iter().flat_map(|listing| &listing.roots).for_each(|&root| keep(root));
}

pub fn is_kept(block: &Block) -> bool {
    UNREACHED.get().is_some_and(|unreached| unreached.binary_search(&block.start).is_err()) || is_runtimes_own(block)
}

/// The runtime loads and compiles under the program's lines, and hides many of its pointers.
fn is_runtimes_own(block: &Block) -> bool {
    let callers = stacks::callers_of(block).map(|address| modules::known_at(address - 1));
    let innermost = callers.filter(|module| module.is_none_or(|it| !modules::is_system_library(it.file_name()))).last();
    innermost.flatten().is_some_and(is_engine)
}
