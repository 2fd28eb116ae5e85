//! Finds functions and their landing pads in the unwind tables, which stripping leaves in place.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, DwEhPe, EhFrame, EndianSlice, LittleEndian, Reader, UnwindSection,
};
use object::{Object, ObjectSection, ObjectSegment};

use crate::arch;
use crate::module::{File, Module};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub struct Unwound {
    pub range: Range<u32>,
    pub has_frame_pointer: bool,
    /// Where exceptions enter it. None if that is not known.
    pub landing_pads: Option<Vec<u32>>,
}

/// In order. None if there is none.
pub fn functions(file: &File, module: &Module) -> Option<Vec<Unwound>> {
    let section = file.section_by_name(".eh_frame")?;
    let table = EhFrame::new(section.data().ok()?, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut functions) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let Ok(entry) = partial.parse(EhFrame::cie_from_offset) else { continue };
        let last = entry.len().checked_sub(1).and_then(|length| entry.initial_address().checked_add(length));
        let Some((start, last)) =
            module.offset_of(entry.initial_address()).zip(last.and_then(|it| module.offset_of(it)))
        else {
            continue;
        };
        let (mut steps, mut has_frame_pointer) = (entry.instructions(&table, &bases), false);
        while let Ok(Some(step)) = steps.next() {
            use CallFrameInstruction::{DefCfa, DefCfaExpression, DefCfaRegister};
            has_frame_pointer |= matches!(step, DefCfaExpression { .. })
                || matches!(step, DefCfa { register, .. } | DefCfaRegister { register } if register == arch::FRAME_POINTER);
        }
        let landing_pads = match entry.lsda().map(|pointer| pointer.direct()) {
            _ if entry.is_signal_trampoline() => None,
            None | Some(Ok(0)) => Some(Vec::new()),
            Some(address) => address.ok().and_then(|address| landing_pads(bytes_from(file, address)?, start).ok()),
        };
        functions.push(Unwound { range: start..last + 1, has_frame_pointer, landing_pads });
    }
    functions.sort_unstable_by_key(|function| function.range.start);
    // Of two that overlap, neither can be trusted.
    functions.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            (earlier.range.end, earlier.landing_pads) = (earlier.range.end.max(later.range.end), None);
        }
        overlaps
    });
    (!functions.is_empty()).then_some(functions)
}

fn bytes_from<'a>(file: &File<'a>, address: u64) -> Option<Bytes<'a>> {
    let rest = file.segments().find_map(|segment| {
        let rest = segment.data().ok()?.get(address.checked_sub(segment.address())? as usize..)?;
        (!rest.is_empty()).then_some(rest)
    });
    rest.map(|rest| Bytes::new(rest, LittleEndian))
}

/// Reads the table of call sites that GCC, Clang and rustc write for each function that catches or cleans up.
fn landing_pads(mut table: Bytes, function: u32) -> Result<Vec<u32>, ()> {
    let encoding = |table: &mut Bytes| table.read_u8().map(DwEhPe).map_err(drop);
    // Pads that count from another place lie in another function.
    if encoding(&mut table)? != gimli::DW_EH_PE_omit {
        return Err(());
    }
    if encoding(&mut table)? != gimli::DW_EH_PE_omit {
        table.read_uleb128().map_err(drop)?;
    }
    let format = encoding(&mut table)?;
    let length = table.read_uleb128().map_err(drop)?;
    let (mut sites, mut pads) = (table.split(length as usize).map_err(drop)?, Vec::new());
    let number = |sites: &mut Bytes| match format {
        gimli::DW_EH_PE_uleb128 => sites.read_uleb128().map_err(drop),
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => sites.read_u32().map(u64::from).map_err(drop),
        _ => Err(()),
    };
    while !sites.is_empty() {
        let [_start, _length, pad] = [number(&mut sites)?, number(&mut sites)?, number(&mut sites)?];
        sites.read_uleb128().map_err(drop)?;
        if pad != 0 {
            pads.push(u32::try_from(pad).ok().and_then(|pad| function.checked_add(pad)).ok_or(())?);
        }
    }
    Ok(pads)
}
