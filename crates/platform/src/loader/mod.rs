//! The loader's view of the process: its modules, their symbols, and the definitions behind this library's hooks.

pub mod early;
mod exports;
mod link_map;
pub mod next;

use core::ops::Range;

pub use exports::{Relocation, Symbol};
pub use link_map::LinkMap;

/// This library's own addresses.
pub fn own_range() -> Range<usize> {
    unsafe extern "C" {
        static __ehdr_start: u8;
        static _end: u8;
    }
    &raw const __ehdr_start as usize..&raw const _end as usize
}

/// Whether an address is in this library.
pub fn is_own(address: usize) -> bool {
    own_range().contains(&address)
}
