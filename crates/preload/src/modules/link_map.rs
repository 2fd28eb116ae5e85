//! The loader's list of modules and their exported symbols, read without its locks. `dl_iterate_phdr` would deadlock
//! in `malloc` when another thread's callback waits for a lock that this thread holds, as Python's does for the GIL.
//!
//! Nothing here calls `memcpy` or `strlen`: this is how those are found.

use core::ops::Range;

use seamsan_heap::layout::BLOCKS;
use seamsan_heap::memory::{peek, read_array};

unsafe extern "C" {
    /// `struct r_debug` of <link.h>, whose second word is the first link map.
    static _r_debug: [usize; 2];
    static _DYNAMIC: u8;
}

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_HASH: usize = 4;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STT_GNU_IFUNC: u8 = 10;
const HIDDEN_VERSION: u16 = 0x8000;
const SYMBOL_SIZE: usize = size_of::<libc::Elf64_Sym>();

fn word32(address: usize) -> usize {
    u32::from_ne_bytes(read_array(address)) as usize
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
        seamsan_heap::memory::list(self.0, 24).map(Self).take(1 << 16)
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

    pub fn is_listed(self) -> bool {
        match peek(self.0 + 32) {
            0 => Self::all().next() == Some(self),
            previous => Self(previous).is_allocated() && peek(previous + 24) == self.0,
        }
    }

    /// False once the loader has freed the map, after which a read of it may fault.
    pub fn is_allocated(self) -> bool {
        self.0 != 0 && (!BLOCKS.contains(&self.0) || seamsan_heap::live_block_at(self.0).is_some())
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

    fn table(self, tag: usize) -> Option<usize> {
        let entries = (self.dynamic()..).step_by(16).take_while(|&entry| peek(entry) != 0);
        let address = entries.into_iter().find(|&entry| peek(entry) == tag).map(|entry| peek(entry + 8))?;
        // The loader adjusts these addresses only where the section is writable.
        Some(if address < self.bias() { address + self.bias() } else { address })
    }

    /// The default version of a symbol that the module defines and exports.
    pub fn symbol(self, name: &[u8]) -> Option<Symbol> {
        let (symbols, strings, versions) = (self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?, self.table(DT_VERSYM));
        let matching = |index: usize| {
            let symbol = Symbol { entry: symbols + index * SYMBOL_SIZE, bias: self.bias() };
            let text = strings + word32(symbol.entry);
            let is_default = versions.is_none_or(|at| u16::from_ne_bytes(read_array(at + index * 2)) < HIDDEN_VERSION);
            let is_named = name.iter().chain(&[0]).zip(text..).all(|(&byte, at)| read_array::<1>(at)[0] == byte);
            (is_named && is_default && symbol.is_defined()).then_some(symbol)
        };
        let Some(table) = self.table(DT_GNU_HASH) else {
            return (1..word32(self.table(DT_HASH)? + 4)).find_map(matching);
        };
        let hash = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into())) as usize;
        let (bucket_count, first_hashed) = (word32(table), word32(table + 4));
        let buckets = table + 16 + word32(table + 8) * 8;
        let mut index = word32(buckets + hash.checked_rem(bucket_count)? * 4);
        while index >= first_hashed.max(1) {
            let link = word32(buckets + (bucket_count + index - first_hashed) * 4);
            if let Some(symbol) = (link | 1 == hash | 1).then(|| matching(index)).flatten() {
                return Some(symbol);
            }
            index = if link & 1 == 1 || link == 0 { 0 } else { index + 1 };
        }
        None
    }

    /// The names of the symbols that the module exports, as addresses of C strings.
    pub fn exported_names(self) -> impl Iterator<Item = usize> {
        let [table, symbols, strings] = [DT_GNU_HASH, DT_SYMTAB, DT_STRTAB].map(|tag| self.table(tag).unwrap_or(0));
        let (bucket_count, first_hashed) = (word32(table), word32(table + 4));
        let buckets = table + 16 + word32(table + 8) * 8;
        let last_chain = (0..bucket_count).map(|bucket| word32(buckets + bucket * 4)).max().unwrap_or(0);
        let ends_chain = |index: &usize| word32(buckets + (bucket_count + index - first_hashed) * 4) & 1 == 1;
        let end = (last_chain > 0).then(|| (last_chain..).find(ends_chain)).flatten().map_or(0, |last| last + 1);
        (first_hashed..end).map(move |index| strings + word32(symbols + index * SYMBOL_SIZE))
    }
}

/// An entry of a loaded module's dynamic symbol table.
#[derive(Clone, Copy)]
pub struct Symbol {
    pub entry: usize,
    pub bias: usize,
}

impl Symbol {
    fn is_defined(self) -> bool {
        u16::from_ne_bytes(read_array(self.entry + 6)) != 0
    }

    pub fn range(self) -> Range<usize> {
        let start = self.bias.wrapping_add(peek(self.entry + 8));
        start..start + peek(self.entry + 16)
    }

    /// Where a call goes, which for an indirect function is what its resolver says.
    pub fn address(self) -> usize {
        if read_array::<1>(self.entry + 4)[0] & 15 != STT_GNU_IFUNC {
            return self.range().start;
        }
        // SAFETY: the symbol's type says that it is a resolver, and on x86-64 those take no arguments.
        unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(self.range().start)() }
    }
}
