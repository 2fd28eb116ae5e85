//! Reads `.eh_frame`, the tables that let optimised code be unwound without frame pointers.

use alloc::{boxed::Box, collections::BTreeMap, vec::Vec};
use core::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian, Operation, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};

use super::unwind::Step;
use crate::lock::Lock;
use crate::modules::Module;

type Bytes = EndianSlice<'static, LittleEndian>;
pub type Entry = FrameDescriptionEntry<Bytes>;

type Steps = Vec<(usize, Option<Step>)>;

const LONG_TABLE: usize = 200;
/// The long tables, by their module and offset. None for one that can't be read to its end.
static KEPT: Lock<BTreeMap<(usize, usize), Option<Steps>>> = Lock::new(BTreeMap::new());

/// Small, since it may be built on a small stack. Enough for every general register and two remembered states.
struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 20];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// An `.eh_frame` section in memory.
pub struct Section {
    pub frames: EhFrame<Bytes>,
    pub bases: BaseAddresses,
}

/// # Safety
/// The range must stay readable for as long as the result is used.
unsafe fn bytes(range: Range<usize>) -> &'static [u8] {
    // SAFETY: as the caller promised.
    unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) }
}

impl Section {
    /// # Safety
    /// The range must stay readable for as long as the section is used.
    pub unsafe fn new(range: Range<usize>) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(range.start as u64);
        // SAFETY: as the caller promised.
        Self { frames: EhFrame::new(unsafe { bytes(range) }, LittleEndian), bases }
    }

    pub fn step(&self, entry: &Entry, address: usize) -> Option<Step> {
        if entry.is_signal_trampoline() {
            return Some(Step::Signal);
        }
        let mut context = Box::new(UnwindContext::<usize, Storage>::new_in());
        let row = entry.unwind_info_for_address(&self.frames, &self.bases, &mut context, address as u64).ok()?;
        self.step_of(entry, row)
    }

    /// The step from each address at which it changes.
    fn all_steps(&self, entry: &Entry) -> Option<Steps> {
        let mut context = Box::new(UnwindContext::<usize, Storage>::new_in());
        let (mut rows, mut steps) = (entry.rows(&self.frames, &self.bases, &mut context).ok()?, Steps::new());
        while let Some(row) = rows.next_row().ok()? {
            steps.push((row.start_address() as usize, self.step_of(entry, row)));
        }
        steps.dedup_by_key(|(_, step)| *step);
        Some(steps)
    }

    /// A table must be read from its start up to the address. Some functions have long ones, and thousands of calls.
    fn step_by_kept_table(&self, module: &Module, entry: &Entry, address: usize) -> Option<Step> {
        let Some(mut kept) = KEPT.try_lock() else { return self.step(entry, address) };
        match kept.entry((module.index, entry.offset())).or_insert_with(|| self.all_steps(entry)) {
            Some(steps) => steps[..steps.partition_point(|&(start, _)| start <= address)].last()?.1,
            None => self.step(entry, address),
        }
    }

    fn step_of(&self, entry: &Entry, row: &UnwindTableRow<usize, Storage>) -> Option<Step> {
        if row.register(X86_64::RA) != Some(RegisterRule::Offset(-8)) {
            return Some(Step::End);
        }
        let words = |bytes: i64| u32::try_from(bytes / 8).ok();
        let saved_bp = match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset)) => u8::try_from(-offset / 8).unwrap_or(0),
            _ => 0,
        };
        Some(match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                Step::FromSp { words: words(offset)?, saved_bp }
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                Step::FromBp { words: words(offset)?, saved_bp }
            }
            CfaRule::RegisterAndOffset { .. } => Step::End,
            CfaRule::Expression(expression) => {
                let mut operations = expression.get(&self.frames).ok()?.operations(entry.cie().encoding());
                match (operations.next().ok()??, operations.next().ok()??) {
                    (Operation::RegisterOffset { register: X86_64::RBP, offset, .. }, Operation::Deref { .. }) => {
                        Step::Realigned { words: words(-offset)? }
                    }
                    _ => Step::End,
                }
            }
        })
    }
}

pub fn step_in_module(module: &Module, address: usize) -> Option<Step> {
    let header = module.eh_frame_header.clone()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.start as u64);
    // SAFETY: the header is a segment of a module that is loaded, since its code is on the stack.
    let header = EhFrameHdr::new(unsafe { bytes(header) }, LittleEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()? as usize;
    // SAFETY: the range is the rest of one of that module's segments.
    let section = unsafe { Section::new(start..module.segment_at(start)?.0.end) };
    let bases = bases.set_eh_frame(start as u64);
    let entry =
        header.table()?.fde_for_address(&section.frames, &bases, address as u64, EhFrame::cie_from_offset).ok()?;
    if entry.entry_len() < LONG_TABLE || entry.is_signal_trampoline() {
        section.step(&entry, address)
    } else {
        section.step_by_kept_table(module, &entry, address)
    }
}
