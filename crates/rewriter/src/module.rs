//! What a module's file says of its code.

use std::ops::Range;

use object::elf;
use object::read::elf::{Dyn, ElfFile64, ElfSection64, FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{Endianness, Object, ObjectSection, ObjectSegment};

use crate::unwinding::{self, Unwound};
use crate::{Refusal, arch};

const LITTLE: Endianness = Endianness::Little;
/// The copy is up to six times as long, and both must lie within reach of a jump.
const MAX_TEXT: usize = 160 << 20;

pub type File<'a> = ElfFile64<'a, Endianness>;

/// Addresses in the code count from its start.
pub struct Module<'a> {
    pub start: u64,
    pub text: &'a [u8],
    /// The code that leads to other modules, as the symbols count.
    pub stubs: Vec<Range<u64>>,
    /// Code has absolute addresses only if the module can't be moved.
    pub is_fixed: bool,
    /// In order.
    pub functions: Vec<Unwound>,
    /// The places in the code that a symbol names as code, and as data.
    pub symbols: Vec<u32>,
    pub objects: Vec<u32>,
    /// Those to which the module's data points.
    pub pointers: Vec<u32>,
}

impl<'a> Module<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let file = File::parse(bytes).ok().filter(|file| file.elf_header().e_machine(LITTLE) == arch::ELF_MACHINE);
        let file = file.ok_or(Refusal::Unreadable)?;
        refuse_odd(&file, bytes)?;
        let (start, text, stubs) = code_of(&file).ok_or(Refusal::NoFunctions)?;
        if text.len() > MAX_TEXT {
            return Err(Refusal::TooLarge);
        }
        let is_fixed = file.elf_header().e_type(LITTLE) == elf::ET_EXEC;
        let (functions, symbols, objects, pointers) = Default::default();
        let mut module = Self { start, text, stubs, is_fixed, functions, symbols, objects, pointers };
        module.functions = unwinding::functions(&file, &module).ok_or(Refusal::NoFunctions)?;

        for symbol in file.elf_dynamic_symbol_table().iter().chain(file.elf_symbol_table().iter()) {
            let at = module.offset_of(symbol.st_value(LITTLE)).filter(|_| !symbol.is_undefined(LITTLE));
            match symbol.st_type() {
                elf::STT_OBJECT => module.objects.extend(at),
                elf::STT_FUNC | elf::STT_GNU_IFUNC => module.symbols.extend(at),
                elf::STT_NOTYPE if symbol.st_bind() != elf::STB_LOCAL => module.symbols.extend(at),
                _ => {}
            }
        }
        let tables = file.elf_section_table().iter().filter_map(|section| section.rela(LITTLE, bytes).ok()?);
        let relative = tables.flat_map(|(table, _)| table).filter(|entry| entry.r_sym(LITTLE, false) == 0);
        module.pointers = relative.filter_map(|entry| module.offset_of(entry.r_addend(LITTLE) as u64)).collect();
        Ok(module)
    }

    pub fn offset_of(&self, address: u64) -> Option<u32> {
        address.checked_sub(self.start).filter(|&offset| offset < self.text.len() as u64).map(|offset| offset as u32)
    }
}

/// The address and the bytes of the largest run of sections with code, and the addresses of the linker's stubs.
type Code<'a> = (u64, &'a [u8], Vec<Range<u64>>);

fn code_of<'a>(file: &File<'a>) -> Option<Code<'a>> {
    let is_stubs = |name: &str| name.contains("plt") || matches!(name, ".init" | ".fini");
    let sections = file.sections().filter(|section| section.kind() == object::SectionKind::Text);
    let describe = |it: ElfSection64<'a, '_, Endianness>| {
        (it.address()..it.address().saturating_add(it.size()), it.name().is_ok_and(is_stubs))
    };
    let mut sections: Vec<_> = sections.map(describe).collect();
    sections.sort_unstable_by_key(|(range, _)| range.start);
    let bytes_of = |run: &[(Range<u64>, bool)]| {
        let (start, end) = (run[0].0.start, run[run.len() - 1].0.end);
        file.segments().find_map(|segment| Some((start, segment.data_range(start, end - start).ok()??)))
    };
    const WIDEST_GAP: u64 = 4096;
    let runs = sections.chunk_by(|(one, a), (next, b)| a == b && next.start.saturating_sub(one.end) < WIDEST_GAP);
    let (start, text) = runs.filter(|run| !run[0].1).filter_map(bytes_of).max_by_key(|(_, text)| text.len())?;
    Some((start, text, sections.into_iter().filter_map(|(range, is_stubs)| is_stubs.then_some(range)).collect()))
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
