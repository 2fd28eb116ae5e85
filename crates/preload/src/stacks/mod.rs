//! Records stacks. A site, the few innermost frames, is found at every call and serves as a short stack.
//! A whole stack costs more, and is taken for the blocks that the allocator chooses.

mod cfi;
pub mod depot;
mod describe;
pub mod jit;
mod key;
mod site;
mod site_cache;
mod unwind;
mod whole;

use crate::hooks::once;
use crate::modules;
use crate::thread::Thread;
pub use depot::{Path, Text};
pub use describe::describe;
use key::{Key, Meaning};
pub use site::{Authors, OWN_LINES, Origin, Site, inner_site, seek_own_native_frames, site_of, token_of_lines};
pub use site_cache::{Class, TOKEN_CODE_BITS, forget_busy_sites, forget_cached_sites};
pub use unwind::{Caller, Code, Cursor, Rule, Step};
pub use whole::{Memo, Reach, whole};

const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;

/// Adds a word to a hash, whose high bits are the best.
#[inline(always)]
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(MIXER)
}

#[inline(always)]
fn once_key(thread: &Thread) -> Option<Key> {
    if thread.once.get() == 0 { None } else { once::module_in_progress(thread).map(Key::once) }
}

/// Attaches what a block held to the stack of its free.
pub fn labelled(stack: Path, label: &str) -> Path {
    Text::new(label.as_bytes()).map_or(stack, |text| stack.with(Key::label(text)))
}

pub fn label_of(stack: Path) -> Option<Text> {
    if let Meaning::Label(text) = stack.nodes().next()?.key().meaning() { Some(text) } else { None }
}

/// Whether a return address is in this library.
pub fn is_ours(pc: usize) -> bool {
    modules::own_range().contains(&pc)
}
