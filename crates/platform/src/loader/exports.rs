//! A loaded module's dynamic symbols and relocations.
//!
//! Nothing here calls `memcpy` or `strlen`: this is how those are found.

use core::ops::Range;

use super::LinkMap;
use crate::memory::{peek, read_array};

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_RPATH: usize = 15;
const DT_JMPREL: usize = 23;
const DT_RUNPATH: usize = 29;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STB_GLOBAL: u8 = 1;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
const HIDDEN_VERSION: u16 = 0x8000;
const SYMBOL_SIZE: usize = size_of::<libc::Elf64_Sym>();
const RELOCATION_SIZE: usize = 24;

fn word32(address: usize) -> usize {
    u32::from_ne_bytes(read_array(address)) as usize
}

/// The tables of a module's dynamic section. The address of one that it lacks is zero.
#[derive(Clone, Copy)]
pub struct Exports {
    bias: usize,
    symbols: usize,
    strings: usize,
    versions: usize,
    gnu_hash: usize,
    old_hash: usize,
}

impl LinkMap {
    #[inline(always)]
    fn entry(self, tag: usize) -> Option<usize> {
        let mut entry = self.dynamic();
        while entry != 0 && peek(entry) != 0 {
            if peek(entry) == tag {
                return Some(peek(entry + 8));
            }
            entry += 16;
        }
        None
    }

    #[inline(always)]
    fn table(self, tag: usize) -> usize {
        // The loader adjusts these addresses only where the section is writable.
        self.entry(tag).map_or(0, |address| if address < self.bias() { address + self.bias() } else { address })
    }

    pub fn exports(self) -> Exports {
        let gnu_hash = self.table(DT_GNU_HASH);
        Exports {
            bias: self.bias(),
            symbols: self.table(DT_SYMTAB),
            strings: self.table(DT_STRTAB),
            versions: self.table(DT_VERSYM),
            gnu_hash,
            old_hash: if gnu_hash == 0 { self.table(DT_HASH) } else { 0 },
        }
    }

    /// The default version of a symbol that the module defines and exports.
    pub fn symbol(self, name: &[u8]) -> Option<Symbol> {
        self.exports().symbol(name)
    }

    /// The address of the name by which other modules need it.
    pub fn soname(self) -> Option<usize> {
        self.entry(DT_SONAME).map(|offset| self.table(DT_STRTAB) + offset)
    }

    /// The address of its own list of folders with libraries.
    pub fn search_path(self) -> Option<usize> {
        self.entry(DT_RUNPATH).or_else(|| self.entry(DT_RPATH)).map(|offset| self.table(DT_STRTAB) + offset)
    }

    /// The addresses of the names of the libraries that it is linked to.
    pub fn needed(self) -> impl Iterator<Item = usize> {
        let entries = (self.dynamic()..).step_by(16).take_while(|&entry| peek(entry) != 0);
        entries.filter(|&entry| peek(entry) == DT_NEEDED).map(move |entry| self.table(DT_STRTAB) + peek(entry + 8))
    }

    #[inline(always)]
    pub fn for_each_relocation(self, visit: impl FnMut(Relocation)) {
        self.for_relocations_from(0, visit);
    }

    /// Leaves out the many at the start that have no symbol.
    pub fn for_each_symbol_relocation(self, visit: impl FnMut(Relocation)) {
        self.for_relocations_from(self.entry(DT_RELACOUNT).unwrap_or(0), visit);
    }

    #[inline(always)]
    fn for_relocations_from(self, first: usize, mut visit: impl FnMut(Relocation)) {
        let mut visit_table = |table, size, first| {
            for index in first..self.entry(size).unwrap_or(0) / RELOCATION_SIZE {
                let entry = table + index * RELOCATION_SIZE;
                let (place, info, addend) = (self.bias().wrapping_add(peek(entry)), peek(entry + 8), peek(entry + 16));
                visit(Relocation { place, kind: info as u32, symbol: info >> 32, addend });
            }
        };
        visit_table(self.table(DT_RELA), DT_RELASZ, first);
        visit_table(self.table(DT_JMPREL), DT_PLTRELSZ, 0);
    }
}

/// A word that the loader fills in.
#[derive(Clone, Copy)]
pub struct Relocation {
    pub place: usize,
    pub kind: u32,
    /// An index in the module's symbol table, or zero.
    pub symbol: usize,
    pub addend: usize,
}

impl Exports {
    /// The default version of a symbol that the module defines.
    pub fn symbol(self, name: &[u8]) -> Option<Symbol> {
        self.find(name, false)
    }

    /// That, or else a version which is kept for programs that were linked long ago.
    pub fn symbol_of_any_version(self, name: &[u8]) -> Option<Symbol> {
        self.find(name, false).or_else(|| self.find(name, true))
    }

