//! Machine code, and what is known of it before it is decoded.

mod elf;
mod unwinding;

use std::collections::HashMap;
use std::ops::Range;

use seamsan_wire::image::GeneratedCode;

use crate::memory::Register;
use crate::{Refusal, arch};

/// Addresses in the code count from its start. Those of 64 bits are as the module's symbols count.
#[derive(Default)]
pub struct Code<'a> {
    pub(crate) start: u64,
    pub(crate) text: &'a [u8],
    /// The parts of the text that hold functions, in order.
    pub(crate) sections: Vec<Range<u32>>,
    /// Code that only leads to other functions.
    pub(crate) stubs: Vec<Range<u64>>,
    /// Code that lies too far from the text, and is only counted.
    pub(crate) elsewhere: Vec<&'a [u8]>,
    /// Code has absolute addresses only if it can't be moved.
    pub(crate) is_fixed: bool,
    /// In order.
    pub(crate) functions: Vec<Unwound>,
    /// The places in the code that a symbol names as code, and as data.
    pub(crate) symbols: Vec<u32>,
    pub(crate) objects: Vec<u32>,
    /// Those to which the module's data points.
    pub(crate) pointers: Vec<u32>,
    /// Parts whose bounds the program knows, and so may read.
    pub(crate) exposed: Vec<Range<u32>>,
    /// Empty if the data is not known.
    pub(crate) segments: Vec<Segment<'a>>,
    /// The words that the loader fills with the address of one of the module's own variables.
    pub(crate) imports: HashMap<u64, u64>,
}

pub struct Segment<'a> {
    pub addresses: Range<u64>,
    pub bytes: &'a [u8],
    pub is_writable: bool,
}

#[derive(Default)]
pub struct Unwound {
    pub range: Range<u32>,
    pub has_frame_pointer: bool,
    /// Where exceptions enter it. None if that is not known.
    pub landing_pads: Option<Vec<u32>>,
    /// From each address on, where the frame's top is. It is read only for a check of bounds.
    pub tops: Vec<(u32, Option<FrameTop>)>,
    /// The return address and the saved registers next to it, counted from the frame's top.
    pub saved: Range<i32>,
}

/// A register, and the distance from there.
pub type FrameTop = (Register, i32);

impl Unwound {
    pub fn top_at(&self, at: u32) -> Option<FrameTop> {
        self.tops[..self.tops.partition_point(|&(start, _)| start <= at)].last()?.1
    }
}

impl<'a> Code<'a> {
    pub fn from_compiler(generated: &'a GeneratedCode) -> Result<Self, Refusal> {
        let (start, text) = (generated.address, &generated.bytes[..]);
        let end =
            start.checked_add(text.len() as u64).filter(|_| text.len() <= elf::MAX_TEXT).ok_or(Refusal::TooLarge)?;
        let mut ranges = generated.functions.clone();
        ranges.retain(|range| start <= range.start && range.start < range.end && range.end <= end);
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| later.start < earlier.end);
        let function = |range: Range<u64>| {
            let range = (range.start - start) as u32..(range.end - start) as u32;
            let has_frame_pointer = arch::sets_frame_pointer(&text[range.start as usize..]);
            Unwound { range, has_frame_pointer, landing_pads: Some(Vec::new()), ..Unwound::default() }
        };
        let functions: Vec<_> = ranges.into_iter().map(function).collect();
        let sections = functions.iter().map(|function| function.range.clone()).collect();
        // What lies between the functions is only ever jumped to at a function's start.
        let stubs = vec![0..start, end..u64::MAX];
        Ok(Self { start, text, sections, stubs, is_fixed: true, functions, ..Self::default() })
    }

    pub(crate) fn offset_of(&self, address: u64) -> Option<u32> {
        let offset = u32::try_from(address.checked_sub(self.start)?).ok()?;
        let section = self.sections.get(self.sections.partition_point(|section| section.end <= offset))?;
        section.contains(&offset).then_some(offset)
    }

    /// Whether a jump there goes to the start of a function that is none of these.
    pub(crate) fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stub| stub.contains(&address))
    }

    pub(crate) fn function_starting_at(&self, at: u32) -> Option<&Unwound> {
        self.functions
            .binary_search_by_key(&at, |function| function.range.start)
            .ok()
            .map(|number| &self.functions[number])
    }

    pub(crate) fn segment_at(&self, address: u64) -> Option<&Segment<'a>> {
        self.segments.iter().find(|segment| segment.addresses.contains(&address))
    }

    /// The rest of the file's data from an address on.
    pub(crate) fn data_from(&self, address: u64) -> &'a [u8] {
        let rest = |segment: &Segment<'a>| segment.bytes.get((address - segment.addresses.start) as usize..);
        self.segment_at(address).and_then(rest).unwrap_or_default()
    }
}
