//! What a module's file says of its code.

use std::ops::Range;

use object::elf;
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{Endianness, Object, ObjectSection};

use super::{Code, Segment, unwinding};
use crate::{Options, Refusal, arch};

const LITTLE: Endianness = Endianness::Little;
/// The copy is up to ten times as long, and both must lie within reach of a jump.
pub const MAX_TEXT: usize = 160 << 20;

pub type File<'a> = ElfFile64<'a, Endianness>;

struct Section<'a> {
    name: &'a str,
    addresses: Range<u64>,
    bytes: &'a [u8],
}

impl<'a> Code<'a> {
    pub fn from_file(bytes: &'a [u8], options: Options) -> Result<Self, Refusal> {
        let file = File::parse(bytes).ok().filter(|file| file.elf_header().e_machine(LITTLE) == arch::ELF_MACHINE);
        let file = file.ok_or(Refusal::Unreadable)?;
        refuse_odd(&file, bytes)?;
        let is_fixed = file.elf_header().e_type(LITTLE) == elf::ET_EXEC;
        let mut code = Self { is_fixed, segments: segments_of(&file), ..Self::default() };
        let sections = code_sections(&file);
        code.take_text(&sections).ok_or(Refusal::NoFunctions)?;
        if code.text.len() > MAX_TEXT {
            return Err(Refusal::TooLarge);
        }
        code.functions = unwinding::functions(&file, &code, options).ok_or(Refusal::NoFunctions)?;
        code.read_symbols(&file, &sections);
        code.read_relocations(&file);
        Ok(code)
    }

    /// The text runs from the first section of functions to the last, in the segment that has the most of them.
    fn take_text(&mut self, sections: &[Section<'a>]) -> Option<()> {
        let (stubs, sections): (Vec<_>, Vec<_>) =
            sections.iter().partition(|it| it.name.contains("plt") || matches!(it.name, ".init" | ".fini"));
        let size_in = |segment: &&Segment| {
            sections
                .iter()
                .filter(|it| segment.addresses.contains(&it.addresses.start))
                .map(|it| it.bytes.len())
                .sum::<usize>()
        };
        let segment = self.segments.iter().max_by_key(size_in)?.addresses.clone();
        let (near, far): (Vec<_>, Vec<_>) = sections.into_iter().partition(|it| segment.contains(&it.addresses.start));
        let (start, end) = (near.first()?.addresses.start, near.iter().map(|it| it.addresses.end).max()?);
        (self.start, self.text) = (start, self.data_from(start).get(..usize::try_from(end - start).ok()?)?);
        for section in near {
            let range = u32::try_from(section.addresses.start - start).ok()?
                ..u32::try_from(section.addresses.end - start).ok()?;
            if self.sections.last().is_none_or(|last| last.end <= range.start) {
                self.sections.push(range);
            }
        }
        self.stubs = stubs.into_iter().map(|it| it.addresses.clone()).collect();
        self.elsewhere = far.into_iter().map(|it| it.bytes).collect();
        Some(())
    }

    fn read_symbols(&mut self, file: &File, sections: &[Section]) {
        for table in [file.elf_dynamic_symbol_table(), file.elf_symbol_table()] {
            for symbol in table.iter().filter(|symbol| !symbol.is_undefined(LITTLE)) {
                let at = self.offset_of(symbol.st_value(LITTLE));
                match symbol.st_type() {
                    elf::STT_OBJECT => self.objects.extend(at),
                    elf::STT_FUNC | elf::STT_GNU_IFUNC => self.symbols.extend(at),
                    elf::STT_NOTYPE => {
                        self.symbols.extend(at.filter(|_| symbol.st_bind() != elf::STB_LOCAL));
                        // The linker makes such a symbol only for a program that asks for it.
                        let bounded =
                            table.symbol_name(LITTLE, symbol).ok().and_then(|name| name.strip_prefix(b"__stop_"));
                        let section = sections.iter().find(|section| Some(section.name.as_bytes()) == bounded);
                        let start = section.and_then(|section| self.offset_of(section.addresses.start));
                        self.exposed.extend(start.zip(section).map(|(start, it)| start..start + it.bytes.len() as u32));
                    }
                    _ => {}
                }
            }
        }
    }

    fn read_relocations(&mut self, file: &File) {
        let tables =
            file.elf_section_table().iter().filter(|section| section.sh_flags(LITTLE).contains(elf::SHF_ALLOC));
        for entry in tables.filter_map(|section| section.rela(LITTLE, file.data()).ok()?).flat_map(|(table, _)| table) {
            let Some(index) = entry.symbol(LITTLE, false) else {
                self.pointers.extend(self.offset_of(entry.r_addend(LITTLE) as u64));
                continue;
            };
            let symbol =
                file.elf_dynamic_symbol_table().symbol(index).ok().filter(|it| it.st_type() == elf::STT_OBJECT);
            if let Some(symbol) =
                symbol.filter(|it| !it.is_undefined(LITTLE) && entry.r_type(LITTLE, false) == arch::IMPORT)
            {
                self.imports.insert(entry.r_offset(LITTLE), symbol.st_value(LITTLE));
            }
        }
    }
}

fn segments_of<'a>(file: &File<'a>) -> Vec<Segment<'a>> {
    let loaded = file.elf_program_headers().iter().filter(|header| header.p_type(LITTLE) == elf::PT_LOAD);
    let segment = |header: &elf::ProgramHeader64<Endianness>| Segment {
        addresses: header.p_vaddr(LITTLE)..header.p_vaddr(LITTLE).saturating_add(header.p_memsz(LITTLE)),
        bytes: header.data(LITTLE, file.data()).unwrap_or_default(),
        is_writable: header.p_flags(LITTLE).contains(elf::PF_W),
    };
    loaded.map(segment).collect()
}

/// In order.
fn code_sections<'a>(file: &File<'a>) -> Vec<Section<'a>> {
    let with_code = file.sections().filter(|it| it.kind() == object::SectionKind::Text && it.size() > 0);
    let sections = with_code.filter_map(|it| {
        Some(Section {
            name: it.name().ok()?,
            addresses: it.address()..it.address().checked_add(it.size())?,
            bytes: it.data().ok()?,
        })
    });
    let mut sections: Vec<_> = sections.collect();
    sections.sort_unstable_by_key(|section| section.addresses.start);
    sections
}

fn refuse_odd(file: &File, bytes: &[u8]) -> Result<(), Refusal> {
    let mut entries = file.elf_program_headers().iter().filter_map(|it| it.dynamic(LITTLE, bytes).ok()?).flatten();
    if entries.any(|entry| entry.d_tag(LITTLE) == elf::DT_TEXTREL) {
        return Err(Refusal::TextRelocations);
    }
    // The kernel restarts a sequence that it knows by its addresses, and BoringSSL hashes its own code.
    let hashes_itself = file.symbol_by_name("BORINGSSL_bcm_text_hash").is_some();
    if file.section_by_name("__rseq_cs").is_some() || hashes_itself {
        return Err(Refusal::Immovable);
    }
    Ok(())
}
