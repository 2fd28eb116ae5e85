//! The table of functions and lines by which Go unwinds its own stacks. Stripping leaves it in place.

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use seamsan_host::memory::Memory;

/// How the table starts from Go 1.20 on, with its padding.
const MAGIC: [u8; 6] = [0xF1, 0xFF, 0xFF, 0xFF, 0, 0];
const WORD: usize = size_of::<usize>();

/// The places of words in the runtime's `moduledata`.
mod module_data {
    pub const HEADER: usize = 0;
    pub const NAMES: usize = 1;
    pub const UNITS: usize = 4;
    pub const FILES: usize = 7;
    pub const VALUES: usize = 10;
    pub const RECORDS: usize = 13;
    pub const ENTRIES: usize = 16;
    pub const ENTRY_COUNT: usize = 17;
    pub const TEXT: usize = 22;
    pub const FUNCTION_DATA: usize = 40;
}

/// The offsets in a function's record, `_func`.
mod record {
    pub const NAME: usize = 4;
    pub const FRAME_SIZES: usize = 16;
    pub const FILES: usize = 20;
    pub const LINES: usize = 24;
    pub const LIST_COUNT: usize = 28;
    pub const UNIT: usize = 32;
    pub const FLAGS: usize = 41;
    pub const DATA_COUNT: usize = 43;
    /// The further lists, and then the data.
    pub const LISTS: usize = 44;
    /// The list that gives each instruction's inlined call, and the datum that holds those calls.
    pub const INLINED_LIST: usize = 2;
    pub const INLINED_DATUM: usize = 3;
    pub const IS_ASSEMBLY: u8 = 4;
}

/// The size of an `inlinedCall`, and the offsets in it.
mod inlined_call {
    pub const SIZE: usize = 16;
    pub const NAME: usize = 4;
    pub const PLACE_IN_CALLER: usize = 8;
}

#[derive(Clone, Copy)]
pub struct Table<M> {
    memory: M,
    module_data: usize,
}

#[derive(Clone)]
pub struct Function {
    pub code: Range<usize>,
    record: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    pub function: String,
    pub file: Option<Vec<u8>>,
    pub number: Option<u32>,
}

impl<M: Memory> Table<M> {
    /// Searches a module's writable data. Nothing outside `image` is read.
    pub fn find(memory: M, data: Range<usize>, image: &impl Fn(usize) -> bool) -> Option<Self> {
        /// Where the header says how far behind it the names lie.
        const NAMES_IN_HEADER: usize = 32;
        let is_genuine = |table: &Self| {
            let (header, names) = (table.field(module_data::HEADER), table.field(module_data::NAMES));
            header < names
                && image(header)
                && image(names)
                && memory.bytes(header) == MAGIC
                && header.wrapping_add(memory.word(header + NAMES_IN_HEADER)) == names
        };
        let places = (data.start.next_multiple_of(WORD)..data.end.saturating_sub(2 * WORD)).step_by(WORD);
        places.map(|module_data| Self { memory, module_data }).find(is_genuine)
    }

    fn field(self, place: usize) -> usize {
        self.memory.word(self.module_data + place * WORD)
    }

    fn number_at(self, address: usize) -> usize {
        u32::from_le_bytes(self.memory.bytes(address)) as usize
    }

    fn byte_at(self, address: usize) -> u8 {
        self.memory.bytes::<1>(address)[0]
    }

    fn text_at(self, address: usize) -> impl Iterator<Item = u8> {
        (address..).map(move |address| self.byte_at(address)).take_while(|&byte| byte != 0)
    }

    pub fn text(self) -> Range<usize> {
        self.field(module_data::TEXT)..self.field(module_data::TEXT + 1)
    }

    /// The last entry only marks the end of the code.
    fn function_count(self) -> usize {
        self.field(module_data::ENTRY_COUNT).saturating_sub(1)
    }

