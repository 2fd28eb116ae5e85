//! What an ELF file's headers and symbol tables say.

use std::ops::Range;

use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, Object, ObjectSection, elf};
use object::{ObjectSegment, ObjectSymbol, ObjectSymbolTable, ReadRef, RelocationTarget};

pub struct Elf<'a> {
    pub file: ElfFile64<'a, Endianness>,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
    pub is_defined: bool,
    pub is_function: bool,
}

const LITTLE: Endianness = Endianness::Little;

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        ElfFile64::parse(bytes).ok().map(|file| Self { file })
    }

    /// What is loaded at an address.
    pub fn bytes_at(&self, address: u64, length: u64) -> Option<&[u8]> {
        let position = self.file.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            start.checked_add(address.checked_sub(segment.address()).filter(|&distance| distance < size)?)
        })?;
        self.file.data().read_bytes_at(position, length).ok()
    }

    /// The name of the symbol whose address the loader puts at an address.
    pub fn import_in(&self, slot: u64) -> Option<String> {
        let (_, relocation) = self.file.dynamic_relocations()?.find(|&(address, _)| address == slot)?;
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        Some(self.file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?.to_owned())
    }

    pub fn is_for_this_processor(&self) -> bool {
        self.file.elf_header().e_machine(LITTLE) == crate::arch::ELF_MACHINE
    }

    /// The path of the loader that it asks for.
    pub fn interpreter(&self) -> Option<&'a [u8]> {
        self.file.elf_program_headers().iter().find_map(|header| header.interpreter(LITTLE, self.file.data()).ok()?)
    }

    /// The libraries that it is linked to.
    pub fn needed(&self) -> Vec<&'a [u8]> {
        let Ok(Some((entries, strings))) = self.file.elf_section_table().dynamic(LITTLE, self.file.data()) else {
            return Vec::new();
        };
        let strings = self.section_bytes(strings);
        let needed = entries.iter().filter(|entry| entry.d_tag(LITTLE) == elf::DT_NEEDED);
        needed.map(|entry| string_at(strings, entry.d_val(LITTLE) as usize)).collect()
    }

    fn section_bytes(&self, index: object::SectionIndex) -> &'a [u8] {
        let section = self.file.elf_section_table().section(index);
        section.and_then(|section| section.data(LITTLE, self.file.data())).unwrap_or_default()
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.file.section_by_name(name).is_some_and(|section| section.file_range().is_some())
    }

    pub fn section(&self, name: &str) -> Option<std::borrow::Cow<'a, [u8]>> {
        self.file.section_by_name(name)?.uncompressed_data().ok()
    }

    pub fn code_size(&self) -> u64 {
        let code = self.file.sections().filter(|section| section.kind() == object::SectionKind::Text);
        code.map(|section| section.size()).fold(0, u64::saturating_add)
    }

    pub fn section_contains(&self, name: &str, text: &[u8]) -> bool {
        let data = self.file.section_by_name(name).and_then(|section| section.data().ok());
        data.is_some_and(|data| memchr::memmem::find(data, text).is_some())
    }

    /// The symbols that the loader sees.
    pub fn dynamic_symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        self.symbols_in(self.file.elf_dynamic_symbol_table())
    }

    /// Those, and the ones that stripping would remove.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        self.dynamic_symbols().chain(self.symbols_in(self.file.elf_symbol_table()))
    }

    pub fn export(&self, name: &str) -> Option<Range<u64>> {
        self.dynamic_symbols().find(|symbol| symbol.is_defined && symbol.name == name.as_bytes()).map(|it| it.addresses)
    }

    pub fn build_id(&self) -> Option<String> {
        self.file.build_id().ok()?.map(hex::encode)
    }

    pub fn functions_ending_in(&self, endings: &[String]) -> Vec<(String, Range<u64>)> {
        self.functions(|name| endings.iter().any(|ending| name.ends_with(ending.as_bytes())))
    }

    pub fn functions_containing(&self, parts: &[String]) -> Vec<(String, Range<u64>)> {
        let finders: Vec<_> = parts.iter().map(memchr::memmem::Finder::new).collect();
        self.functions(|name| finders.iter().any(|finder| finder.find(name).is_some()))
    }

    fn functions(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Vec<(String, Range<u64>)> {
        let functions = self.symbols().filter(|it| it.is_defined && it.is_function && is_wanted(it.name));
        functions.map(|symbol| (String::from_utf8_lossy(symbol.name).into_owned(), symbol.addresses)).collect()
    }

    fn symbols_in(
        &self,
        table: &object::read::elf::SymbolTable<'a, elf::FileHeader64<Endianness>>,
    ) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
        let strings = self.section_bytes(table.string_section());
        table.symbols().iter().map(move |symbol| Symbol {
            name: string_at(strings, symbol.st_name(LITTLE) as usize),
            addresses: symbol.st_value(LITTLE)..symbol.st_value(LITTLE).saturating_add(symbol.st_size(LITTLE)),
            is_defined: !symbol.is_undefined(LITTLE),
            is_function: symbol.st_type() == elf::STT_FUNC,
        })
    }
}

fn string_at(strings: &[u8], offset: usize) -> &[u8] {
    let rest = strings.get(offset..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(0)]
}
