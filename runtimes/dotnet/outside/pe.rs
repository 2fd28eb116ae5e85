//! The container of an assembly: where its metadata, its methods and the way to its PDB lie.

use super::bytes::Bytes;

/// The places of two data directories.
const DEBUG: usize = 6;
const RUNTIME_HEADER: usize = 14;

pub struct Image<'a> {
    file: Bytes<'a>,
    directories: Bytes<'a>,
    sections: &'a [[u8; 40]],
}

impl<'a> Image<'a> {
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        const OPTIONAL_HEADER: usize = 24;
        const HAS_64_BITS: usize = 0x20B;
        let file = Bytes(file);
        let header = file.at(file.number_at(0x3C, 4)?).filter(|header| header.0.starts_with(b"PE\0\0"))?;
        let (section_count, optional_size) = (header.number_at(6, 2)?, header.number_at(20, 2)?);
        let optional = header.at(OPTIONAL_HEADER)?;
        let directories = optional.at(if optional.number_at(0, 2)? == HAS_64_BITS { 112 } else { 96 })?;
        let sections = optional.at(optional_size)?.0.as_chunks().0.get(..section_count)?;
        Some(Self { file, directories, sections })
    }

    /// The file from a relative virtual address on.
    pub fn at(&self, address: usize) -> Option<Bytes<'a>> {
        self.sections.iter().find_map(|section| {
            let [start, size, offset] = [12, 16, 20].map(|field| Bytes(section).number_at(field, 4));
            self.file.at(offset? + address.checked_sub(start?).filter(|&within| Some(within) < size)?)
        })
    }

    /// What an address and a size name.
    fn part(&self, mut reference: Bytes) -> Option<Bytes<'a>> {
        self.at(reference.number(4)?)?.take(reference.number(4)?).map(Bytes)
    }

    pub fn metadata(&self) -> Option<Bytes<'a>> {
        self.part(self.part(self.directories.at(8 * RUNTIME_HEADER)?)?.at(8)?)
    }

    /// The rest of the debug record that starts with this mark.
    pub fn debug_record(&self, mark: &[u8]) -> Option<Bytes<'a>> {
        self.part(self.directories.at(8 * DEBUG)?)?.0.as_chunks::<28>().0.iter().find_map(|entry| {
            let (size, offset) = (Bytes(entry).number_at(16, 4)?, Bytes(entry).number_at(24, 4)?);
            self.file.at(offset)?.take(size)?.strip_prefix(mark).map(Bytes)
        })
    }
}