    fn function(self, index: usize) -> Function {
        const ENTRY_SIZE: usize = 8;
        let entry = self.field(module_data::ENTRIES) + index * ENTRY_SIZE;
        let start_of = |entry| self.field(module_data::TEXT) + self.number_at(entry);
        Function {
            code: start_of(entry)..start_of(entry + ENTRY_SIZE),
            record: self.field(module_data::RECORDS) + self.number_at(entry + 4),
        }
    }

    pub fn function_at(self, address: usize) -> Option<Function> {
        let mut candidates = 0..self.function_count();
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            match self.function(middle) {
                function if address < function.code.start => candidates.end = middle,
                function if address >= function.code.end => candidates.start = middle + 1,
                function => return Some(function),
            }
        }
        None
    }

    /// A function in assembly and one in Go may each have a wrapper of the other kind, under the same name.
    pub fn named(self, name: &str, is_assembly: bool) -> Option<Function> {
        (0..self.function_count()).map(|index| self.function(index)).find(|function| {
            (self.byte_at(function.record + record::FLAGS) & record::IS_ASSEMBLY != 0) == is_assembly
                && self.name_at(function.record + record::NAME).eq(name.bytes())
        })
    }

    fn name_at(self, offset: usize) -> impl Iterator<Item = u8> {
        self.text_at(self.field(module_data::NAMES) + self.number_at(offset))
    }

    /// Reads a number with seven bits in each byte, and steps past it.
    fn varint(self, address: &mut usize) -> u32 {
        let mut number = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = self.byte_at(*address);
            *address += 1;
            number |= u32::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                break;
            }
        }
        number
    }

    /// What one of a function's lists says of an instruction. A list has pairs: a change of the value, and for how many
    /// bytes the new value holds.
    fn value(self, function: &Function, list: usize, address: usize) -> Option<usize> {
        let offset = Some(self.number_at(function.record + list)).filter(|&offset| offset != 0)?;
        let (mut next, mut value, mut end) = (self.field(module_data::VALUES) + offset, -1i32, function.code.start);
        loop {
            let change = self.varint(&mut next);
            if change == 0 && end != function.code.start {
                return None;
            }
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end += Some(self.varint(&mut next) as usize).filter(|&length| length != 0)?;
            if address < end {
                return usize::try_from(value).ok();
            }
        }
    }

    /// How far the stack pointer lies below the return address.
    pub fn frame_size_at(self, address: usize) -> Option<usize> {
        self.value(&self.function_at(address)?, record::FRAME_SIZES, address)
    }

    /// The record of the innermost call that was inlined at an address.
    fn inlined_call(self, function: &Function, address: usize) -> Option<usize> {
        let lists = self.number_at(function.record + record::LIST_COUNT);
        let data = usize::from(self.byte_at(function.record + record::DATA_COUNT));
        if record::INLINED_LIST >= lists || record::INLINED_DATUM >= data {
            return None;
        }
        let index = self.value(function, record::LISTS + 4 * record::INLINED_LIST, address)?;
        let calls = self.number_at(function.record + record::LISTS + 4 * (lists + record::INLINED_DATUM));
        (calls != u32::MAX as usize)
            .then(|| self.field(module_data::FUNCTION_DATA) + calls + index * inlined_call::SIZE)
    }

    fn file(self, function: &Function, address: usize) -> Option<Vec<u8>> {
        let index = self.number_at(function.record + record::UNIT) + self.value(function, record::FILES, address)?;
        let offset = self.number_at(self.field(module_data::UNITS) + 4 * index);
        (offset != u32::MAX as usize).then(|| self.text_at(self.field(module_data::FILES) + offset).collect())
    }

    /// The lines of an instruction, those of inlined calls first.
    pub fn lines_at(self, mut address: usize) -> Vec<Line> {
        /// It ends the search in a table that is damaged.
        const MAX_INLINED: usize = 64;
        let (Some(function), mut lines) = (self.function_at(address), Vec::new()) else { return Vec::new() };
        while lines.len() < MAX_INLINED {
            let call = self.inlined_call(&function, address);
            let name = call.map_or(function.record + record::NAME, |call| call + inlined_call::NAME);
            lines.push(Line {
                function: String::from_utf8_lossy(&self.name_at(name).collect::<Vec<_>>()).into_owned(),
                file: self.file(&function, address),
                number: self.value(&function, record::LINES, address).map(|number| number as u32),
            });
            let Some(call) = call else { break };
            address = function.code.start + self.number_at(call + inlined_call::PLACE_IN_CALLER);
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use seamsan_host::memory::Snapshot;

    use super::*;

    const START: usize = 0x1000;
    const TEXT: usize = 0x40_0000;

    /// `main.outer` has 32 bytes on line 10 of a.go. Bytes 8 to 15 are `main.inner`, from line 200 of b.go.
    fn image() -> Vec<usize> {
        let mut bytes = vec![0u8; 0x700];
        let mut put = |offset: usize, part: &[u8]| bytes[offset..][..part.len()].copy_from_slice(part);
        let numbers = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
        put(0, &MAGIC);
        put(32, &0x80usize.to_le_bytes());
        put(0x80, b"main.outer\0main.inner\0");
        put(0x100, &numbers(&[0, 5]));
        put(0x140, b"a.go\0b.go\0");
        put(0x181, &[2, 1, 48, 31, 0]);
        put(0x190, &[2, 8, 2, 8, 1, 16, 0]);
        put(0x1A0, &[22, 8, 0xFC, 2, 8, 0xFB, 2, 16, 0]);
        put(0x1B0, &[0, 8, 2, 8, 1, 16, 0]);
        put(0x200, &numbers(&[0, 0, 32]));
        put(0x240, &numbers(&[0, 0, 0, 0, 1, 0x10, 0x20, 3, 0, 0, 4 << 24, 0, 0, 0x30, 0, 0, 0, 0]));
        put(0x300, &numbers(&[0, 11, 4, 0]));
        let parts = [(0, 0), (1, 0x80), (4, 0x100), (7, 0x140), (10, 0x180), (13, 0x240), (16, 0x200), (40, 0x300)];
        for (place, word) in
            parts.map(|(place, offset)| (place, START + offset)).into_iter().chain([(17, 2), (22, TEXT)])
        {
            put(0x440 + place * WORD, &word.to_le_bytes());
        }
        bytes.as_chunks().0.iter().map(|&word| usize::from_le_bytes(word)).collect()
    }

    fn find(words: &[usize]) -> Option<Table<Snapshot<'_>>> {
        Table::find(Snapshot { start: START, words }, START + 0x400..START + 0x700, &|address| address >= START)
    }

    fn line(function: &str, file: &str, number: u32) -> Line {
        Line { function: function.into(), file: Some(file.into()), number: Some(number) }
    }

    #[test]
    fn an_inlined_call_has_its_own_line_and_its_callers() {
        let words = image();
        let table = find(&words).unwrap();
        assert_eq!(table.lines_at(TEXT + 8), [line("main.inner", "b.go", 200), line("main.outer", "a.go", 10)]);
        assert_eq!(table.lines_at(TEXT + 16), [line("main.outer", "a.go", 10)]);
        assert_eq!(table.lines_at(TEXT + 32), []);
    }

    #[test]
    fn a_function_is_found_by_its_whole_name_and_has_its_frame_sizes() {
        let words = image();
        let table = find(&words).unwrap();
        assert_eq!(table.named("main.outer", false).unwrap().code, TEXT..TEXT + 32);
        assert!(table.named("main.out", false).is_none() && table.named("main.outer", true).is_none());
        assert_eq!([0, 1].map(|offset| table.frame_size_at(TEXT + offset)), [Some(0), Some(24)]);
    }

    #[test]
    fn a_table_of_another_format_is_not_read() {
        let mut words = image();
        words[0] -= 1;
        assert!(find(&words).is_none());
    }
}