    /// The name of the symbol at an index, which the module may define or import.
    ///
    /// # Safety
    /// The module must stay loaded while the name is used.
    pub unsafe fn name(self, index: usize) -> &'static [u8] {
        let start = self.strings + word32(self.symbols + index * SYMBOL_SIZE);
        let length = (start..).take_while(|&at| read_array::<1>(at)[0] != 0).count();
        // SAFETY: the bytes were just read, and the caller answers for the rest.
        unsafe { core::slice::from_raw_parts(start as *const u8, length) }
    }

    pub fn is_named(self, index: usize, name: &[u8]) -> bool {
        let text = self.strings + word32(self.at(index).entry);
        name.iter().chain(&[0]).zip(text..).all(|(&byte, at)| read_array::<1>(at)[0] == byte)
    }

    /// None if the module only imports the symbol at an index.
    pub fn definition(self, index: usize) -> Option<Symbol> {
        Some(self.at(index)).filter(|symbol| symbol.is_defined())
    }

    fn at(self, index: usize) -> Symbol {
        Symbol { entry: self.symbols + index * SYMBOL_SIZE, bias: self.bias }
    }

    fn find(self, name: &[u8], is_old: bool) -> Option<Symbol> {
        let matching = |index: usize| {
            let symbol = self.at(index);
            let version =
                if self.versions == 0 { 0 } else { u16::from_ne_bytes(read_array(self.versions + index * 2)) };
            (self.is_named(index, name) && (version >= HIDDEN_VERSION) == is_old && symbol.is_defined())
                .then_some(symbol)
        };
        let table = self.gnu_hash;
        if table == 0 {
            return self.old_chain(name)?.find_map(matching);
        }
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

    /// The symbols that may have a name, by the System V hash table.
    fn old_chain(self, name: &[u8]) -> Option<impl Iterator<Item = usize>> {
        let table = Some(self.old_hash).filter(|&table| table != 0)?;
        let hash = name.iter().fold(0u32, |hash, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xF0)) & 0x0FFF_FFFF
        });
        let (bucket_count, symbol_count, buckets) = (word32(table), word32(table + 4), table + 8);
        let first = word32(buckets + (hash as usize).checked_rem(bucket_count)? * 4);
        let chain =
            core::iter::successors(Some(first), move |index| Some(word32(buckets + (bucket_count + index) * 4)));
        Some(chain.take_while(|&index| index != 0).take(symbol_count))
    }

    /// Every symbol that the module exports, with its name. It must have a GNU hash table.
    ///
    /// # Safety
    /// As for [`Exports::name`].
    pub unsafe fn all(self) -> impl Iterator<Item = (&'static [u8], Symbol)> {
        let table = self.gnu_hash;
        let (bucket_count, first_hashed) = (word32(table), word32(table + 4));
        let buckets = table + 16 + word32(table + 8) * 8;
        let last_chain = (0..bucket_count).map(|bucket| word32(buckets + bucket * 4)).max().unwrap_or(0);
        let ends_chain = |index: &usize| word32(buckets + (bucket_count + index - first_hashed) * 4) & 1 == 1;
        let end = (last_chain > 0).then(|| (last_chain..).find(ends_chain)).flatten().map_or(0, |last| last + 1);
        // SAFETY: as the caller promised.
        (first_hashed..end).map(move |index| (unsafe { self.name(index) }, self.at(index)))
    }
}

/// An entry of a loaded module's dynamic symbol table.
#[derive(Clone, Copy)]
pub struct Symbol {
    entry: usize,
    bias: usize,
}

impl Symbol {
    fn is_defined(self) -> bool {
        u16::from_ne_bytes(read_array(self.entry + 6)) != 0
    }

    fn kind(self) -> u8 {
        read_array::<1>(self.entry + 4)[0] & 15
    }

    /// Unique symbols count too.
    pub fn is_weak(self) -> bool {
        read_array::<1>(self.entry + 4)[0] >> 4 != STB_GLOBAL
    }

    pub fn is_function(self) -> bool {
        matches!(self.kind(), STT_FUNC | STT_GNU_IFUNC)
    }

    /// The address of its `Elf64_Sym`.
    pub fn entry(self) -> usize {
        self.entry
    }

    pub fn bias(self) -> usize {
        self.bias
    }

    pub fn range(self) -> Range<usize> {
        let start = self.bias.wrapping_add(peek(self.entry + 8));
        start..start + peek(self.entry + 16)
    }

    /// Where a call goes, which for an indirect function is what its resolver says.
    pub fn address(self) -> usize {
        if self.kind() != STT_GNU_IFUNC {
            return self.range().start;
        }
        // SAFETY: the symbol's type says that it is a resolver.
        unsafe { crate::arch::call_resolver(self.range().start) }
    }
}
