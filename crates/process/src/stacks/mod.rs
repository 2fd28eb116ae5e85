//! Records stacks. A site, the few innermost frames, is found at every call and serves as a short stack.
//! A whole stack costs more, and is taken for the blocks that the allocator chooses.

mod describe;
pub mod jit;
mod last_token;
mod position;
mod recorder;
mod rules;
mod site;
mod site_cache;
mod threads;
mod whole;

use seamsan_heap::layout::STACKS;
use seamsan_stacks::{Depot, Key, Meaning};
pub use seamsan_stacks::{Path, Step};

use crate::modules::{Module, Whose};
use crate::nodes::MappedNodes;
use crate::tables;
pub use describe::{describe, describe_address};
pub use last_token::LastToken;
pub use position::ManagedPosition;
pub use recorder::{InProgress, Recorder};
pub use rules::{caller_of, frames, function_at, known_caller_of, step_at, whose_code_at};
pub use site::{
    OWN_LINES, Site, SiteQuery, authors_of, inner_site, return_addresses_of, seek_own_native_frames, site_of,
    token_of_lines,
};
pub use site_cache::{Classed, TOKEN_CODE_BITS, forget_busy_sites, forget_cached_sites};
pub use threads::ThreadId;
pub use whole::Reach;

// SAFETY: the heap leaves this range to its user, and nothing else names it.
static DEPOT: Depot<MappedNodes<{ STACKS.start }>> = Depot::new(unsafe { MappedNodes::new() });
const _: () = assert!(1 << Path::BITS == seamsan_heap::MAX_STACK);

/// Attaches what a block held to the stack of its free.
pub fn labelled(stack: Path, label: &str) -> Path {
    tables::keep_text(label.as_bytes()).map_or(stack, |text| DEPOT.with(stack, Key::label(text)))
}

pub fn label_of(stack: Path) -> Option<&'static [u8]> {
    if let Meaning::Label(text) = DEPOT.keys(stack).next()?.meaning() { Some(tables::text(text)) } else { None }
}

/// What the policy remembers of a site. The root stands for the sites that a full depot has no room for.
#[inline(always)]
pub fn history(site: Path) -> Option<seamsan_policy::History<'static>> {
    (site != Path::ROOT).then(|| seamsan_policy::History::new(DEPOT.words(site)))
}

/// Ties the module's frames to the module, since another may be loaded at its addresses.
pub fn module_unloaded(module: &Module) {
    forget_cached_sites(0..u64::MAX);
    rules::forget_cached();
    DEPOT.change_keys(|key| {
        let address = key.return_address().filter(|address| module.range.contains(&(address - 1)))?;
        Some(Key::unloaded(module.index, address - module.bias))
    });
}

pub fn module_loaded(module: &Module) {
    if module.whose == Whose::Own {
        seek_own_native_frames();
    }
    // It is back where it was, and reloading should not grow the depot.
    if module.was_unloaded() {
        DEPOT.change_keys(|key| {
            let (_, offset) = key.as_unloaded().filter(|&(index, _)| index == module.index)?;
            Some(Key::native(module.bias + offset))
        });
    }
}
