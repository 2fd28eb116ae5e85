//! The loader's list of modules, read without its locks. `dl_iterate_phdr` would deadlock
//! in `malloc` when another thread's callback waits for a lock that this thread holds, as Python's does for the GIL.
//!
//! Nothing here calls `memcpy` or `strlen`: this is how those are found.

use crate::memory::{Live, Memory, peek, read_array};

unsafe extern "C" {
    /// `struct r_debug` of <link.h>, whose second word is the first link map.
    static _r_debug: [usize; 2];
    static _DYNAMIC: u8;
}

/// The address of a `struct link_map`, which is also what `dlopen` returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LinkMap(pub usize);

impl LinkMap {
    pub fn all() -> impl Iterator<Item = Self> {
        Self(peek(&raw const _r_debug as usize + 8)).onwards()
    }

    pub fn own() -> Self {
        Self::all().find(|map| map.dynamic() == &raw const _DYNAMIC as usize).unwrap_or(Self(0))
    }

    /// This module and those that were loaded after it.
    pub fn onwards(self) -> impl Iterator<Item = Self> {
        // A map that is freed under the walk may lead anywhere, even in a circle.
        Live.list(self.0, 24).map(Self).take(1 << 16)
    }

    /// What is added to the addresses in the module's file.
    pub fn bias(self) -> usize {
        peek(self.0)
    }

    /// The address of its path, which is empty for the executable.
    pub fn name(self) -> usize {
        peek(self.0 + 8)
    }

    pub fn dynamic(self) -> usize {
        peek(self.0 + 16)
    }

    /// None for the first.
    pub fn previous(self) -> Option<Self> {
        Some(Self(peek(self.0 + 32))).filter(|previous| previous.0 != 0)
    }

    pub fn next(self) -> Self {
        Self(peek(self.0 + 24))
    }

    /// The program headers. Their place in the map is private to glibc, so it is found in the executable's map, where
    /// the kernel's values for them stand next to each other.
    pub fn segments(self) -> impl Iterator<Item = libc::Elf64_Phdr> + Clone {
        // SAFETY: `getauxval` only reads what the loader saved.
        let [headers, count] = [libc::AT_PHDR, libc::AT_PHNUM].map(|key| unsafe { libc::getauxval(key) } as usize);
        let main = Self::all().next().unwrap_or(self).0;
        let count_at = |map: usize, field: usize| usize::from(u16::from_ne_bytes(read_array(map + field + 16)));
        let field =
            (40..1200).step_by(8).find(|&field| peek(main + field) == headers && count_at(main, field) == count);
        let (first, count) = field.map_or((0, 0), |field| (peek(self.0 + field), count_at(self.0, field)));
        (0..count).map(move |index| {
            let bytes: [u8; 56] = read_array(first + index * size_of::<libc::Elf64_Phdr>());
            // SAFETY: a program header is plain numbers.
            unsafe { core::mem::transmute(bytes) }
        })
    }
}
