//! Finds functions and their landing pads in the unwind tables, which stripping leaves in place.

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, DwEhPe, EhFrame, EndianSlice, LittleEndian, Reader,
    RegisterRule, UnwindContext, UnwindSection, UnwindTableRow,
};
use object::{Object, ObjectSection};

use super::elf::File;
use super::{Code, Unwound};
use crate::{Options, arch};

const WORD: i32 = size_of::<usize>() as i32;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// In order. None if there is none.
pub fn functions(file: &File, code: &Code, options: Options) -> Option<Vec<Unwound>> {
    let section = file.section_by_name(".eh_frame")?;
    let mut table = EhFrame::new(section.data().ok()?, LittleEndian);
    table.set_vendor(arch::VENDOR);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut functions) = (table.entries(&bases), Vec::new());
    let mut context = UnwindContext::new();
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let Ok(entry) = partial.parse(EhFrame::cie_from_offset) else { continue };
        let last = entry.len().checked_sub(1).and_then(|length| entry.initial_address().checked_add(length));
        let Some((start, last)) = code.offset_of(entry.initial_address()).zip(last.and_then(|it| code.offset_of(it)))
        else {
            continue;
        };
        let (mut steps, mut has_frame_pointer) = (entry.instructions(&table, &bases), false);
        while let Ok(Some(step)) = steps.next() {
            use CallFrameInstruction::{DefCfa, DefCfaExpression, DefCfaRegister};
            has_frame_pointer |= matches!(step, DefCfaExpression { .. })
                || matches!(step, DefCfa { register, .. } | DefCfaRegister { register } if arch::unwound(register) == Some(arch::FRAME_POINTER));
        }
        let landing_pads = match entry.lsda().map(|pointer| pointer.direct()) {
            _ if entry.is_signal_trampoline() => None,
            None | Some(Ok(0)) => Some(Vec::new()),
            Some(address) => address
                .ok()
                .and_then(|address| landing_pads(Bytes::new(code.data_from(address), LittleEndian), start).ok()),
        };
        let mut function = Unwound { range: start..last + 1, has_frame_pointer, landing_pads, ..Unwound::default() };
        if options.bounds
            && let Ok(mut rows) = entry.rows(&table, &bases, &mut context)
        {
            while let Ok(Some(row)) = rows.next_row() {
                function.add_row(
                    row.start_address().wrapping_sub(code.start) as u32,
                    row,
                    entry.cie().return_address_register(),
                );
            }
        }
        functions.push(function);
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

impl Unwound {
    fn add_row(&mut self, at: u32, row: &UnwindTableRow<usize>, link: gimli::Register) {
        let top = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => arch::unwound(register).zip(offset.try_into().ok()),
            CfaRule::Expression(_) => None,
        };
        if self.tops.last().is_none_or(|&(_, last)| last != top) {
            self.tops.push((at, top));
        }
        let place = |rule: &RegisterRule<usize>| {
            if let &RegisterRule::Offset(offset) = rule { Some(offset as i32) } else { None }
        };
        let Some(link) = row.register(link).as_ref().and_then(place) else { return };
        // A compiler may put a local into a gap between saved registers.
        let is_saved = |at: &i32| row.registers().any(|(_, rule)| place(rule) == Some(*at));
        let last_saved = |step: i32| (0..).map(|count| link + count * step).take_while(is_saved).last().unwrap_or(link);
        let saved = last_saved(-WORD)..last_saved(WORD) + WORD;
        if saved.len() > self.saved.len() {
            self.saved = saved;
        }
    }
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
