//! Reads `.eh_frame`, the tables that let optimised code be unwound without frame pointers.

use alloc::{boxed::Box, vec::Vec};

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian, UnwindContext, UnwindSection};

use crate::Step;
use crate::arch::{VENDOR, step_of};
pub use crate::table::Entry;
use crate::table::{Bytes, Storage};

/// A function's steps, each from the address at which it changes.
pub struct Steps(Vec<(usize, Option<Step>)>);

impl Steps {
    pub fn at(&self, address: usize) -> Option<Step> {
        self.0[..self.0.partition_point(|&(start, _)| start <= address)].last()?.1
    }
}

/// An `.eh_frame` section.
pub struct Section<'a> {
    frames: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
}

impl<'a> Section<'a> {
    /// `address` is where the bytes were loaded.
    pub fn new(bytes: &'a [u8], address: usize) -> Self {
        let mut frames = EhFrame::new(bytes, LittleEndian);
        frames.set_vendor(VENDOR);
        Self { frames, bases: BaseAddresses::default().set_eh_frame(address as u64) }
    }

    /// The section that an `.eh_frame_hdr` names, and its entry for `address`. `bytes_from` reads the module.
    pub fn search(
        header: usize,
        address: usize,
        bytes_from: impl Fn(usize) -> Option<&'a [u8]>,
    ) -> Option<(Self, Entry<'a>)> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(header as u64);
        let header = EhFrameHdr::new(bytes_from(header)?, LittleEndian).parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let (section, bases) = (Self::new(bytes_from(start as usize)?, start as usize), bases.set_eh_frame(start));
        let entry = header.table()?.fde_for_address(&section.frames, &bases, address as u64, EhFrame::cie_from_offset);
        Some((section, entry.ok()?))
    }

    pub fn for_each_entry(&self, mut visit: impl FnMut(Entry<'a>)) {
        let mut entries = self.frames.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            {
                visit(entry);
            }
        }
    }

    pub fn entry_at(&self, offset: usize) -> Option<Entry<'a>> {
        self.frames.fde_from_offset(&self.bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()
    }

    pub fn step(&self, entry: &Entry<'a>, address: usize) -> Option<Step> {
        if entry.is_signal_trampoline() {
            return Some(Step::Signal);
        }
        let mut context = Box::new(UnwindContext::<usize, Storage>::new_in());
        let row = entry.unwind_info_for_address(&self.frames, &self.bases, &mut context, address as u64).ok()?;
        step_of(&self.frames, entry, row)
    }

    /// None for a table that can't be read to its end.
    pub fn all_steps(&self, entry: &Entry<'a>) -> Option<Steps> {
        let mut context = Box::new(UnwindContext::<usize, Storage>::new_in());
        let (mut rows, mut steps) = (entry.rows(&self.frames, &self.bases, &mut context).ok()?, Vec::new());
        while let Some(row) = rows.next_row().ok()? {
            steps.push((row.start_address() as usize, step_of(&self.frames, entry, row)));
        }
        steps.dedup_by_key(|(_, step)| *step);
        Some(Steps(steps))
    }
}
